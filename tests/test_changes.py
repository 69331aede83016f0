"""Change over time: `vthreads diff` and `why --watch`."""

import gzip
import shlex
import signal
import subprocess
import time

import pytest

from harness import GDB, LLDB, SHELL, Jvm, jweft, jweft_command, wait_until
from harness.frontends import Result
from harness.tools import PATIENCE

VMS = ["21", "25", "openj9"]


def running(changes, method):
    [found] = [it for it in changes if any(frame["method"] == method for frame in it["frames"])]
    return found


def counts(change):
    return change["before"], change["after"], change["unmoved"]


def save(jvm, kind):
    jvm.settle()
    if kind == "core":
        return jvm.gcore().path
    path = jvm.directory / "an earlier dump"
    if kind == "jcmd":
        jvm.jcmd("Thread.dump_to_file", "-format=json", f'"{path}"')
    elif kind == "jstack":
        path.write_text(jvm.jcmd("Thread.print"))
    else:
        SHELL.run(jvm, f"vthreads export --format json -o '{path}'").ok()
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def diff(target, earlier, options="--json", frontend=SHELL):
    return frontend.run(target, f"vthreads diff {shlex.quote(str(earlier))} {options}")


@pytest.mark.parametrize(
    ("vm", "kind", "frontend"),
    [
        ("25", "core", SHELL),
        ("25", "jcmd", GDB),
        ("21", "jcmd", SHELL),
        ("21", "export", LLDB),
        ("openj9", "export", SHELL),
    ],
    ids=str,
)
def test_diff_counts_what_grew_shrank_and_stood_still(vm, kind, frontend):
    with Jvm(vm, "Drift") as jvm:
        earlier = save(jvm, kind)
        jvm.ask("change")
        jvm.settle()
        result = diff(jvm, earlier, frontend=frontend).ok()
        text = diff(jvm, earlier, "").ok().stdout
        narrow = diff(jvm, earlier, "--json --frame atGate").ok().records("change")
    changes = result.records("change")
    assert counts(changes[0]) == (0, 187, 0) and changes[0] == running(changes, "getTask")
    assert counts(changes[1]) == (0, 50, 0) and changes[1] == running(changes, "stranded")
    assert counts(changes[-1]) == (30, 15, 10) and [changes[-1]] == narrow
    assert counts(running(changes, "ready")) == (1, 1, 1)
    # The JDK's JSON has states from 25 on.
    assert changes[1]["state"] == ("WAITING" if vm == "25" else None)
    assert "stacks alone" not in result.stdout
    assert text.index("+187 (0 to 187)") < text.index("-15 (30 to 15)") < text.index("Stood still")


def test_another_process_is_compared_by_its_stacks_alone():
    with Jvm("25", "Drift") as one, Jvm("25", "Drift") as other:
        result = diff(other, save(one, "export")).ok()
    assert counts(running(result.records("change"), "atGate")) == (30, 30, None)
    assert "different processes, so they are compared by their stacks alone" in result.stderr


def test_virtual_threads_are_not_growth_since_a_dump_that_cannot_list_them():
    with Jvm("25", "Drift") as jvm:
        log = save(jvm, "jstack")
        jvm.ask("change")
        jvm.settle()
        result = diff(jvm, log)
        log.write_text(log.read_text() + jvm.jcmd("Thread.print"))
        within = jweft("vthreads", "diff", log, "--dump", log, "--json")
    assert result.status == 3 and "only platform threads are compared" in result.stderr
    assert "atGate" not in result.stdout and "stacks alone" not in result.stderr
    assert counts(result.records("change")[0]) == counts(within.records("change")[0]) == (0, 187, 0)


def test_diff_refuses_a_bad_file_and_never_writes_over_its_input(tmp_path):
    (notes := tmp_path / "notes").write_text("no threads here\n")
    for words, status, cause in [
        ([tmp_path / "absent"], 1, "cannot open"),
        ([notes], 1, "thread dump"),
        ([notes, "-o", notes], 2, "notes"),
    ]:
        result = jweft("vthreads", "diff", *words, "--dump", "/dev/null")
        assert (result.status, cause in result.stderr) == (status, True), result.stderr
    assert notes.read_text() == "no threads here\n"


@pytest.mark.parametrize("vm", VMS)
def test_a_spin_that_keeps_every_carrier_is_a_finding_only_over_time(vm):
    with Jvm(vm, "Drift") as jvm:
        spinners = [int(it) for it in jvm.ask("spin").split()]
        once = SHELL.run(jvm, "why --fail-on hung --json")
        result = SHELL.run(jvm, "why --fail-on hung --watch 1 --json")
        text = SHELL.run(jvm, "why --watch 1s").stdout
    assert (once.status, result.status) == (0, 4)
    [finding] = result.records("finding")
    assert (finding["kind"], finding["threads"], len(finding["stuck"])) == ("spin", spinners, 7)
    top = result.records("processor")[0]
    assert (sorted(top["threads"]), top["method"]) == (spinners, "Drift.spin")
    assert counts(running(result.records("change"), "atGate")) == (30, 30, 30)
    assert result.records()[-1]["type"] == "verdict"
    assert text.startswith("Spin (suspected): ") and "virtual threads in Drift.spin" in text


