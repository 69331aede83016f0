"""What the plugin costs a user who is in a debugger: each command, and each step through C."""

import re
import subprocess
from unittest import mock

from checkout import SOURCES, place, start
from harness import DEBUGGERS, GDB, NEWEST_GDB, Jvm, Result, frontends
from harness.frontends import Frontend

from .measure import Peer, Report, Trial

STEPS = 200


def timed(debugger: Frontend, target: object, first: list[str], lines: list[str]) -> list[float]:
    """Seconds that each line takes as the debugger's user sees it, after the `first` ones."""
    now = debugger.python("import time; print('now', time.perf_counter())")
    said = debugger.session(target, [*first, now, *(it for line in lines for it in (line, now))])
    assert not any("error" in it.stderr or "jweft" in it.stderr for it in said[len(first) :]), said
    times = [float(re.search(r"now (\S+)", it.stdout)[1]) for it in said[len(first) :: 2]]
    return [after - before for before, after in zip(times, times[1:], strict=False)]


def commands(report: Report) -> None:
    with start("25", "-Xmx3g", "-XX:+UseG1GC", crowd=1_000_000) as jvm:
        (waiter, serve), (holder, _) = place(jvm, "waiter", "serve"), place(jvm, "holder", "hold")
        lines = [f"jthread {waiter}", f"jframe {serve}", "jlocals", "jprint order.items[1].sku"]
        lines += ["jprint Checkout.opened", f"jlist --source {SOURCES}", "jdown 2", "jlist", "jup"]
        lines += [
            f"jthread {holder}",
            "up",
            "p order",
            "p total_method",
            "jwhatis $sp",
            "jwhatis env",
        ]
        for kind, target in (("live", jvm), ("from a core", jvm.gcore(at_rest=False))):
            for debugger in DEBUGGERS:
                runs = [timed(debugger, target, lines[:1], lines) for _ in range(report.runs)]
                typical = [sorted(it)[len(it) // 2] for it in zip(*runs, strict=True)]
                slowest = typical.index(max(typical))
                work = f"1,000,000 threads, {kind}, {debugger}: the slowest, `{lines[slowest]}`"
                report.alone(work, [run[slowest] for run in runs])


def without_plugin(_command: str, *words: object, env: dict[str, str]) -> Result:
    """Stands in for `jweft gdb` and `jweft lldb`."""
    [program] = env.values()
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def stepping(debugger: Frontend, jvm: Jvm, has_plugin: bool) -> Trial:
    is_gdb = debugger in (GDB, NEWEST_GDB)
    quiet = "handle SIGSEGV nostop noprint" if is_gdb else "process handle SIGSEGV -s0 -n0"
    first = [quiet, "b Java_Checkout_count", "continue", "next"]
    run = "gdb.execute" if is_gdb else "lldb.debugger.HandleCommand"
    loop = debugger.python(f"_ = [{run}('next') for _ in range({STEPS})]")

    def trial() -> float:
        with mock.patch.object(
            frontends, "jweft", frontends.jweft if has_plugin else without_plugin
        ):
            return timed(debugger, jvm, first, [loop])[0] / STEPS

    return trial


def debuggers(report: Report) -> None:
    with start("25") as jvm:
        jvm.ask("step")
        for debugger in DEBUGGERS:
            ours, theirs = report.sample(
                stepping(debugger, jvm, True), Peer(stepping(debugger, jvm, False))
            )
            report.within(f"`next` in C, {debugger}", ours, "without the plugin", theirs)
    commands(report)
