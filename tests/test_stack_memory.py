"""`nmt-stacks` against the kernel's smaps and the JVM's native memory tracking."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

import native_code
from harness import SHELL, Core, Jvm, cores, jdk, missing, named, require
from jdk_copies import copy_jdk
from procfs import status, suspend

KIB, MIB = 1 << 10, 1 << 20
full = pytest.mark.full


def depths(name, *flags):
    """Depths.java at rest. Interpreted frames make its depths the same on every run."""
    library = native_code.build("depths.c", "libdepths.so", *native_code.LIBRARY)
    interpreted = [] if name == "openj9" else ["-Xint"]
    jvm = Jvm(name, "Depths", *interpreted, *flags, args=[library])
    jvm.settle()
    return jvm


@pytest.fixture(scope="module")
def jvm():
    with depths("21") as running:
        yield running


def survey(target, frontend=SHELL):
    result = frontend.run(target, "nmt-stacks --json").ok()
    return result.records("stack"), result.records("totals")[0]


def smaps(jvm):
    return Path(f"/proc/{jvm.pid}/smaps").read_text()


def tids(jvm):
    return set(map(int, status(jvm.pid, "Pid")))


def sums_for(stack, text):
    """The kernel's sums for one stack's mappings, in bytes. `Guard` is of inaccessible ones."""
    low, high = int(stack["low"], 16), int(stack["high"], 16)
    sums = dict.fromkeys(["Size", "Rss", "Swap", "AnonHugePages", "Guard"], 0)
    for start, end, access, body in re.findall(r"(?m)^(\w+)-(\w+) (...).*\n((?:[A-Z].*\n)+)", text):
        start, end = int(start, 16), int(end, 16)
        if access == "---":
            sums["Guard"] += max(0, min(end, high) - max(start, low))
            sums["Size"] += max(0, min(end, high) - max(start, low))
        elif start < high and end > low:
            for field, size in re.findall(r"(?m)^(Size|Rss|Swap|AnonHugePages): +(\d+)", body):
                sums[field] += int(size) * KIB
    return sums


def survey_that_agrees_with_smaps(jvm, frontend=SHELL):
    """A JVM at rest still has timers, so the kernel is asked both before and after."""
    tids_before, before = tids(jvm), smaps(jvm)
    stacks, totals = survey(jvm, frontend)
    tids_after, after = tids(jvm), smaps(jvm)
    listed = {stack["os_tid"] for stack in stacks}
    assert tids_before & tids_after <= listed
    assert len(listed) == len(stacks) <= len(tids_before | tids_after)
    compared = 0
    for stack in stacks:
        assert (stack["method"], stack["exact"]) == ("pagemap", True), stack
        assert 0 < stack["used"] <= stack["committed"] <= stack["reserved"] - stack["guard"]
        kernel = sums_for(stack, after)
        # The kernel may merge a stack with its neighbour, and then has no figure for it alone.
        if kernel["Size"] == stack["reserved"] and kernel == sums_for(stack, before):
            ours = [stack[field] for field in ("guard", "resident", "swapped", "huge")]
            assert ours == [kernel[it] for it in ("Guard", "Rss", "Swap", "AnonHugePages")], stack
            compared += 1
    assert compared > len(stacks) / 2
    return stacks, totals


def assert_tells_the_three_depths_apart(stacks):
    shallow, deep, returned = (named(stacks, name) for name in ("shallow", "deep", "returned"))
    assert shallow["reserved"] == deep["reserved"] == returned["reserved"] >= 4 * MIB
    assert max(shallow["used"], returned["used"], shallow["committed"]) < 200 * KIB
    assert min(deep["used"], deep["resident"], returned["resident"]) > 500 * KIB
    assert abs(returned["committed"] - deep["committed"]) < 100 * KIB


def test_every_stack_agrees_with_smaps(jvm, frontend):
    stacks, totals = survey_that_agrees_with_smaps(jvm, frontend)
    assert_tells_the_three_depths_apart(stacks)
    assert totals["threads"] == len(stacks)
    for field in ("reserved", "guard", "committed", "resident", "used"):
        assert totals[field] == sum(stack[field] for stack in stacks)
    assert totals["nmt_committed"] is None


@pytest.mark.parametrize(
    "vm",
    [
        ("25", "-XX:+UseZGC"),
        ("8",),
        pytest.param(("11",), marks=full),
        pytest.param(("17", "-XX:+UseParallelGC"), marks=full),
        pytest.param(("temurin25", "-XX:+UseShenandoahGC"), marks=full),
    ],
    ids=lambda vm: vm[0],
)
def test_other_jdks_agree_with_smaps(vm):
    with depths(*vm) as jvm:
        stacks, _ = survey_that_agrees_with_smaps(jvm)
    assert_tells_the_three_depths_apart(stacks)
    assert named(stacks, "VM Thread")["role"] == "vm"


NEW_JDKS = ["27", pytest.param("26", marks=full), pytest.param("28", marks=full)]


def kernels_pages(jvm, low, high):
    """The bytes of a range that are `madvise` guards, and those that are in RAM."""
    with open(f"/proc/{jvm.pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(low // 4096 * 8)
        entries = memoryview(pagemap.read((high - low) // 512)).cast("Q")
    return [sum(entry >> bit & 1 for entry in entries) * 4096 for bit in (58, 63)]


@pytest.mark.parametrize("name", NEW_JDKS)
def test_stacks_that_share_a_mapping_are_told_apart(name, tmp_path):
    """These JDKs run on a glibc whose guards come from `madvise`, given Linux 6.13 or later."""
    with depths(name) as jvm:
        suspend(jvm)
        stacks, totals = survey(jvm)
        assert totals["exact"] and {stack["os_tid"] for stack in stacks} == tids(jvm)
        assert_tells_the_three_depths_apart(stacks)
        assert {it["name"] for it in stacks if it["role"] == "other"} == {
            "foreign",
            "swapped",
            "huge",
        }
        foreign = named(stacks, "foreign")
        assert (foreign["reserved"], foreign["guard"]) == (304 * KIB, 4 * KIB)
        for stack in stacks:
            guard, resident = kernels_pages(jvm, int(stack["low"], 16), int(stack["high"], 16))
            guard += sums_for(stack, smaps(jvm))["Guard"]
            assert (stack["guard"], stack["resident"]) == (guard, resident), stack
            if stack["role"] in ("vm", "collector"):
                assert (stack["reserved"], stack["guard"]) == (MIB + 4 * KIB, 4 * KIB), stack
                assert stack["committed"] < 100 * KIB

        live = {stack["os_tid"]: stack for stack in stacks}
        cores.gcore(jvm.pid, tmp_path / "gcore")
        jvm.process.send_signal(signal.SIGCONT)
        # Older gdbs write zeros for the rest of a mapping once they meet such a guard.
        with Core(tmp_path / "gcore", jvm.jdk, []) as core:
            result = SHELL.run(core, "nmt-stacks --json")
        placed = [stack for stack in result.records("stack") if stack["high"]]
        assert result.status == (0 if len(placed) == len(live) else 3)
        assert len(placed) >= sum(stack["role"] == "java" for stack in stacks)
        for stack in placed:
            assert stack["high"] == live[stack["os_tid"]]["high"], stack
        for stack in survey(jvm.kernel_core(at_rest=False))[0]:
            was = live.pop(stack["os_tid"])
            for field in ("role", "low", "high", "guard"):
                assert stack[field] == was[field], was
            assert stack["used"] <= stack["committed"] <= was["committed"] + 32 * KIB
        assert not live


def test_openj9_has_java_stacks_beside_native_ones():
    with depths("openj9") as jvm:
        stacks, _ = survey_that_agrees_with_smaps(jvm)
    shallow, deep = named(stacks, "shallow"), named(stacks, "deep")
    assert shallow["java_stack_used"] < 10 * KIB < 200 * KIB < deep["java_stack_used"]
    assert deep["used"] < 100 * KIB


def test_threads_of_every_kind_have_their_role(shapes):
    jvm = shapes("21", "live")
    stacks, totals = survey(jvm)
    roles = {stack["name"]: stack["role"] for stack in stacks}
    expected = {"main": "java", "C1 CompilerThread0": "compiler", "VM Thread": "vm"}
    assert roles.items() >= expected.items()
    assert [stack["os_tid"] for stack in stacks if stack["role"] == "primordial"] == [jvm.pid]
    assert "other" not in roles.values()
    virtual = SHELL.run(jvm, "vthreads --group --json").ok().records("group")
    assert totals["virtual_stacks"]["bytes"] == sum(group["stack_bytes"] for group in virtual) > 0


def test_a_foreign_thread_has_the_stack_that_it_asked_for(jvm):
    foreign = named(survey(jvm)[0], "foreign")
    assert foreign["role"] == "other"
    assert foreign["reserved"] - foreign["guard"] == 300 * KIB
    assert 128 * KIB < foreign["used"] <= foreign["resident"] < 160 * KIB


def pages_present(pid, low, high):
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(low // 4096 * 8)
        return [entry >> 63 for entry in memoryview(pagemap.read((high - low) // 512)).cast("Q")]


def test_measuring_faults_no_page_in():
    with depths("21", "-XX:NativeMemoryTracking=summary") as jvm:
        suspend(jvm)
        maps = Path(f"/proc/{jvm.pid}/maps").read_text()
        ranges = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"(?m)^(\w+)-(\w+) rw", maps)]
        before = {bounds: pages_present(jvm.pid, *bounds) for bounds in ranges}
        stacks, _ = survey(jvm)
        tops = {int(stack["high"], 16) for stack in stacks}
        of_stacks = [bounds for bounds in ranges if bounds[1] in tops]
        assert len(of_stacks) > len(stacks) / 2
        for bounds in of_stacks:
            assert pages_present(jvm.pid, *bounds) == before[bounds]


def test_huge_pages_are_named_as_the_cause_of_a_resident_stack(jvm):
    stacks, totals = survey(jvm)
    huge = named(stacks, "huge")
    if not sums_for(huge, smaps(jvm))["AnonHugePages"]:
        missing("transparent huge pages", "set transparent_hugepage/enabled to madvise")
    assert huge["resident"] == huge["huge"] == 2 * MIB > 10 * huge["used"]
    assert any(text.startswith("Transparent huge pages") for text in totals["explanations"])


def test_swap_is_committed_and_not_resident(jvm):
    stacks, totals = survey(jvm)
    swapped = named(stacks, "swapped")
    if not sums_for(swapped, smaps(jvm))["Swap"]:
        missing("swap", "turn some on with swapon", optional=True)
    assert swapped["resident"] < 100 * KIB < swapped["swapped"] < swapped["committed"]
    assert any(text.startswith("Swap holds") for text in totals["explanations"])


def test_a_core_gives_the_same_bounds_and_marks_its_figures_inexact(tmp_path):
    with depths("21") as jvm:
        suspend(jvm)
        live = {stack["os_tid"]: stack for stack in survey(jvm)[0]}
        cores.gcore(jvm.pid, tmp_path / "gcore")
        # gcore reads every page, which must not make them count as touched.
        assert_tells_the_three_depths_apart(survey(jvm)[0])
        jvm.process.send_signal(signal.SIGCONT)
        for core in (Core(tmp_path / "gcore", jvm.jdk, []), jvm.kernel_core(at_rest=False)):
            with core:
                stacks, totals = survey(core)
            assert_tells_the_three_depths_apart(stacks)
            assert {stack["os_tid"] for stack in stacks} == live.keys()
            assert not totals["exact"]
            for stack in stacks:
                assert (stack["method"], stack["exact"]) == ("core-scan", False)
                was = live[stack["os_tid"]]
                for field in ("role", "high") if was["name"] == "huge" else ("role", "low", "high"):
                    assert stack[field] == was[field], was
                assert stack["used"] <= stack["committed"] <= was["committed"] + 32 * KIB


def tracked_by_jcmd(jvm):
    """NMT's committed bytes for each stack, by its top."""
    report = jvm.jcmd("VM.native_memory", "detail")
    by_top = {}
    for region in re.split(r"\n(?=\[0x)", report):
        if found := re.match(r"\[\w+ - (\w+)\] reserved .*for Thread Stack", region):
            sizes = re.findall(r"committed (\d+)KB", region)
            by_top[int(found[1], 16)] = sum(map(int, sizes)) * KIB
    return by_top


