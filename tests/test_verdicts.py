"""`vthreads why` gives no finding for a healthy program, and no all-clear for a hung one."""

import os
import signal
import subprocess

import pytest

import jdwp
from harness import GDB, LLDB, SHELL, Jvm, jdks, named, wait_until
from harness.frontends import jweft
from harness.jvm import SOURCES, _allow_inspection, compile_java

KINDS = ("virtual", "platform")


def sweep(*values):
    return pytest.param(*values, marks=pytest.mark.full)


HOTSPOTS = ["21", "25", sweep("26"), sweep("27")]
JDKS = [*HOTSPOTS, "openj9"]


def both(*names):
    """For each kind of thread, the sorted names of a case's threads."""
    return [sorted(f"{name}-{kind}" for name in names) for kind in KINDS]


def names(truth, ids):
    known = {thread["id"]: thread["name"] for thread in truth}
    return sorted(known[id] for id in ids)


def told(result, record, truth):
    return sorted((it["kind"], names(truth, it["threads"])) for it in result.records(record))


@pytest.mark.parametrize("jdk", JDKS)
def test_a_wait_that_another_thread_may_end_is_no_finding(jdk):
    with Jvm(jdk, "Verdicts", args=["handOffs"]) as jvm:
        truth = jvm.truth()
        result = SHELL.run(jvm, "vthreads why --json").ok()
        assert result.records("finding") == []
        assert told(result, "observation", truth) == sorted(
            [("open-cycle", who) for who in both("takes-twice") + both("getter", "runner")]
            + [("possibly-abandoned", who) for who in both("heir")]
        )
        assert [jvm.ask(f"finish-{kind}") for kind in KINDS] == ["finished"] * 2


LONG_CYCLES = both("century-a", "century-b") + both("hour-a", "hour-b") + both("upgrades")
COMPILED = "-Dwarmup=1000 -Xbatch -XX:-TieredCompilation -XX:CompileThreshold=500"


def assert_long_cycles_are_findings(result, truth):
    assert told(result, "finding", truth) == sorted(("deadlock", who) for who in LONG_CYCLES)
    assert not any(finding["proven"] for finding in result.records("finding"))


@pytest.mark.parametrize(
    ("jdk", "flags"),
    [("21", COMPILED), ("25", ""), ("openj9", "")]
    + [sweep("21", ""), sweep("25", COMPILED), sweep("26", ""), sweep("27", "")],
)
def test_a_cycle_is_a_finding_if_every_time_limit_in_it_is_long(jdk, flags):
    with Jvm(jdk, "Verdicts", *flags.split(), args=["timedCycles"]) as jvm:
        truth = jvm.truth()
        brief = sorted(("timed-cycle", who) for who in both("brief-a", "brief-b"))

        def look():
            # A brief cycle is open for an instant whenever its time limit passes.
            result = SHELL.run(jvm, "vthreads why --json").ok()
            assert_long_cycles_are_findings(result, truth)
            return told(result, "observation", truth) == brief

        wait_until(look, "the brief cycles are observed")
        text = SHELL.run(jvm, "vthreads why --name century-a-virtual").ok().stdout
        assert "with a time limit of at least 100 years" in text
        core = jvm.kernel_core()
        assert_long_cycles_are_findings(SHELL.run(core, "vthreads why --json").ok(), truth)


@pytest.mark.parametrize("frontend", [GDB, LLDB], ids=str)
def test_a_debugger_reads_the_time_limits_and_is_not_taken_for_a_stop(frontend):
    with Jvm("25", "Verdicts", args=["timedCycles"]) as jvm:
        truth = jvm.truth()
        assert_long_cycles_are_findings(frontend.run(jvm, "vthreads why --json").ok(), truth)


@pytest.mark.parametrize("jdk", JDKS)
def test_a_read_lock_left_by_any_ended_reader_is_a_finding(jdk):
    with Jvm(jdk, "Verdicts", args=["leakedReads"]) as jvm:
        truth = jvm.truth()
        expected = {}
        for kind in KINDS:
            for reader in ("first", "middle", "last"):
                # The lock remembers only its first and its last reader.
                leaker = (
                    None if reader == "middle" else named(truth, f"leaks-{reader}-{kind}")["id"]
                )
                expected[f"writer-{reader}-{kind}"] = ("abandoned-lock", True, [leaker])
        text = SHELL.run(jvm, "vthreads why --name writer-middle-virtual").ok().stdout
        assert text.startswith("Abandoned lock (proven): a reader ended without releasing lock 0x")
        assert "held for reading by #?" in SHELL.run(jvm, "vthreads locks").ok().stdout
        for target in (lambda: jvm, jvm.kernel_core):
            findings = SHELL.run(target(), "vthreads why --json").ok().records("finding")
            found = {
                " ".join(names(truth, it["stuck"])): (it["kind"], it["proven"], it["threads"])
                for it in findings
            }
            assert found == expected


