"""Cores of AArch64 JVMs, made under emulation and read on this machine. See docs/aarch64.md."""

import contextlib
import dataclasses
import functools
import re
import time

import pytest

import emulated
import harness.jvm
import soak
import test_slots
from emulated import Emulated
from harness import LLDB, Jvm, assert_matches_truth, frames_of, jweft, named
from harness.frontends import Gdb
from harness.truth import assert_no_strangers
from native_code import LIBRARY
from test_native_frames import AT_REST, BENEATH, COMPILED, UPCALLED, java_frames, ours

pytestmark = pytest.mark.full
JDKS = ["21", "25"]
EVERYTHING = "vthreads --json --stacks --platform --terminated"
SIGNED = "-XX:UseBranchProtection=pac-ret"
EM_AARCH64 = 183
STOPS = 60
SHELL = emulated.WithSysroot("shell")
GDB = Gdb("gdb", "gdb-multiarch")
run = SHELL.run


@pytest.fixture(scope="module", autouse=True)
def emulation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness.jvm, "PATIENCE", 1200)
        patch.setattr(test_slots, "SHELL", SHELL)
        yield


@pytest.fixture(scope="module")
def shapes():
    """`shapes(jdk)`: a kernel core of Shapes.java."""
    with contextlib.ExitStack() as cleanup:
        yield functools.cache(
            lambda jdk: cleanup.enter_context(Emulated(jdk, "Shapes", "-Xbatch")).kernel_core()
        )


def woven(jdk, *flags, program="Woven"):
    library = emulated.cross_build(
        "woven.c", "libwoven.so", *LIBRARY, "-g", "-mbranch-protection=standard"
    )
    return Emulated(jdk, program, *flags, args=[library], preview=program == "Upcall")


def native_stack(core, name):
    command = f"cstack --native --carrier --json --id {named(core.truth(), name)['id']}"
    [record] = run(core, command).ok().records("thread")
    assert java_frames(record) == frames_of(named(core.truth(), name))
    return record


@pytest.mark.parametrize("jdk", JDKS)
def test_every_thread_is_as_the_jvm_tells_it(shapes, jdk):
    core = shapes(jdk)
    records = run(core, EVERYTHING).ok().records("thread")
    assert_matches_truth(records, core.truth())
    assert_no_strangers(records, core.truth())
    for name, method, kind in [
        ("compiled-c1-0", "warm", "compiled"),
        ("compiled-c2-0", "optimised", "compiled"),
        ("compiled-c2-0", "inner", "inlined"),
        ("platform-compiled", "inner", "inlined"),
        ("unicode-method", "größe線", "interpreted"),
    ]:
        assert (method, kind) in [
            (it["method"], it["kind"]) for it in named(records, name)["frames"]
        ]
    assert named(records, "pinned-half-frozen")["pinned"]
    run(core, "vthreads check").ok()


def for_a_debugger(core):
    home = emulated.sysroot() / core.jdk.home.relative_to("/")
    return dataclasses.replace(core, jdk=dataclasses.replace(core.jdk, home=home))


@pytest.mark.parametrize("frontend", [GDB, LLDB], ids=lambda it: it.name)
def test_a_debugger_reads_the_core(shapes, frontend):
    core = for_a_debugger(shapes("25"))
    result = frontend.run(core, f"{EVERYTHING} --sysroot '{emulated.sysroot()}'")
    assert_matches_truth(result.ok().records("thread"), core.truth())


def test_a_backtrace_in_gdb_goes_through_java_frames(shapes):
    commands = [f"set sysroot {emulated.sysroot()}", "thread apply all bt"]
    text = GDB.session(for_a_debugger(shapes("25")), commands)[1].stdout
    [stack] = [it for it in text.split("\nThread ") if "Hot.optimised" in it]
    assert re.search(r"(?s)Unsafe_Park.*Hot\.optimised.*Thread\.run.*thread_native_entry", stack)


@pytest.mark.parametrize(
    ("jdk", "tier", "flags"),
    [
        *((jdk, tier, "") for jdk in JDKS for tier in test_slots.TIERS),
        ("21", "c2", "-XX:+UseZGC -XX:+ZGenerational"),
        ("25", "c2", f"-XX:+UseZGC {SIGNED}"),
        ("21", "c1", "-XX:+UseSerialGC"),
        ("25", "c1", "-XX:+UseShenandoahGC"),
        ("25", "c2", "-XX:+UseParallelGC -XX:+UseCompactObjectHeaders"),
    ],
)
def test_locals_have_their_true_values(jdk, tier, flags):
    flags = [*test_slots.TIERS[tier], *flags.split()]
    with Emulated(jdk, "Locals", *flags, args=[0 if tier == "interpreter" else 20000]) as jvm:
        truth = jvm.truth()
        test_slots.assert_all_frames(dataclasses.replace(jvm.stepped_core(), threads=truth), tier)
        jvm.ask("gc")
        test_slots.assert_all_frames(jvm.kernel_core(), tier)


