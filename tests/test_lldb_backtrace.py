"""lldb 22's own `bt`, `up` and `frame` go through Java frames."""

import re

import pytest

from checkout import place, start
from harness import NEWEST_LLDB, SHELL, Jvm, frames_of, named
from native_code import woven_library
from test_backtrace import is_among, platform_threads
from test_native_frames import AT_REST, COMPILED

LLDB = NEWEST_LLDB
JAVA_LINE = re.compile(
    r"(?m)(\S+)\.([^.\s]+) \[([a-z-]+)\](?: at ([^:\s]+)(?::(\d+))?)? \[synthetic\]$"
)


def java_frames(backtrace):
    return [
        (owner, method, file or None, -2 if kind == "native-method" else int(line or -1))
        for owner, method, kind, file, line in JAVA_LINE.findall(backtrace)
    ]


@pytest.mark.parametrize(
    ("vm", "kind"),
    [(("21",), "core"), (("25", *COMPILED), "live"), (("openj9",), "live"), (("openj9",), "core")],
    ids=["21-core", "25-compiled-live", "openj9-live", "openj9-core"],
)
def test_bt_shows_java_and_c_frames_in_their_true_order(vm, kind):
    with Jvm(vm[0], "Woven", *vm[1:], args=[woven_library()]) as jvm:
        target = jvm.kernel_core() if kind == "core" else jvm
        truth, records = target.truth(), platform_threads(target)
        rest, signalled, smashed = (named(records, it) for it in ("rest", "signal_stack", "smash"))
        commands = [
            line for it in (rest, signalled, smashed) for line in (LLDB.select(it["os_tid"]), "bt")
        ]
        _, backtrace, _, in_handler, _, damaged, every = LLDB.session(target, [*commands, "bt all"])
    names = re.findall(r"frame #\d+: 0x\w+ (?:\S+`)?(?:\[inlined\] )?([\w.$]+)", backtrace.stdout)
    assert [name for name in names if name in AT_REST] == AT_REST
    above, below = re.split(r'<virtual thread #\d+ "rest" above', backtrace.stdout)
    assert is_among(frames_of(named(truth, "rest")), java_frames(above))
    assert "runWorker" in below and re.search(r"clone|libc\.so", below.splitlines()[-1])
    assert not backtrace.stderr
    assert re.search(r"(?s)on_signal.*Woven\.inner", in_handler.stdout)
    assert is_among(frames_of(named(truth, "smash")), java_frames(damaged.stdout))
    assert is_among(frames_of(named(truth, "platform")), java_frames(every.stdout))


def test_each_frame_is_itself_to_a_script_and_no_command_in_a_java_frame_ends_lldb(checkout):
    core = checkout("25", "core")
    holder, outer = place(core, "holder", "outer")
    names = "print(*(it.GetFunctionName() for it in lldb.process.GetSelectedThread()), sep='\\n')"
    _, backtrace, scripted, _, info, _, followed, total, *_ = LLDB.session(
        core,
        [
            f"jthread {holder}",
            "bt",
            LLDB.python(names),
            f"jframe {outer}",
            "frame info",
            "down",
            "jframe --json",
            "p 1 + 1",
            "frame variable",
            "register read",
            "disassemble -c 1",
        ],
    )
    shown = re.findall(r"(?m) ([\w.$/]+ \[[a-z-]+\].*) \[synthetic\]$", backtrace.stdout)
    assert len(shown) > 15 and shown == re.findall(r"(?m)^[\w.$/]+ \[[a-z-]+\].*", scripted.stdout)
    assert "Checkout.outer [interpreted]" in info.stdout
    assert followed.records()[0]["frame"]["method"] == "through"
    assert total.stdout.endswith(" 2\n")


def test_stepping_and_finish_work_in_a_native_method_and_bt_is_fresh_at_each_stop():
    with start("25") as jvm:
        jvm.ask("step")
        commands = ["b Java_Checkout_count", "continue", "bt", "next", "bt", "finish", "bt 3"]
        *_, first, stepped, second, finished, returned = LLDB.session(jvm, commands)
        assert SHELL.run(jvm, "vthreads").ok()
    assert "stop reason = step over" in stepped.stdout and "= 999000" in finished.stdout
    assert java_frames(first.stdout) == java_frames(second.stdout) != []
    assert java_frames(returned.stdout) == java_frames(first.stdout)[:2]
