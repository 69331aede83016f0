"""Live targets: no stall of jweft holds the JVM, and a stop that ends early gives no answer."""

import contextlib
import ctypes
import errno
import os
import platform
import signal
import socket
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import native_code
from harness import GDB, LLDB, Jvm, assert_matches_truth, jweft, jweft_command, missing, wait_until
from harness.tools import PATIENCE
from procfs import status

EVERYTHING = ["vthreads", "--json", "--stacks", "--platform", "--terminated"]
FRAGILE_CALLS = ["recv", "read", "accept", "epoll_wait", "sigtimedwait", "semop"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
IPC_PRIVATE = IPC_RMID = 0


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([*map(str, command)], **{**PIPES, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def refusing(call, error):
    """A wrapper under which one system call fails."""
    return [native_code.build("refusing.c", "refusing"), call, error]


def tracer_of(jvm):
    text = Path(f"/proc/{jvm.pid}/status").read_text()
    return int(text.partition("TracerPid:")[2].split()[0])


def assert_runs(jvm):
    wait_until(lambda: set(status(jvm.pid, "TracerPid")) == {"0"}, "the JVM is let go")
    assert jvm.ask("gc") == "collected"


@pytest.fixture(scope="module")
def jvm():
    with Jvm("21", "Depths") as jvm:
        yield jvm


@pytest.fixture(scope="module")
def script():
    """Starts a Python that has attached as `jvm`, and gives a function that runs a line in it."""
    # In place of a debugger, `echo` shows where the command finds its package.
    loader = jweft("gdb", env={"JWEFT_GDB": "echo"}).stdout.removeprefix("-iex source ").strip()
    serve = """
import jweft, os, sys, threading
for line in sys.stdin:
    try:
        exec(line)
        print("done", flush=True)
    except jweft.Error as error:
        print(error, flush=True)
"""

    @contextlib.contextmanager
    def start(jvm, options="", wrapper=()):
        env = {"PYTHONPATH": Path(loader).parents[1]}
        command = [*wrapper, sys.executable, "-c", serve]
        with started(*command, env=env, stdin=subprocess.PIPE, stderr=None) as python:

            def run(line):
                print(line, file=python.stdin, flush=True)
                return python.stdout.readline().strip()

            run.process = python
            assert run(f"jvm = jweft.attach({jvm.pid}, {options})") == "done"
            yield run

    return start


READ = "[list(thread.frames()) for thread in jvm.threads(platform=True)]"
FOREVER = f"max_idle={10 * PATIENCE}"


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP], ids=["sigstop", "ctrl-z"])
def test_a_suspended_jweft_lets_the_jvm_go_and_gives_no_answer(jvm, number):
    def caught_in_the_act():
        command = [jweft_command(), *EVERYTHING, "--pid", jvm.pid]
        # The kernel ignores Ctrl-Z in a group that no shell of its session could resume.
        with started(*command, preexec_fn=os.setpgrp, stdout=subprocess.DEVNULL) as tool:
            while tool.poll() is None and not tracer_of(jvm):
                pass
            if tool.returncode is not None:
                return False
            os.killpg(tool.pid, number)
            assert_runs(jvm)
            os.killpg(tool.pid, signal.SIGCONT)
            return tool.communicate(timeout=PATIENCE)[1] if tool.wait(PATIENCE) == 1 else False

    [line] = wait_until(caught_in_the_act, "the signal reaches jweft in mid-read").splitlines()
    assert "jweft was suspended" in line


def test_a_suspended_script_lets_the_jvm_go(jvm, script):
    with script(jvm, FOREVER) as run:
        run.process.send_signal(signal.SIGSTOP)
        assert_runs(jvm)
        run.process.send_signal(signal.SIGCONT)
        assert "jweft was suspended" in run(READ)


@pytest.mark.parametrize("wrapper", [None, "fork"], ids=["process", "thread"])
def test_a_script_that_stalls_lets_the_jvm_go(jvm, script, wrapper):
    with script(jvm, "max_idle=1", refusing(wrapper, errno.EAGAIN) if wrapper else ()) as run:
        assert_runs(jvm)
        assert "nothing was read for 1s" in run(READ)
        assert run(f"jvm = jweft.attach({jvm.pid}); {READ}; jvm.close()") == "done"


@pytest.mark.full
def test_a_script_that_stalls_lets_the_jvm_go_by_default(jvm, script):
    with script(jvm) as run:
        assert_runs(jvm)
        assert "nothing was read for 10s" in run(READ)


def test_a_script_is_closed_from_another_thread(jvm, script):
    with script(jvm, FOREVER) as run:
        assert run("t = threading.Thread(target=jvm.close); t.start(); t.join()") == "done"
        assert_runs(jvm)
        assert "closed" in run(READ)


def test_a_scripts_child_neither_ends_the_stop_nor_prolongs_it(jvm, script):
    with script(jvm, FOREVER) as run:
        assert run("os.wait() if os.fork() else (jvm.close(), os._exit(0))") == "done"
        assert run(READ) == "done"
        # This child lives until the test closes the pipe.
        assert run("os.fork() or (os.read(0, 1), os._exit(0))") == "done"
        run.process.kill()
        assert_runs(jvm)


@pytest.mark.parametrize(
    "number",
    [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.full)],
    ids=["killed", "stopped"],
)
def test_a_tracer_that_is_itself_ended_gives_no_torn_answer(jvm, script, number):
    with script(jvm, FOREVER) as run:
        tracer = tracer_of(jvm)
        assert status(tracer, "PPid") == [str(run.process.pid)]
        os.kill(tracer, number)
        assert_runs(jvm)
        assert "tracer was killed" in run(READ)