@pytest.mark.parametrize("jdk", ["25", "openj9"])
def test_a_jvm_that_a_signal_has_stopped_is_a_finding_until_it_is_continued(jdk):
    with Jvm(jdk, "Debugged", args=["virtual"]) as jvm:
        worker = named(jvm.truth(), "worker")["id"]
        os.kill(jvm.pid, signal.SIGSTOP)
        wait_until(lambda: jvm.all_threads_are("T"), "the JVM stops")
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert (finding["kind"], finding["threads"]) == ("stopped", [])
        assert worker in finding["stuck"]
        result = SHELL.run(jvm, "vthreads why --name nobody").ok()
        assert result.stdout.startswith("Stopped (proven): a signal such as SIGSTOP")
        os.kill(jvm.pid, signal.SIGCONT)
        jvm.settle()
        assert SHELL.run(jvm, "vthreads why --json").ok().records("finding") == []


@pytest.mark.parametrize("jdk", ["8", "11", "17", *JDKS, sweep("28")])
def test_a_jvm_that_a_java_debugger_has_suspended_is_a_finding_until_it_is_resumed(jdk):
    with Jvm(jdk, "Debugged", jdwp.agent(), args=["platform"]) as jvm, jdwp.Debugger(jvm) as ide:
        truth = jvm.truth()
        assert SHELL.run(jvm, "vthreads why --json").ok().records("finding") == []
        ide.call(jdwp.SUSPEND)
        [finding] = SHELL.run(jvm, "vthreads why --json").ok().records("finding")
        assert finding["kind"] == "suspended"
        suspended = {link["name"] for link in finding["chain"]}
        assert suspended >= {named(truth, it)["name"] for it in ("main", "worker", "bystander")}
        assert not [name for name in suspended if name.startswith("JDWP")]
        ide.call(jdwp.RESUME)
        assert SHELL.run(jvm, "vthreads why --json").ok().records("finding") == []


def breakpoint_line():
    lines = (SOURCES / "Debugged.java").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith("// The breakpoint."))


@pytest.mark.parametrize(
    ("jdk", "kind"),
    [("8", "platform"), ("21", "virtual"), ("25", "virtual"), ("25", "platform")]
    + [sweep("17", "platform")]
    + [sweep("26", "virtual"), sweep("27", "virtual")],
)
def test_a_thread_at_a_java_breakpoint_is_a_finding_and_has_its_frames_and_locals(jdk, kind):
    with Jvm(jdk, "Debugged", jdwp.agent(), args=[kind]) as jvm, jdwp.Debugger(jvm) as ide:
        # The first is in the path that led to the second, and is set once the thread has passed it.
        ide.break_at("Debugged", "work", breakpoint_line() - 4, jdwp.EVENT_THREAD)
        ide.break_at("Debugged", "work", breakpoint_line(), jdwp.EVENT_THREAD)
        jvm.ask("go")
        ide.await_event()
        truth = jvm.truth()
        worker = named(truth, "worker")
        for target in (lambda: jvm, jvm.kernel_core):
            why, check, stack = SHELL.session(
                target(),
                [
                    "vthreads why --json",
                    "vthreads check --json",
                    f"cstack --json --slots --id {worker['id']}",
                ],
            )
            assert told(why.ok(), "finding", truth) == [("suspended", ["worker"])]
            assert names(truth, why.records("finding")[0]["stuck"]) == ["bystander"]
            assert check.ok().records("problem") == []
            [thread] = stack.ok().records("thread")
            frames = [frame for frame in thread["frames"] if frame.get("method")]
            assert [(it["method"], it["line"]) for it in frames] == [
                (it["method"], it["line"]) for it in worker["frames"]
            ]
            assert frames[0]["line"] == breakpoint_line()
            values = {slot["name"]: slot["value"] for slot in frames[0]["slots"]}
            assert (values["count"], values["total"]) == (7, 7000)
            assert (values["label"]["text"], values["text"]["text"]) == ("order", "orders")


@pytest.mark.parametrize("name", ["8", *HOTSPOTS])
def test_a_jvm_that_waits_for_a_java_debugger_to_attach_is_a_finding(name):
    jdk = jdks.jdk(name)
    command = [jdk.tool("java"), "-Xmx64m", jdwp.agent(suspend="y")]
    command += ["-cp", compile_java("Debugged", jdk), "Debugged", "platform"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=_allow_inspection) as process:
        try:
            assert process.stdout.readline().startswith(b"Listening for transport")

            def findings():
                return jweft("vthreads", "why", "--json", "--pid", process.pid).records("finding")

            [finding] = wait_until(findings, "the agent begins to wait")
        finally:
            process.kill()
    assert (finding["kind"], finding["chain"][0]["name"]) == ("suspended", "main")