def assert_agrees_with_jcmd(jvm):
    theirs = tracked_by_jcmd(jvm)
    stacks, totals = survey(jvm)
    ours = {int(it["high"], 16): it["nmt_committed"] for it in stacks if it["nmt_committed"]}
    assert ours == theirs
    assert named(stacks, "deep")["nmt_committed"] > 500 * KIB
    return totals


@pytest.mark.parametrize(
    "name", ["21", "25", pytest.param("11", marks=full), pytest.param("17", marks=full)]
)
def test_nmts_own_figures_are_those_of_its_last_report(name):
    with depths(name, "-XX:NativeMemoryTracking=detail") as jvm:
        _, totals = survey(jvm)
        assert totals["nmt_committed"] is None
        assert any("jcmd PID VM.native_memory" in text for text in totals["explanations"])
        jvm.jcmd("VM.native_memory", "baseline")
        totals = assert_agrees_with_jcmd(jvm)
        assert not any("far more" in text for text in totals["explanations"])
        assert survey(jvm.kernel_core(at_rest=False))[1]["nmt_committed"] == totals["nmt_committed"]


def committed_by_jcmd(jvm):
    """The ranges of stacks that NMT calls committed. From JDK 26 a region may hold several."""
    regions = re.split(r"\n(?=\[0x\w+ - )", jvm.jcmd("VM.native_memory", "detail"))
    stacks = "".join(it for it in regions if "for Thread Stack" in it.partition("\n")[0])
    found = re.findall(r"\[(\w+) - (\w+)\] (?:reserved and )?committed", stacks)
    return [(int(low, 16), int(high, 16)) for low, high in found]