def test_runs_that_overlap_wait_their_turn(jvm, script):
    truth = jvm.truth()
    with script(jvm, FOREVER) as run, contextlib.ExitStack() as stack:
        command = [jweft_command(), "vthreads", "--platform", "--pid", jvm.pid]
        tools = [stack.enter_context(started(*command)) for _ in range(4)]
        for tool in tools:
            waiting = Path(f"/proc/{tool.pid}/wchan")
            wait_until(lambda: tool.poll() or "nanosleep" in waiting.read_text(), "it waits")  # noqa: B023
        assert run(f"{READ}; jvm.close()") == "done"
        assert [(tool.communicate()[1], tool.returncode) for tool in tools] == [("", 0)] * 4
    assert_matches_truth(jweft(*EVERYTHING, "--pid", jvm.pid).ok().records("thread"), truth)


def test_threads_of_one_script_wait_their_turn(jvm, script):
    with script(jvm, FOREVER) as run:
        run(f"second = lambda: (jweft.attach({jvm.pid}).close(), done.append(1))")
        run("done = []; t = threading.Thread(target=second); t.start(); t.join(0.3)")
        assert run(f"{READ}; jvm.close(); t.join(); assert done") == "done"


def test_a_paused_terminal_does_not_hold_up_the_reading(jvm, script):
    ours, theirs = os.openpty()
    termios.tcflow(theirs, termios.TCOOFF)
    env = {**os.environ, "TERM": "xterm"}
    command = [jweft_command(), "vthreads", "--platform", "--pid", jvm.pid]
    with script(jvm, FOREVER) as run, started(*command, stderr=theirs, env=env) as tool:

        def naps():
            return int(status(tool.pid, "voluntary_ctxt_switches")[0])

        # While it waits its turn, it has a progress line to draw after the fourth nap.
        waiting = Path(f"/proc/{tool.pid}/wchan")
        wait_until(lambda: "nanosleep" in waiting.read_text(), "it waits")
        first = naps()
        wait_until(lambda: naps() > first + 8, "it goes on waiting")
        run("jvm.close()")
        assert "main" in tool.communicate(timeout=PATIENCE)[0]
    os.close(ours), os.close(theirs)


def test_a_jvm_that_dies_under_a_script_is_named_as_dead(script):
    with Jvm("21", "Depths") as jvm, script(jvm, FOREVER) as run:
        jvm.process.kill()
        # Its parent learns of the death only once the tracer has let go.
        jvm.process.wait(PATIENCE)
        assert run(READ) == "the process died while it was being read"


@pytest.mark.parametrize("debugger", [GDB, LLDB], ids=str)
def test_a_jvm_that_dies_under_a_debugger_is_named_as_dead(debugger, tmp_path):
    with Jvm("21", "Depths") as jvm:
        # gdb does not look at its process between two commands of a script.
        kill = (
            f"import os, time; os.kill({jvm.pid}, 9)\n"
            f"while open('/proc/{jvm.pid}/maps').read(1): time.sleep(0.01)"
        )
        export = f"vthreads export --format hprof -o {tmp_path / 'heap.hprof'}"
        commands = ["cstack --id 1", debugger.python(f"exec({kill!r})"), export]
        result = debugger.session(jvm, commands)[-1]
    # lldb watches on a thread of its own, which may see the death before the command starts.
    is_gone = debugger is LLDB and "there is no target" in result.stderr
    assert is_gone or "the process died while it was being read" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_jvm_that_dies_during_a_heap_dump_leaves_no_file(tmp_path):
    def written(tool):
        return int(Path(f"/proc/{tool.pid}/io").read_text().partition("wchar:")[2].split()[0])

    def killed_in_the_act():
        with Jvm("21", "Crowd", "-Xmx256m", args=["virtual", 10, 128]) as jvm:
            words = ["vthreads", "export", "--format", "hprof", "-o", tmp_path / "heap.hprof"]
            with started(jweft_command(), *words, "--pid", jvm.pid) as tool:
                while tool.poll() is None and written(tool) < 1 << 20:
                    pass
                jvm.process.kill()
                stdout, stderr = tool.communicate(timeout=PATIENCE)
        if tool.returncode == 0:
            (tmp_path / "heap.hprof").unlink()
        return tool.returncode != 0 and (tool.returncode, stdout, stderr)

    ended = wait_until(killed_in_the_act, "the JVM dies in mid-read")
    assert ended == (1, "", "jweft: the process died while it was being read\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", ["process_vm_readv", "ptrace"])
