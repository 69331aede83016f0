"""A real OpenJ9's threads, frames and slots are as getStackTrace() and jdmpview tell them."""

import functools
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

import jdmpview
from core_file import load_segments
from harness import SHELL, Jvm, assert_matches_truth, frames_of, named
from planting import peek, planted
from soak import soak

EVERYTHING = "vthreads --json --stacks --platform --terminated"
# Compiling early and in the foreground, so that threads park in compiled code.
HOT = "-Xjit:disableAsyncCompilation,limit={Shapes*|*park*},count=2,optLevel=hot"
MODES = {"interpreted": "-Xint", "hot": HOT}
FULL = pytest.mark.full


def threads(target, command=EVERYTHING):
    return SHELL.run(target, command).ok().records("thread")


@pytest.fixture(scope="module")
def dumped():
    """`dumped(mode)`: Shapes.java alive, and its system dump."""
    with ExitStack() as cleanup:

        @functools.cache
        def start(mode):
            jvm = cleanup.enter_context(Jvm.shapes("openj9", MODES[mode], *jdmpview.SYSTEM_DUMP))
            return jvm, jdmpview.system_dump(jvm)

        yield start


@pytest.mark.parametrize("mode", MODES)
def test_a_live_vm_and_its_system_dump_are_as_the_vm_tells(dumped, mode, frontend):
    for target in dumped(mode):
        truth = target.truth()
        assert_matches_truth(frontend.run(target, EVERYTHING).ok().records("thread"), truth)


def test_compiled_frames_have_the_lines_of_interpreted_ones(dumped):
    """The VM's own account of them is wrong in an unmounted thread."""
    interpreted, hot = (threads(dumped(mode)[1]) for mode in MODES)
    for name in ("compiled-c2-0", "deep-compiled", "stream-0", "pooled-0"):
        assert frames_of(named(hot, name)) == frames_of(named(interpreted, name))
    kinds = {frame["kind"] for frame in named(hot, "compiled-c2-0")["frames"]}
    assert kinds == {"interpreted", "compiled", "inlined"}


@pytest.mark.parametrize(
    "flags",
    [
        "-Xgcpolicy:gencon",
        "-Xgcpolicy:balanced",
        "-Xgcpolicy:optthruput -Xnocompressedrefs",
        pytest.param("-Xgcpolicy:gencon -Xnocompressedrefs", marks=FULL),
        pytest.param("-Xgcpolicy:balanced -Xnocompressedrefs", marks=FULL),
        pytest.param("-Xgcpolicy:optthruput", marks=FULL),
        pytest.param("-Xgcpolicy:optavgpause", marks=FULL),
        pytest.param("-Xmx6g", marks=FULL),
    ],
)
def test_each_collector_and_width_of_reference(flags):
    with Jvm.shapes("openj9", HOT, *flags.split()) as jvm:
        for _ in range(2):
            truth = jvm.truth()
            assert_matches_truth(threads(jvm), truth)
            SHELL.run(jvm, "vthreads check").ok()
            jvm.ask("gc")
        core = jvm.kernel_core()
        assert_matches_truth(threads(core), core.truth())


@FULL
def test_live_threads_under_the_concurrent_scavenger():
    with Jvm.shapes("openj9", "-Xgc:concurrentScavenge") as jvm:
        truth = [thread for thread in jvm.truth() if thread["state"] != "TERMINATED"]
        assert_matches_truth(threads(jvm, "vthreads --json --stacks --platform"), truth)


def test_classes_and_code_from_the_shared_cache(tmp_path):
    flags = [
        f"-Xshareclasses:name=jweft,cacheDir={tmp_path}",
        "-Xscmx32m",
        "-Xaot:forceAOT,count=50",
    ]
    Jvm.shapes("openj9", *flags).close()
    with Jvm.shapes("openj9", *flags) as jvm:
        assert str(tmp_path) in Path(f"/proc/{jvm.pid}/maps").read_text()
        truth = jvm.truth()
        assert_matches_truth(threads(jvm), truth)
        core = jvm.kernel_core()
        assert_matches_truth(threads(core), core.truth())


def references_of(frame, stack_slots):
    """The object in each slot. Only some monitors are recorded in the stack."""
    slots = [slot for slot in frame["slots"] if isinstance(slot.get("value"), dict)]
    return {
        int(slot["location"], 16): int(slot["value"]["address"], 16)
        for slot in slots
        if slot["kind"] != "monitor" or int(slot["location"], 16) in stack_slots
    }


