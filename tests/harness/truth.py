"""Compares jweft's thread records with the JVM's own account."""

from itertools import zip_longest


def named(threads, name):
    """The one thread of this name, from the truth or from jweft's records."""
    found = [thread for thread in threads if thread["name"] == name]
    assert len(found) == 1, f"{len(found)} threads are called {name!r}"
    return found[0]


def frames_of(thread):
    """What `getStackTrace()` tells of each frame. Its line -1 and a record's null are alike."""
    return [
        (frame["class"], frame["method"], frame["file"], frame["line"] or -1)
        for frame in thread["frames"]
    ]


def mismatches(records, truth):
    """One line for each thread of the truth that the records lack, repeat or tell otherwise."""
    by_id = {}
    for record in records:
        by_id.setdefault(record["id"], []).append(record)
    return [
        f"#{thread['id']} {thread['name']!r}: {problem}"
        for thread in truth
        if thread["steady"] and (problem := _difference(by_id.get(thread["id"], []), thread))
    ]


def assert_matches_truth(records, truth):
    assert truth, "there is no truth to compare with"
    problems = mismatches(records, truth)
    assert not problems, "\n".join([f"{len(problems)} of {len(truth)} differ:", *problems[:20]])


def assert_no_strangers(records, truth):
    """The only virtual threads that the program doesn't know of are the JDK's I/O pollers."""
    known = {thread["id"] for thread in truth}
    strangers = [
        record["id"]
        for record in records
        if record["virtual"]
        and record["id"] not in known
        and not any(frame["class"] == "sun.nio.ch.Poller" for frame in record["frames"])
    ]
    assert not strangers


def _difference(records, thread):
    if len(records) != 1:
        return f"listed {len(records)} times"
    [record] = records
    if record["error"]:
        return record["error"]
    for field in ("name", "virtual", "state"):
        if record[field] != thread[field]:
            return f"{field} is {record[field]!r}, not {thread[field]!r}"
    for depth, (ours, theirs) in enumerate(zip_longest(frames_of(record), frames_of(thread))):
        unsure = ours and theirs and not thread.get("compiled_lines", True)
        if unsure and record["frames"][depth]["kind"] == "compiled":
            ours, theirs = ours[:3], theirs[:3]
        if ours != theirs:
            return f"frame {depth} is {ours}, not {theirs}"
    return None
