"""`vthreads check` on healthy JVMs, and on real cores with faults planted in them."""

import contextlib
import struct

import pytest
from exhibits import HOTSPOTS, JDKS

from harness import SHELL

PT_LOAD = 1


def file_offset(core, address):
    core.seek(32)
    table, _, _, _, size, count = struct.unpack("<QQIHHH", core.read(26))
    core.seek(table)
    for kind, _, offset, start, _, length, _, _ in struct.iter_unpack(
        "<IIQQQQQQ", core.read(size * count)
    ):
        if kind == PT_LOAD and start <= address < start + length:
            return offset + address - start
    raise AssertionError(f"the core lacks {address:#x}")


@contextlib.contextmanager
def planted(exhibit, address, length, change):
    """The shared core with `change` made to some of its bytes for a while."""
    with exhibit.core.path.open("r+b", buffering=0) as core:
        offset = file_offset(core, address)
        core.seek(offset)
        before = core.read(length)
        after = change(before)
        assert after != before and len(after) == length
        try:
            core.seek(offset)
            core.write(after)
            yield
        finally:
            core.seek(offset)
            core.write(before)


def garbage(old):
    return b"\xa8" * len(old)


def replaced(exhibit, address, form, old, new):
    """The object at `address` with another value in the field that holds `old`."""
    [record] = exhibit.run(f"jobject --json {address}").records("object")
    old, new = (struct.pack(form, value) for value in (old, new))
    return planted(exhibit, int(address, 16), record["size"], lambda it: it.replace(old, new))


def problems(exhibit):
    result = exhibit.run("vthreads check --json")
    assert result.status == 3, result.stdout + result.stderr
    return {(problem["kind"], problem["name"]) for problem in result.records("problem")}


@pytest.mark.parametrize("jdk", JDKS)
def test_a_healthy_jvm_has_no_problems(exhibits, shapes, jdk):
    for target in (exhibits(jdk).core, shapes(jdk, "kernel")):
        result = SHELL.run(target, "vthreads check --json --terminated").ok()
        [summary] = result.records()
        assert summary["problems"] == 0
        assert summary["threads"] >= len(target.truth()) - 8
        assert min(summary["frames"], summary["references"]) > 1000
    assert SHELL.run(target, "vthreads check").stdout.startswith("No problems in ")


@pytest.mark.parametrize("jdk", JDKS)
@pytest.mark.parametrize("name", ["holder", "pinned-holder", "platform-holder"])
def test_a_slot_that_holds_no_object_is_caught(exhibits, jdk, name):
    exhibit = exhibits(jdk)
    with planted(exhibit, int(exhibit.local(name, "order")["location"], 16), 4, garbage):
        assert problems(exhibit) == {("reference", name)}
        assert "local 2 of Exhibits.hold" in exhibit.run("vthreads check").stdout
        shown = exhibit.run(f"cstack --slots --id {exhibit.id(name)}")
        assert shown.status == 3 and "long pointer" in shown.stdout


@pytest.mark.parametrize("jdk", JDKS)
def test_a_smashed_frame_is_caught_and_costs_one_entry(exhibits, jdk):
    exhibit = exhibits(jdk)
    below = int(exhibit.local("holder", "pointer")["location"], 16) - 96
    with planted(exhibit, below, 96, garbage):
        assert ("walk", "holder") in problems(exhibit)
        assert {name for _, name in problems(exhibit)} == {"holder"}
        listing = exhibit.run("vthreads --json")
        assert listing.status == 3 and '"holder"' in listing.stderr
        assert [t["name"] for t in listing.records("thread") if t["error"]] == ["holder"]
        assert [warning["partial"] for warning in listing.records("warning")] == [True]
        for form, mark in [("json", '"error"'), ("text", "incomplete"), ("folded", "[incomplete]")]:
            exported = exhibit.run(f"vthreads export --format {form}")
            assert (exported.status, exported.stdout.count(mark)) == (3, 1)


@pytest.mark.parametrize("jdk", JDKS)
def test_a_thread_that_names_the_wrong_carrier_is_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread = exhibit.stack("pinned-holder")
    # In a heap this small, a compressed reference is the address itself.
    carrier = int(exhibit.stack(thread["carrier"]["name"])["address"], 16)
    other = int(exhibit.stack("platform-holder")["address"], 16)
    with replaced(exhibit, thread["vthread"], "<I", carrier, other):
        assert ("links", "pinned-holder") in problems(exhibit)


@pytest.mark.parametrize("jdk", HOTSPOTS)
def test_a_thread_with_the_continuation_of_another_is_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread, other = exhibit.stack("left"), exhibit.stack("right")
    old, new = (int(each["continuation"], 16) for each in (thread, other))
    with replaced(exhibit, thread["vthread"], "<I", old, new):
        assert problems(exhibit) == {("links", "left")}


@pytest.mark.parametrize("jdk", JDKS)
def test_two_threads_with_one_id_are_caught(exhibits, jdk):
    exhibit = exhibits(jdk)
    thread = exhibit.stack("left")
    with replaced(exhibit, thread["vthread"], "<q", thread["id"], exhibit.id("right")):
        assert problems(exhibit) in [{("thread", "left")}, {("thread", "right")}]