@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_call_that_a_sandbox_refuses_is_named(jvm, call, error):
    with started(*refusing(call, error), jweft_command(), "vthreads", "--pid", jvm.pid) as tool:
        stdout, stderr = tool.communicate(timeout=PATIENCE)
    assert (tool.returncode, stdout) == (1, "")
    assert f"refuses the call {call} ({errno.errorcode[error]}" in stderr
    assert_runs(jvm)


@pytest.mark.parametrize("call", ["fork", "perf_event_open"])
def test_a_call_that_jweft_can_do_without_may_be_refused(call):
    with sleepers("recv") as jvm:
        words = ["cstack", "--id", 1, "--pid", jvm.pid]
        with started(*refusing(call, errno.EPERM), jweft_command(), *words) as tool:
            stdout, stderr = tool.communicate(timeout=PATIENCE)
        assert (tool.returncode, stderr) == (0, "") and "Sleepers.main" in stdout
        assert_runs(jvm)


@contextlib.contextmanager
def sleepers(*calls, flags=()):
    library = native_code.build("sleepers.c", "libsleepers.so", *native_code.LIBRARY, *flags)
    libc = ctypes.CDLL(None)
    semaphore = libc.semget(IPC_PRIVATE, 1, 0o600)
    try:
        with Jvm("21", "Sleepers", args=[library, semaphore, *calls]) as jvm:
            if "vfork" not in calls:
                jvm.truth()
            yield jvm
    finally:
        libc.semctl(semaphore, 0, IPC_RMID)


def thread_state(jvm, name):
    tasks = Path(f"/proc/{jvm.pid}/task").iterdir()
    stats = [(task / "stat").read_text() for task in tasks]
    return "".join(stat.rpartition(") ")[2][0] for stat in stats if f"({name})" in stat)


@pytest.fixture(scope="module")
def breakpoints():
    """Skips where the kernel gives no hardware breakpoints through perf_event_open."""
    probe = native_code.build("breakpoint.c", "breakpoint")
    if platform.machine() != "x86_64" or subprocess.run([probe]).returncode != 0:
        missing("hardware breakpoints", "run the tests as root on x86-64, outside a sandbox")


def test_a_stop_does_not_break_the_calls_that_the_kernel_would_not_restart(breakpoints):
    with sleepers(*FRAGILE_CALLS) as jvm:
        truth = jvm.truth()
        assert_matches_truth(jweft(*EVERYTHING, "--pid", jvm.pid).ok().records("thread"), truth)
        jweft("vthreads", "why", "--pid", jvm.pid).ok()
        stacks = jweft("nmt-stacks", "--json", "--pid", jvm.pid).ok().records("stack")
        assert all(stack["used"] for stack in stacks)
        assert "Java_Sleepers_sleepIn" in native_frames(jvm, "recv")
        jvm.settle()
        assert jvm.ask("returned") == "{}"


def native_frames(jvm, name):
    [thread] = [thread for thread in jvm.truth() if thread["name"] == name]
    words = ["cstack", "--native", "--json", "--id", thread["id"], "--pid", jvm.pid]
    [record] = jweft(*words).ok().records()
    return [frame.get("symbol") for frame in record["frames"]]


def test_native_frames_that_need_a_sleepers_frame_pointer_are_whole(breakpoints):
    with sleepers("recv", "epoll_wait", flags=["-O0"]) as jvm:
        symbols = native_frames(jvm, "recv")
        assert {"call", "Java_Sleepers_sleepIn", "start_thread"} <= set(symbols)
        jvm.settle()
        assert "epoll_wait" not in jvm.ask("returned")


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_a_sleeper_that_wakes_during_the_stop_waits_for_its_end(breakpoints, script, ending):
    with sleepers("recv") as jvm, script(jvm, FOREVER) as run:
        assert thread_state(jvm, "recv") == "S"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.sendto(b"x", str(jvm.directory / "recv"))
        wait_until(lambda: thread_state(jvm, "recv") == "t", "it stops")
        top = "next(it for it in jvm.threads(platform=True) if it.name == 'recv').frames()"
        assert run(f"assert next({top}).method == 'sleepIn'") == "done"
        if ending == "closed":
            run("jvm.close()")
        else:
            os.kill(tracer_of(jvm), signal.SIGKILL)
        wait_until(lambda: jvm.ask("returned") == "{recv=0}", "the call returns its byte")


def test_a_thread_in_uninterruptible_sleep_is_reported_and_runs_on_later(script):
    with sleepers("vfork") as jvm:
        wait_until(lambda: thread_state(jvm, "vfork") == "D", "the thread is stuck")
        with script(jvm) as run:
            assert run("assert 'stuck in the kernel' in jvm.warnings()[0]; jvm.close()") == "done"
            lists = Path(f"/proc/{jvm.pid}/task").glob("*/children")
            [child] = "".join(path.read_text() for path in lists).split()
            os.kill(int(child), signal.SIGKILL)
            wait_until(lambda: jvm.ask("returned") == "{vfork=0}", "the thread goes on")
