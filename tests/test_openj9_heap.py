"""What a real OpenJ9's collectors leave behind is never taken for a live object."""

import re
from collections import Counter

import pytest

import jdmpview
from harness import SHELL, Jvm
from test_slots import frame_of, variables


def start(*flags):
    opens = "--add-opens=java.base/java.lang=ALL-UNNAMED"
    return Jvm("openj9", "Leftovers", "-Xint", "-Xms64m", opens, *flags)


@pytest.mark.parametrize("policy", ["gencon", "optthruput", "balanced"])
def test_a_heap_dump_has_the_live_objects_and_none_that_a_sweep_left(policy, tmp_path):
    with start(f"-Xgcpolicy:{policy}", "-Xnocompactgc") as jvm:
        for request in ("drop", "gc", "spin"):
            jvm.ask(request)
        result = SHELL.run(jvm, f"vthreads export --format hprof --output {tmp_path}/heap")
    # The running thread may be caught between two frames.
    assert result.status in (0, 3) and "dead objects" not in result.stderr, result.stderr
    heap = (tmp_path / "heap").read_bytes()
    marks = [b"LIVECELL", b"DEADCELL", b"LOCALONE", b"SPINNING"]
    assert [heap.count(mark) for mark in marks] == [1000, 0, 20, 1]


@pytest.mark.parametrize("policy", ["gencon", "optthruput", "balanced"])
def test_an_address_from_before_a_compaction_gives_no_old_copy(policy):
    def holders():
        threads = SHELL.run(jvm, "vthreads --json").ok().records("thread")
        return {it["address"] for it in threads}

    with start(f"-Xgcpolicy:{policy}", "-Xcompactexplicitgc") as jvm:
        jvm.settle()
        before = holders()
        for request in ("drop", "gc"):
            jvm.ask(request)
        jvm.settle()
        after = holders()
        assert before - after, "the collection moved no thread"
        for address in before - after:
            assert SHELL.run(jvm, f"cstack {address}").status == 1
            assert "VirtualThread" not in SHELL.run(jvm, f"jobject {address}").stdout.split("\n")[0]
        for address in after:
            SHELL.run(jvm, f"cstack {address}").ok()


def test_the_continuation_of_an_ended_thread_names_that_thread():
    with start() as jvm:
        jvm.settle()
        address = variables(frame_of(jvm, "keeper", "keep"))["continuation"]["value"]["address"]
        [thread] = SHELL.run(jvm, f"cstack --json {address}").ok().records("thread")
    assert (thread["name"], thread["state"]) == ("ended", "TERMINATED")


@pytest.mark.parametrize(
    "flags",
    [
        "-Xgcpolicy:gencon",
        "-Xgcpolicy:optthruput -Xnocompressedrefs",
        "-Xgcpolicy:balanced",
        "-Xgcpolicy:balanced -XXgc:disableVirtualLargeObjectHeap",
    ],
)
def test_counts_and_bytes_are_jdmpviews(flags):
    options = ["-Xmx128m", *flags.split(), *jdmpview.SYSTEM_DUMP]
    with Jvm("openj9", "Hoard", *options, args=[1000, 100_000]) as jvm:
        jvm.ask("gc")
        jvm.ask("drop")
        core = jdmpview.system_dump(jvm)
        [listed] = jdmpview.run(core, ["info class"])
        records = SHELL.run(core, "jheap --json").ok().records("class")
    ours, theirs = Counter(), Counter()
    for count, size, name in re.findall(r"(?m)^\s*([1-9]\d*)\s+(\d+)\s+(\S+)\s*$", listed):
        name = re.sub(r"[/.]0x\w+", "", name).replace("/", ".")
        theirs.update({(name, "instances"): int(count), (name, "bytes"): int(size)})
    for it in records:
        name = re.sub(r"[/.]0x\w+", "", it["class"])
        ours.update({(name, unit): it[unit] for unit in ("instances", "bytes")})
    assert ours["[Ljava.util.HashMap$Node;", "bytes"] > 4 * 2**18
    if "balanced" in flags:
        # There jdmpview leaves out the elements of a large array, and 8 bytes of an empty one.
        for key in [it for it in theirs if it[0].startswith("[") and it[1] == "bytes"]:
            assert ours.pop(key) >= theirs.pop(key)
    assert ours == theirs and ours["Hoard$Order", "instances"] == 20_000


def test_an_object_that_the_compiler_allocated_in_a_frame_leads_on_to_the_heap():
    jit = "-Xjit:{InFrame.hot*}(optLevel=scorching),dontInline={InFrame.hot*|InFrame.pause*}"
    with Jvm("openj9", "InFrame", f"{jit},count=10,disableAsyncCompilation") as jvm:
        jvm.settle()
        [held] = SHELL.run(jvm, "jheap --live --class InFrame.Held --json").ok().records("object")
        path = SHELL.run(jvm, f"jobject {held['address']} --path").ok().stdout
    assert "stack-allocated InFrame$Box.held" in path