def walk_command(thread, everyone):
    """Mounting swaps the stacks, so a carrier's frames are in its virtual thread's continuation."""
    if thread.get("carries"):
        [thread] = (it for it in everyone if it["id"] == thread["carries"]["id"])
    elif thread["carrier"] or not thread["virtual"]:
        return f"!stackslots {thread['details']['J9VMThread']}"
    return f"!continuationstackslots {thread['details']['J9VMContinuation']}"


@pytest.mark.parametrize("mode", MODES)
def test_frames_and_object_slots_agree_with_jdmpview(dumped, mode):
    dump = dumped(mode)[1]
    started = [it for it in threads(dump, f"{EVERYTHING} --verbose") if it["frames"]]
    distinct = list({tuple(frames_of(it)): it for it in started}.values())
    answers = jdmpview.run(dump, [walk_command(it, started) for it in distinct])
    compared = Counter()
    for thread, answer in zip(distinct, answers, strict=True):
        [record] = threads(dump, f"cstack {thread['address']} --slots --hidden --json")
        ours, theirs = record["frames"], jdmpview.frames(answer)
        methods = [(it["class"].replace("/", "."), it["method"]) for it in ours if it["class"]]
        assert methods == [frame.method for frame in theirs if frame.method], thread["name"]
        expected = {slot: it for frame in theirs for slot, it in frame.references.items()}
        found = {slot: it for frame in ours for slot, it in references_of(frame, expected).items()}
        assert found == expected, thread["name"]
        compared.update(stacks=1, frames=len(methods), references=len(found))
    print(mode, dict(compared))
    assert compared["references"] > 200


def test_the_ddr_format_has_the_lines_of_jdmpview_and_cstack_takes_each_address(dumped):
    dump = dumped("hot")[1]
    [answer] = jdmpview.run(dump, ["!vthreads"])
    theirs = {line for line in answer.splitlines() if "(VThread) - parked-" in line}
    ours = SHELL.run(dump, "vthreads --format ddr --name ^parked-").ok().stdout.splitlines()
    assert set(ours) == theirs and len(ours) == 12
    words = ours[0].split()
    for address in (words[1], words[5], words[8]):
        assert threads(dump, f"cstack {address} --json")[0]["name"] == words[-1]


@pytest.mark.parametrize("name", ["compiled-c2-0", "platform-compiled"])
def test_a_walk_from_a_compiled_frame_gives_the_rest_of_the_stack(dumped, name):
    dump = dumped("hot")[1]
    [thread] = threads(dump, f"vthreads --json --stacks --platform --verbose --name ^{name}$")
    [answer] = jdmpview.run(dump, [walk_command(thread, [])])
    starts = [frame.registers for frame in jdmpview.frames(answer) if frame.registers]
    entry = thread["details"].get("entryLocalStorage", "0")
    whole = frames_of(thread)
    rests = [
        frames_of(threads(dump, f"cstack --json --jit {sp} {pc} {entry}")[0]) for sp, pc in starts
    ]
    assert rests and all(rest and rest == whole[-len(rest) :] for rest in rests)
    assert "optimised" in [method for _, method, *_ in max(rests, key=len)]


def test_the_jdks_file_stands_in_for_a_blob_that_the_dump_lacks(dumped):
    dump = dumped("interpreted")[1]
    low = [segment for segment in load_segments(dump.path) if segment[0] < 1 << 28]
    ras = next(
        start + at
        for start, _, length in low
        if length and (at := peek(dump, start, length).find(b"J9VMRAS\0")) >= 0
    )
    blob = int.from_bytes(peek(dump, ras + 24, 8), "little")
    with planted(dump, blob, 4, lambda _: b"junk"):
        assert_matches_truth(threads(dump), dump.truth())


@pytest.mark.parametrize(
    "flags",
    [
        "-Xgcpolicy:gencon",
        pytest.param("-Xint", marks=FULL),
        pytest.param("-Xgcpolicy:balanced", marks=FULL),
        pytest.param("-Xgcpolicy:optthruput -Xnocompressedrefs", marks=FULL),
    ],
)
def test_a_busy_vm_shows_only_legal_stacks(flags):
    with Jvm("openj9", "Soak", *flags.split()) as jvm:
        tally = soak(jvm, 40)
    assert not tally.faults, tally
    assert tally.running > 0, tally
    assert tally.complete > 0.95, tally
