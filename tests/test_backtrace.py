"""gdb's own `bt`, `up`, `frame` and `finish` go through Java frames."""

import re

import pytest

from harness import GDB, NEWEST_GDB, SHELL, Jvm, frames_of, named, require
from native_code import woven_library
from test_native_frames import AT_REST, COMPILED

full = pytest.mark.full
JAVA_LINE = re.compile(r"(?m)(\S+)\.([^.\s]+) \[([a-z-]+)\] \(\)(?: at ([^:\s]+)(?::(\d+))?)?$")
MARK = re.compile(r'<virtual thread #\d+ "(.*)" above, its carrier #\d+ "(.*)" below>')


def start(*vm):
    return Jvm(vm[0], "Woven", *vm[1:], args=[woven_library()])


def platform_threads(target):
    return SHELL.run(target, "vthreads --json --stacks --platform --hidden").records("thread")


def java_frames(backtrace):
    return [
        (owner, method, file or None, -2 if kind == "native-method" else int(line or -1))
        for owner, method, kind, file, line in JAVA_LINE.findall(backtrace)
    ]


def is_among(wanted, frames):
    """Whether `frames` has these in this order. The others are those that the JVM hides."""
    rest = iter(frames)
    return all(frame in rest for frame in wanted)


def assert_whole(backtrace):
    assert not re.search(r"(?m)\?\? \(\)$|Backtrace stopped|missing", backtrace), backtrace
    assert re.search(r"start_thread|clone|libc\.so", backtrace.splitlines()[-1]), backtrace


def library_pcs(backtrace):
    """The pcs of the frames that gdb unwinds by itself, as far as it prints them."""
    lines = re.findall(r"(?m)^#\d+ +(0x\w+) in ([^<].*)", backtrace)
    return [int(pc, 16) for pc, text in lines if not JAVA_LINE.search(text)]


@pytest.mark.parametrize(
    ("vm", "gdb", "kind"),
    [
        pytest.param(("21",), GDB, "core", id="21-gdb-core"),
        pytest.param(("25", *COMPILED), NEWEST_GDB, "live", id="25-compiled-newest-live"),
        pytest.param(("25", "-XX:+UseZGC"), GDB, "live", id="25-zgc-gdb-live", marks=full),
        pytest.param(("21", *COMPILED), NEWEST_GDB, "core", id="21-newest-core", marks=full),
        pytest.param(("27", *COMPILED), NEWEST_GDB, "core", id="27-compiled-newest-core"),
        pytest.param(("26",), GDB, "live", id="26-gdb-live", marks=full),
        pytest.param(("28",), GDB, "core", id="28-gdb-core", marks=full),
        pytest.param(("openj9",), GDB, "live", id="openj9-gdb-live"),
        pytest.param(("openj9",), NEWEST_GDB, "core", id="openj9-newest-core", marks=full),
    ],
)
def test_bt_shows_java_and_c_frames_in_their_true_order(vm, gdb, kind):
    with start(*vm) as jvm:
        target = jvm.kernel_core() if kind == "core" else jvm
        truth, records = target.truth(), platform_threads(target)
        rest = named(records, "rest")
        woven = SHELL.run(target, f"cstack --json --native --carrier --id {rest['id']}")
        _, backtrace, _, signalled = gdb.session(
            target,
            [
                gdb.select(rest["os_tid"]),
                "bt",
                gdb.select(named(records, "signal_stack")["os_tid"]),
                "bt",
            ],
        )
    assert_whole(backtrace.stdout)
    assert not backtrace.stderr
    names = re.findall(r"(\S+)(?: \[[a-z-]+\])? \(", backtrace.stdout)
    assert [name for name in names if name in AT_REST] == AT_REST

    above, thread, carrier, below = MARK.split(backtrace.stdout)
    assert (thread, carrier) == ("rest", rest["carrier"]["name"])
    assert is_among(frames_of(named(truth, "rest")), java_frames(above))
    assert "runWorker" in below and "runWorker" not in above

    [record] = woven.ok().records("thread")
    frames = record["frames"] + record["carrier"]["frames"]
    in_shell = [int(it["pc"], 16) for it in frames if it.get("module") and not it["inlined"]]
    assert len(in_shell) > 10 and library_pcs(backtrace.stdout) == in_shell

    assert_whole(signalled.stdout)
    assert re.search(r"(?s)on_signal.*<signal handler called>.*Woven\.inner", signalled.stdout)


def test_thread_apply_all_bt_shows_every_threads_java_frames_and_inlined_methods(shapes):
    core = shapes("25", "kernel")
    result = GDB.run(core, "thread apply all bt")
    parts = re.split(r"(?m)^Thread \d+ .*LWP (\d+)\)?.*:$", result.stdout)
    backtraces = dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
    on_os = {record["id"]: record["os_tid"] for record in platform_threads(core)}
    running = [it for it in core.truth() if it["steady"] and it["frames"] and on_os.get(it["id"])]
    assert sum(thread["virtual"] for thread in running) >= 3
    for thread in running:
        backtrace = backtraces[on_os[thread["id"]]].strip()
        assert_whole(backtrace)
        assert is_among(frames_of(thread), java_frames(backtrace)), thread["name"]
    compiled = backtraces[on_os[named(running, "platform-compiled")["id"]]]
    assert re.search(r"(?s)\.inner \[inlined\][^#]*\.optimised \[compiled\]", compiled)


def test_up_and_frame_name_java_frames_until_they_are_switched_off():
    with start("21") as jvm:
        select = GDB.select(named(platform_threads(jvm), "rest")["os_tid"])
        _, _, up, frame, _, off, _, on = GDB.session(
            jvm,
            [
                select,
                "frame function call_java",
                "up 3",
                "frame",
                "set java-frames off",
                "bt",
                "set java-frames on",
                "bt",
            ],
        )
    assert "Woven.enter [interpreted] at Woven.java:" in up.stdout
    assert frame.stdout == up.stdout
    assert "?? ()" in off.stdout and "Woven.inner" not in off.stdout
    assert_whole(on.stdout)


def test_finish_returns_into_java_code_and_bt_goes_on_from_there():
    with Jvm("21", "Rounds", "-Xint") as jvm:
        commands = ["tbreak JVM_FreeMemory", "continue", "finish", "bt"]
        *_, finished, backtrace = (it.stdout for it in GDB.session(jvm, commands))
    assert "java.lang.Runtime.freeMemory [native-method]" in finished
    assert_whole(backtrace)
    assert re.match(r"#0 .*Runtime\.freeMemory.*\n#1 .*Rounds\.measure", backtrace)


def test_a_process_without_a_jvm_has_no_unwinder_and_no_filter():
    _, unwinders, filters = GDB.session(
        [require("true")], ["starti", "info unwinder", "info frame-filter"]
    )
    assert "jweft" not in unwinders.stdout + filters.stdout
