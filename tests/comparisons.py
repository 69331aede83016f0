"""How the cells of the support matrix are checked. Each check returns its cell's text."""

import signal

import phases
from harness import SHELL, assert_matches_truth, frames_of, mismatches, named
from harness.truth import assert_no_strangers

EVERYTHING = "vthreads --json --stacks --platform --terminated"
# Stops in each phase of a collection.
STOPS = 3
COMPACTING = "a full collection was compacting the heap"


def local(target, truth, thread, name):
    """The slot of the variable of this name in one thread's stack."""
    command = f"cstack --json --slots --id {named(truth, thread)['id']}"
    [record] = SHELL.run(target, command).ok().records("thread")
    [slot] = [it for frame in record["frames"] for it in frame["slots"] if it["name"] == name]
    return slot


def compare(target, truth):
    """Every thread, with a scan of the heap, and an object that only a frame refers to."""
    records = SHELL.run(target, EVERYTHING).ok().records("thread")
    assert_matches_truth(records, truth)
    assert_no_strangers(records, truth)
    slot = local(target, truth, "witness", "text")
    assert slot.get("value", {}).get("text") == "witness of witness", slot
    return records


def at_rest(jvm, _row):
    """Live, then live after a collection, then from a kernel core."""
    records = compare(jvm, jvm.truth())
    stacks = SHELL.run(jvm, "nmt-stacks --json").ok().records("stack")
    used = {stack["name"]: stack["used"] for stack in stacks}
    assert used["main"] > 0, used
    assert {record["name"] for record in records if not record["virtual"]} <= set(used)
    truth = jvm.truth()
    # Asking for the truth again would make a concurrent collector fix the stacks.
    jvm.ask("gc")
    jvm.settle()
    compare(jvm, truth)
    # Being stopped interrupts a poller's system call.
    jvm.settle()
    jvm.process.send_signal(signal.SIGABRT)
    compare(jvm.await_core(), truth)
    return "yes"


def in_motion(jvm, row):
    """Live, several times in each phase, then from the core of a kill in the last phase."""
    truth = [it for it in jvm.truth() if _stays(it)]
    jvm.ask("churn")
    for phase in row.phases:
        for _ in range(STOPS):
            with phases.stopped_in(jvm, phase):
                compare_in_motion(jvm, truth)
    with phases.stopped_in(jvm, row.phases[-1]):
        jvm.process.send_signal(signal.SIGABRT)
    compare_in_motion(jvm.await_core(), truth)
    return "yes"


def compare_in_motion(target, truth):
    result = SHELL.run(target, "vthreads --json --stacks --platform")
    assert result.status in (0, 3), result.stderr
    problems = mismatches(result.records("thread"), truth)
    assert not problems, (problems[:5], result.stderr)
    slot = local(target, truth, "witness", "text")
    assert slot.get("value", {}).get("text") == "witness of witness", slot


def in_full_collection(jvm, row):
    """Live, until one stop has been answered. Every thread is right, or its gap is named."""
    truth = [it for it in jvm.truth() if _stays(it)]
    jvm.ask("churn-full")
    counts = []
    while len(counts) < 2 * STOPS or len(truth) not in counts:
        with phases.stopped_in(jvm, "Pause Full"):
            counts.append(threads_read_while_compacting(jvm, truth))
        if len(counts) == 2 * STOPS and (row.key, jvm.jdk.feature) == ("parallel-full", 21):
            return "refused"
        assert len(counts) < 100, f"no stop was answered in full: {counts}"
    return "in part"


def threads_read_while_compacting(target, truth):
    """How many threads were read whole. Anything else that is said of one must be right too."""
    result = SHELL.run(target, "vthreads --json --stacks --platform")
    records = {it["id"]: it for it in result.records("thread")}
    whole = [it for it in truth if it["id"] in records and not records[it["id"]]["error"]]
    problems = mismatches(result.records("thread"), whole)
    assert not problems, (problems[:5], result.stderr)
    for thread in truth:
        if record := records.get(thread["id"]):
            frames = frames_of(record)
            assert frames == frames_of(thread)[: len(frames)], record
            assert record["name"] in (thread["name"], "", None), record
    if len(whole) < len(truth):
        assert result.status in (1, 3) and COMPACTING in result.stderr, result.stderr
    return len(whole)


def _stays(thread):
    """Whether a thread has a stack that collections and stop signals leave alone."""
    woken = thread["name"] in ("Reference Handler", "Finalizer") or "Poller" in thread["name"]
    return thread["steady"] and thread["frames"] and not woken