@pytest.mark.parametrize("vm", VMS)
def test_a_full_pool_that_moves_is_no_finding(vm):
    with Jvm(vm, "Drift") as jvm:
        jvm.ask("relay")
        result = SHELL.run(jvm, "why --fail-on hung --watch 1.5 --json").ok()
        # A look may catch a carrier between two threads, and the pool is not full then.
        wait_until(
            lambda: "The carriers change hands" in SHELL.run(jvm, "why --watch 1").stdout,
            "a watch ends on a full pool, and says that its threads take turns",
        )
    assert result.records("verdict")[0]["findings"] == 0
    [relay] = [it for it in result.records("processor") if it["method"] == "Drift.relay"]
    assert relay["virtual"] and len(relay["threads"]) > 2


def test_the_processors_time_is_what_the_kernel_counts():
    def ticks():
        with open(f"/proc/{jvm.pid}/stat") as stat:
            return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

    with Jvm("25", "Drift") as jvm:
        burner, before = int(jvm.ask("burn")), ticks()
        result = SHELL.run(jvm, "why --watch 2 --json").ok()
        around = (ticks() - before) / 100
    top, [watch] = result.records("processor")[0], result.records("watch")
    assert (top["threads"], top["name"], top["method"]) == ([burner], "burner", "Drift.spin")
    assert 0 < top["seconds"] <= watch["processor_seconds"] <= around + 0.1 and watch["complete"]


def test_the_time_of_threads_that_end_between_samples_is_counted():
    with Jvm("25", "Drift") as jvm:
        jvm.ask("churn")
        result = SHELL.run(jvm, "why --watch 1 --json")
        text = SHELL.run(jvm, "why --watch 1").stdout
    charged = sum(it["seconds"] for it in result.records("processor"))
    assert result.records("watch")[0]["processor_seconds"] > 2 * charged
    assert "OS threads that ended between two samples" in text


@pytest.mark.parametrize(("jdk", "flags"), [("21", ""), ("25", "--no-block"), ("27", "")])
def test_a_timed_wait_says_how_long_it_has_lasted(jdk, flags):
    with Jvm(jdk, "Drift") as jvm:
        start = time.monotonic()
        sleeper = int(jvm.ask("doze"))
        changes = SHELL.run(jvm, f"why --watch 1 --json {flags}").ok().records("change")
        around = time.monotonic() - start
    [(thread, waited)] = [
        (it["sample_id"], it["waited_seconds"]) for it in changes if it["waited_seconds"]
    ]
    assert thread == sleeper and 1 <= waited <= around


def switches(jvm, tid):
    """How often a thread that never blocks has been stopped."""
    with open(f"/proc/{jvm.pid}/task/{tid}/status") as status:
        return int(status.read().partition("\nvoluntary_ctxt_switches:")[2].split()[0])


@pytest.mark.parametrize("victim", ["jvm", "jweft"])
def test_a_watch_that_is_cut_short(victim):
    with Jvm("25", "Drift") as jvm:
        burner = jvm.ask("burn")
        tid = SHELL.run(jvm, f"cstack --id {burner} --json").records("thread")[0]["os_tid"]
        command = [jweft_command(), "why", "--watch", "100", "--json", "--pid", str(jvm.pid)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        before = switches(jvm, tid)
        with subprocess.Popen(command, **pipes) as watcher:
            try:
                # The second stop is the first sample's, so the first look is over.
                wait_until(lambda: switches(jvm, tid) >= before + 2, "a sample")
                jvm.process.kill() if victim == "jvm" else watcher.send_signal(signal.SIGINT)
                printed = watcher.communicate(timeout=PATIENCE)
            finally:
                watcher.kill()
        result = Result(watcher.returncode, *printed)
        if victim == "jweft":
            assert (result.status, result.stdout) == (-signal.SIGINT, "")
            assert jvm.ask("relay") == "12"
    if victim == "jvm":
        assert result.status == 3 and "the verdict is that of the first look" in result.stderr
        assert result.records("verdict") and not result.records("watch")[0]["complete"]


@pytest.mark.parametrize("words", ["--watch 2 --dump /dev/null", "--watch 0", "--watch nan"])
def test_a_watch_needs_a_live_jvm_and_a_time(words):
    result = jweft("why", *words.split())
    assert result.status == 2 and "--watch" in result.stderr
