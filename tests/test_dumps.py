"""`--dump`: the JDK's own JSON thread dump as the target."""

import gzip
import json

import pytest

from exhibits import HOTSPOTS, NEWEST, SCRIPT_NAME, assert_refused
from harness import jweft, named


def read(path, *words):
    return jweft("vthreads", *words, "--dump", path)


def lines(thread):
    return [(frame["class"], frame["method"], frame["line"]) for frame in thread["frames"]]


@pytest.mark.parametrize("jdk", [*HOTSPOTS, *NEWEST])
def test_a_dump_gives_the_threads_that_the_jvm_has(exhibits, jdk):
    exhibit = exhibits(jdk)
    result = read(exhibit.json_dump, "--json").ok()
    assert "different instant" in result.stderr
    truth = [t for t in exhibit.core.truth() if t["virtual"] and t["frames"]][:-1]
    assert {t["id"]: (t["name"], t["state"], lines(t)) for t in result.records("thread")} == {
        t["id"]: (t["name"], t["state"] if jdk != "21" else None, lines(t)) for t in truth
    }
    assert named(result.records("thread"), SCRIPT_NAME)["vthread"] is None


@pytest.mark.parametrize("jdk", HOTSPOTS)
def test_a_dump_can_be_grouped_and_filtered(exhibits, jdk):
    dump = exhibits(jdk).json_dump
    assert read(dump, "--json", "--group").ok().records("group")[0]["count"] == 60
    found = read(dump, "--json", "--platform", "--frame", r"\.hold$", "--without", "Native\\(")
    assert [thread["name"] for thread in found.records("thread")] == ["holder", "platform-holder"]
    assert "UNKNOWN" not in read(dump, "--group").stdout + read(dump).stdout


@pytest.mark.parametrize("jdk", [*HOTSPOTS, *NEWEST])
def test_a_dump_exports_as_itself(exhibits, jdk):
    def content(text):
        dump = json.loads(text)["threadDump"]
        for container in dump["threadContainers"]:
            threads = container["threads"]
            container["threads"] = {t["tid"]: {**t, "time": "time" in t} for t in threads}
        return dump

    dump = exhibits(jdk).json_dump
    again = read(dump, "export", "--format", "json").ok().stdout
    assert content(again) == content(dump.read_text())


def test_what_a_dump_cannot_tell_is_refused(exhibits):
    old, new = (exhibits(jdk).json_dump for jdk in HOTSPOTS)
    mounted = read(new, "--json", "--mounted").ok().records("thread")
    assert [thread["name"] for thread in mounted] == ["pinned-holder"]
    for dump, words in [
        (old, "--state WAITING"),
        (old, "--mounted"),
        (new, "--pinned"),
        (new, "--verbose"),
        (old, "why"),
        (new, "check"),
        (new, "export --format hprof"),
        (new, "export --format folded --weight bytes"),
    ]:
        assert_refused(read(dump, *words.split()), 2, "a thread dump has no", "--core")


def test_a_dump_reads_the_same_however_it_was_saved(exhibits, tmp_path):
    original = exhibits("25").json_dump
    text, path = original.read_text(), tmp_path / "my threads (1).JSON"
    expected = read(original, "--json", "--platform").ok().stdout
    for saved in [
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(json.loads(text), sort_keys=True).encode(),
        gzip.compress(text.encode()),
    ]:
        path.write_bytes(saved)
        assert read(path, "--json", "--platform").ok().stdout == expected


def test_a_file_that_is_no_whole_dump_is_named_for_what_it_is(exhibits, tmp_path):
    exhibit, path = exhibits("21"), tmp_path / "threads.json"
    whole = exhibit.json_dump.read_bytes()
    for content, cause in [
        (whole[:100], "cut short"),
        (b"", "empty"),
        (b'{"name": "a package"}', "no thread dump"),
        (b"[" * 100_000, "no thread dump"),
        (whole.replace(b'"tid": "1"', b'"tid": "one"'), "is no id"),
    ]:
        path.write_bytes(content)
        assert_refused(read(path), 1, str(path), cause)
    assert_refused(read(exhibit.core.path), 1, "--core")
    assert_refused(read(tmp_path / "absent"), 1, "cannot open")


def test_a_dump_that_is_half_written_gives_the_threads_that_it_has(exhibits, tmp_path):
    original, path = exhibits("21").json_dump, tmp_path / "threads.json"
    whole, threads = original.read_bytes(), read(original, "--json").ok().records("thread")
    for length, is_all in [(len(whole) // 2, False), (len(whole) - 4, True)]:
        path.write_bytes(whole[:length])
        result = read(path, "--json")
        found = result.records("thread")
        assert result.status == 3 and "cut short" in result.stderr
        assert found and all(thread in threads for thread in found)
        assert (found == threads) == is_all