@pytest.mark.parametrize("vm", [("21",), ("25", *COMPILED)], ids=["21", "25-compiled"])
def test_native_frames_stack_memory_and_a_crash(vm):
    with woven(*vm) as jvm:
        truth, maps = jvm.truth(), jvm.maps()
        jvm.send("segv")
        core = jvm.await_core(truth)
        for name, expected in {
            "rest": AT_REST,
            "signal": ["rest", "on_signal", "<SIGURG>", "take_signal", *BENEATH],
            "signal_stack": ["rest", "on_signal", "<SIGWINCH>", "take_signal", *BENEATH],
        }.items():
            record = native_stack(core, name)
            assert ours(record) == expected
            assert record["carrier"]["frames"][-1]["module"] == "libc.so.6"

        report, record = run(core, "cstack --native --json").ok().records()
        assert (report["signal"], report["address"]) == ("SIGSEGV", "0x10")
        assert ours(record) == ["<SIGSEGV>", "write_nowhere", *BENEATH]

        stacks = run(core, "nmt-stacks --json").ok().records("stack")
    guards = [
        (int(start, 16), int(end, 16)) for start, end in re.findall(r"(\w+)-(\w+) ---p", maps)
    ]
    for name in ("main", "platform", "ForkJoinPool-1-worker-1", "VM Thread"):
        stack = named(stacks, name)
        low, high = int(stack["low"], 16), int(stack["high"], 16)
        assert f"{low + stack['guard']:x}-" in maps
        assert stack["guard"] == sum(max(0, min(b, high) - max(a, low)) for a, b in guards) > 0
        assert 0 < stack["used"] <= stack["committed"] < 200 << 10


@pytest.mark.parametrize("jdk", JDKS)
def test_a_foreign_function_call_and_an_upcall(jdk):
    with woven(jdk, program="Upcall") as jvm:
        assert ours(native_stack(jvm.kernel_core(), "rest")) == [
            "rest",
            "inlined_helper",
            *UPCALLED,
        ]


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [
        # No branch reaches across a code cache of this size.
        pytest.param("21", "-XX:ReservedCodeCacheSize=512m", id="21-far"),
        pytest.param("25", "-XX:ReservedCodeCacheSize=240m -XX:+PreserveFramePointer", id="25-fp"),
        pytest.param("25", "-XX:+UseZGC", id="25-zgc"),
    ],
)
def test_a_busy_jvm_shows_only_legal_stacks(jdk, flags):
    tally, carriers = soak.Tally(), "-Djdk.virtualThreadScheduler.parallelism=6"
    with Emulated(jdk, "SlowSoak", carriers, "-Xmx32m", *flags.split()) as jvm:
        for seed in range(STOPS):
            if seed % 30 == 0:
                jvm.ask("reload")
            time.sleep(0.3)
            tally.add(run(jvm.stepped_core(seed), " ".join(soak.COMMAND)))
    print(jdk, flags, tally)
    assert not tally.faults, tally
    assert tally.running > STOPS, tally
    assert tally.complete > 0.99, tally


def test_an_older_hotspot_is_refused_by_name():
    with Emulated("17", "PlatformShapes") as jvm:
        result = run(jvm.kernel_core(), EVERYTHING)
    assert (result.status, result.stdout) == (1, "")
    assert "on AArch64, jweft reads HotSpot 21 and later" in result.stderr


def test_openj9_is_refused_by_name_in_a_synthetic_core():
    """An x86-64 core, relabelled: the refusal comes before any of its structures is read."""
    with Jvm("openj9", "Locals", args=[0]) as jvm:
        core = jvm.kernel_core()
        with core.path.open("r+b") as file:
            file.seek(18)
            file.write(EM_AARCH64.to_bytes(2, "little"))
        result = jweft("vthreads", "--core", core.path)
    assert (result.status, result.stdout) == (1, "")
    assert "OpenJ9 on x86-64 only" in result.stderr