@pytest.mark.parametrize("name", NEW_JDKS)
def test_nmts_tree_gives_the_figures_of_its_last_report_and_not_of_its_baseline(name):
    with depths(name, "-XX:NativeMemoryTracking=detail") as jvm:
        _, totals = survey(jvm)
        assert totals["nmt_committed"] is None
        assert any("jcmd PID VM.native_memory" in text for text in totals["explanations"])
        jvm.jcmd("VM.native_memory", "baseline")
        jvm.ask("start")
        theirs = committed_by_jcmd(jvm)
        stacks, totals = survey(jvm)
        assert named(stacks, "late")["nmt_committed"]
        for stack in (it for it in stacks if it["role"] not in ("other", "primordial")):
            low, high = int(stack["low"], 16), int(stack["high"], 16)
            inside = sum(max(0, min(end, high) - max(start, low)) for start, end in theirs)
            assert stack["nmt_committed"] == inside, stack
        assert totals["nmt_committed"] == sum(end - start for start, end in theirs)
        assert survey(jvm.kernel_core(at_rest=False))[1]["nmt_committed"] == totals["nmt_committed"]


def test_an_old_jvms_nmt_counts_whole_stacks_and_that_is_explained():
    with depths("8", "-XX:NativeMemoryTracking=detail") as jvm:
        totals = assert_agrees_with_jcmd(jvm)
    assert totals["nmt_committed"] > 3 * totals["committed"]
    assert any("far more as committed" in text for text in totals["explanations"])


def test_nmts_figures_need_no_symbol_table(tmp_path):
    stripped = copy_jdk(jdk("21"), tmp_path)
    subprocess.run([require("strip"), tmp_path / "lib/server/libjvm.so"], check=True)
    with depths(stripped, "-XX:NativeMemoryTracking=summary") as jvm:
        jvm.jdk = jdk("21")
        report = jvm.jcmd("VM.native_memory")
        _, totals = survey(jvm)
    assert f"committed={totals['nmt_committed'] // KIB}KB" in re.search("stack: .*", report)[0]
