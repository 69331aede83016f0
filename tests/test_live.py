"""Live targets: attaching leaves them unharmed, and finds them wherever they run."""

import contextlib
import ctypes
import itertools
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import native_code
from harness import (
    SHELL,
    Jdk,
    Jvm,
    assert_matches_truth,
    jdk,
    jweft,
    jweft_command,
    missing,
    require,
    wait_until,
)
from harness.jvm import _allow_inspection
from harness.tools import PATIENCE
from jdk_copies import copy_jdk
from procfs import status, suspend

EVERYTHING = ["vthreads", "--json", "--stacks", "--platform", "--terminated"]
PR_CAPBSET_DROP = 24
CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE = 21, 40
PTRACE_SEIZE = 0x4206


def assert_refused(result, *phrases):
    assert (result.status, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert all(phrase in line for phrase in phrases), line


def assert_tells_the_truth(jvm, **options):
    truth = jvm.truth()
    result = jweft(*EVERYTHING, "--pid", jvm.pid, **options).ok()
    assert_matches_truth(result.records("thread"), truth)


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def sleeper():
    """A process that is no JVM, and lets anyone of its user attach."""
    script = (
        "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with started(require("python3"), "-uc", script, **pipes) as process:
        process.stdout.readline()
        yield process


@pytest.fixture
def attached():
    library = native_code.build("attached.c", "libattached.so", *native_code.LIBRARY)
    with Jvm("21", "Attached", "-XX:+UseSerialGC", args=[library]) as jvm:
        yield jvm


def assert_runs_on(jvm):
    wait_until(lambda: set(status(jvm.pid, "TracerPid")) == {"0"}, "the tracer has let go")
    before = int(jvm.ask("rounds"))
    wait_until(lambda: int(jvm.ask("rounds")) > before + 1, "the JVM makes progress")


def test_a_process_without_a_jvm_is_named_as_such_and_runs_on(sleeper):
    assert_refused(jweft("nmt-stacks", "--pid", sleeper.pid), "no HotSpot or OpenJ9 JVM")
    sleeper.communicate(b"\n", timeout=PATIENCE)
    assert sleeper.returncode == 0


def test_a_process_that_has_exited_is_named_as_such(sleeper):
    sleeper.kill()
    # Not yet reaped, so no other process can have taken its id.
    wait_until(lambda: status(sleeper.pid, "State") == ["Z"], "it dies")
    assert_refused(jweft("vthreads", "--pid", sleeper.pid), "it has exited")


def test_an_id_that_no_process_can_have_is_refused():
    assert_refused(jweft("vthreads", "--pid", 2**22 + 1), "no such process", "jps")


def test_a_process_under_another_tracer_names_that_tracer(sleeper):
    assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, sleeper.pid, None, None) == 0
    result = jweft("vthreads", "--pid", sleeper.pid)
    assert_refused(result, f"process {os.getpid()} is already tracing it")


def test_another_users_process_names_its_owner():
    if os.geteuid() != 0:
        missing("second user to run jweft as", "run the tests as root")
    # Root keeps its files, but without capabilities it may trace only its own processes.
    with started(require("sleep"), "1000", user=65534) as process:
        command = [require("setpriv"), "--bounding-set=-all", jweft_command(), "vthreads"]
        done = subprocess.run([*command, "--pid", str(process.pid)], capture_output=True, text=True)
    assert done.returncode == 1
    assert "it belongs to user 65534" in done.stderr


def test_a_process_of_another_group_names_that_group():
    if os.geteuid() != 0:
        missing("second group to run jweft in", "run the tests as root")
    bare = [require("setpriv"), "--bounding-set=-all"]
    with started(*bare, require("sleep"), "1000", group=65534) as process:
        command = [*bare, jweft_command(), "vthreads", "--pid", str(process.pid)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "it runs with group id 65534, and jweft with 0" in done.stderr


def test_a_wrapper_script_names_the_jvm_that_it_started():
    # The script's own child is a second shell.
    script = (
        'import subprocess, sys; subprocess.run(["sh", "-c", \'"$@"; exit\', "sh", *sys.argv[1:]])'
    )
    with Jvm("21", "Depths", wrapper=[require("python3"), "-c", script]) as jvm:
        java = jvm.pid
        for _ in ("python3", "sh"):
            java = int(Path(f"/proc/{java}/task/{java}/children").read_text())
        assert_refused(jweft("vthreads", "--pid", jvm.pid), f"started one: process {java}.")


def test_a_launcher_that_has_yet_to_load_the_jvm_is_named_as_starting(tmp_path):
    os.mkfifo(tmp_path / "arguments")
    java = [jdk("21").tool("java"), f"@{tmp_path / 'arguments'}"]
    # The launcher has come as far as its arguments when it opens the pipe.
    with started(*java, preexec_fn=_allow_inspection) as process, open(tmp_path / "arguments", "w"):
        assert_refused(jweft("vthreads", "--pid", process.pid), "has not finished starting")


@pytest.mark.parametrize("version", ["21", pytest.param("8", marks=pytest.mark.full)])
def test_no_instant_of_a_jvms_start_is_taken_for_damage(version):
    java = [jdk(version).tool("java"), "-Xmx32m", "-XX:+UseSerialGC", "-version"]
    with started(*java, preexec_fn=_allow_inspection, stderr=subprocess.DEVNULL) as process:
        for step in itertools.count(1):
            process.send_signal(signal.SIGSTOP)
            result = jweft("vthreads", "--platform", "--pid", process.pid)
            if "Reference Handler" in result.stdout or process.poll() is not None:
                break
            # Until the loader has mapped the launcher's library, nothing tells that it is Java.
            assert re.search("not finished starting|once the JVM has started", result.stderr)
            process.send_signal(signal.SIGCONT)
            time.sleep(step / 2000)


@pytest.mark.parametrize("times", [20, pytest.param(1000, marks=pytest.mark.full)])
def test_attaches_leave_a_busy_jvm_and_its_signals_unharmed(attached, times):
    for _ in range(times):
        result = jweft("cstack", "--id", 1, "--pid", attached.pid)
        # A thread that is caught starting or ending may make the answer partial.
        assert result.status in (0, 3), result.stderr
        assert "Attached.main" in result.stdout
    assert_runs_on(attached)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_the_jvm_runs_on_if_jweft_is_stopped_in_the_middle(attached, number):
    main = Path(f"/proc/{attached.pid}/status")

    def caught_in_the_act():
        command = [jweft_command(), *EVERYTHING, "--pid", str(attached.pid)]
        with started(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as tool:
            while tool.poll() is None and "TracerPid:\t0\n" in main.read_text():
                pass
            tool.send_signal(number)
            return tool.wait(PATIENCE) == -number

    for _ in range(10):
        wait_until(caught_in_the_act, "the signal reaches jweft while it is attached")
        assert_runs_on(attached)


def test_a_reader_that_does_not_read_never_holds_the_jvm():
    with Jvm("21", "Depths") as jvm:
        command = [jweft_command(), *EVERYTHING, "--pid", str(jvm.pid)]
        with started(*command, stdout=subprocess.PIPE, bufsize=0) as tool:
            # Ten thousand frames are more than a pipe holds.
            tool.stdout.read(1)
            assert jvm.ask("gc") == "collected"
            assert tool.poll() is None


def test_a_suspended_jvm_is_read_through_any_thread_and_stays_suspended():
    with Jvm("21", "Depths") as jvm:
        truth = jvm.truth()
        suspend(jvm)
        result = jweft(*EVERYTHING, "--pid", status(jvm.pid, "Pid")[1]).ok()
        assert_matches_truth(result.records("thread"), truth)
        wait_until(lambda: set(status(jvm.pid, "State")) == {"T"}, "it is suspended again")
        jvm.process.send_signal(signal.SIGCONT)
        assert jvm.ask("gc") == "collected"


@pytest.fixture
def contained(tmp_path):
    """Woven.java in namespaces of its own, from a JDK at a path that is empty outside them."""
    unshare = [require("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    unshare += [] if os.geteuid() == 0 else ["--map-root-user"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        missing("right to make namespaces", "run the tests as root")
    # The shell stays, since the first process of a namespace takes no signal by default.
    script = 'mount --bind "$0" "$1" && shift && "$@"; exit'
    wrapper = [*unshare, "sh", "-c", script, jdk("21").home, tmp_path]
    inside = Jdk(tmp_path, 21, openj9=False)
    with Jvm(inside, "Woven", args=[native_code.woven_library()], wrapper=wrapper) as jvm:
        for _ in ("unshare", "sh"):
            jvm.pid = int(Path(f"/proc/{jvm.pid}/task/{jvm.pid}/children").read_text())
        yield jvm


def assert_finds_os_threads(truth, *where):
    """The JVM's numbers for its threads must lead to their registers."""
    [rest] = [thread for thread in truth if thread["name"] == "rest"]
    [record] = jweft("cstack", "--native", "--json", "--id", rest["id"], *where).ok().records()
    assert "Java_Woven_inner" in [frame.get("symbol") for frame in record["frames"]]
    stacks = jweft("nmt-stacks", "--json", *where).ok().records("stack")
    assert all(stack["used"] for stack in stacks)
    return stacks


def test_a_jvm_in_other_mount_and_pid_namespaces(contained):
    assert not list(contained.jdk.home.iterdir())
    assert_tells_the_truth(contained)
    stacks = assert_finds_os_threads(contained.truth(), "--pid", contained.pid)
    assert len(stacks) == len(status(contained.pid, "Pid"))


def test_a_core_that_numbers_a_containers_threads_from_outside(contained):
    core = contained.gcore()
    where = ["--core", core.path, "--jdk", jdk("21").home]
    assert_matches_truth(jweft(*EVERYTHING, *where).ok().records("thread"), core.truth())
    stacks = assert_finds_os_threads(core.truth(), *where)
    assert sorted(stack["os_tid"] for stack in stacks) == sorted(
        map(int, status(contained.pid, "Pid"))
    )


def without_privileges():
    """Root could open a deleted file through /proc/PID/map_files. The JVM's owner can't."""
    for capability in (CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE):
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)


def test_a_jdk_that_is_upgraded_and_then_deleted_under_the_jvm(tmp_path):
    home = tmp_path / "jdk"
    with Jvm(copy_jdk(jdk("21"), home), "Woven", args=[native_code.woven_library()]) as jvm:
        jvm.truth()
        shutil.rmtree(home / "lib/server")
        shutil.copytree(jdk("25").home / "lib/server", home / "lib/server")
        assert_tells_the_truth(jvm, preexec_fn=without_privileges)
        shutil.rmtree(home)
        assert_tells_the_truth(jvm, preexec_fn=without_privileges)
        assert_finds_os_threads(jvm.truth(), "--pid", jvm.pid)


def test_a_jvm_embedded_in_another_program():
    wrapper = [native_code.build("embed.c", "embed"), jdk("21").home / "lib/server/libjvm.so"]
    with Jvm("21", "Depths", wrapper=wrapper) as jvm:
        assert_tells_the_truth(jvm)
        [main] = SHELL.run(jvm, "cstack --native --json --id 1").ok().records()
        assert [frame["symbol"] for frame in main["frames"] if frame.get("module") == "embed"] == [
            "main",
            "_start",
        ]
        stacks = SHELL.run(jvm, "nmt-stacks --json").ok().records("stack")
        [first] = [stack for stack in stacks if stack["os_tid"] == jvm.pid]
        assert first["name"] == "main"
        assert 0 < first["used"] <= first["resident"] < first["reserved"] / 2


@pytest.mark.parametrize("tracks", ["true", "false"])
def test_a_long_pause_is_announced(tracks):
    flags = ["-Xmx400m", f"-Djdk.trackAllThreads={tracks}"]
    with Jvm("25", "Crowd", *flags, args=["virtual", 10, 280]) as jvm:
        plain, scan = SHELL.session(jvm, ["vthreads --json", "vthreads --scan --json"])
    notice = "this reads the whole heap"
    assert len(plain.ok().records("thread")) == len(scan.ok().records("thread")) == 10
    assert (notice in plain.stderr, notice in scan.stderr) == (tracks == "false", True)
