"""The commands feel native in gdb and lldb, and the debugger outlives every mistake."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import (
    GDB,
    LLDB,
    NEWEST_GDB,
    SHELL,
    Jvm,
    assert_matches_truth,
    compile_java,
    jdk,
    jweft,
    named,
    require,
)
from harness.cores import WITHOUT_FILES
from harness.terminal import CONTROL_C, Terminal
from jdk_copies import copy_jdk

EVERYTHING = "vthreads --json --stacks --platform --terminated"
SMALL = ["-Xmx16m", "-XX:+UseSerialGC", "-Xint"]
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@pytest.fixture(params=[GDB, LLDB, pytest.param(NEWEST_GDB, marks=pytest.mark.full)], ids=str)
def debugger(request):
    return request.param


@pytest.fixture(scope="module")
def gutted():
    """A core with nothing in it but the ELF headers."""
    with Jvm("21", "Rounds", *SMALL) as jvm:
        Path(f"/proc/{jvm.pid}/coredump_filter").write_text("0x10")
        yield jvm.kernel_core(at_rest=False)


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """The core of a JDK that is now only under another root; that root; and its `java` there."""
    folder = tmp_path_factory.mktemp("moved")
    home, root = folder / "jdk", folder / "a root"
    with Jvm(copy_jdk(jdk("21"), home), "Locals", *SMALL, *WITHOUT_FILES, args=[0]) as jvm:
        core = jvm.kernel_core()
        home = shutil.move(home, root / home.relative_to("/"))
        for system in ("lib", "lib64", "usr"):
            (root / system).symlink_to(f"/{system}")
        yield core, root, f"{home}/bin/java"
    shutil.rmtree(folder)


def completion(debugger, line):
    if debugger is not LLDB:
        return f"complete {line}"
    ask = (
        f"lldb.debugger.GetCommandInterpreter().HandleCompletion({line!r}, {len(line)}, 0, -1, it)"
    )
    return f"script it = lldb.SBStringList(); _ = {ask}; print(*list(it)[1:], sep='\\n')"


def test_help_and_completion_need_no_target(debugger):
    lines = ["vthreads --gr", "vthreads export --format h", "cstack --sl"]
    listing, own_help, flag_help, *completed = debugger.session(
        None,
        ["vthreads", "help vthreads", "cstack --help", *(completion(debugger, it) for it in lines)],
    )
    assert "there is no target" in listing.stderr
    assert all(word in own_help.stdout for word in ("--group", "why", "export"))
    assert "--slots" in flag_help.stdout and "--pid" not in flag_help.stdout
    last_words = [{line.split()[-1] for line in it.stdout.splitlines() if line} for it in completed]
    assert last_words == [{"--group"}, {"hprof", "html"}, {"--slots"}]


@pytest.mark.parametrize("command", ["vthreads", "cstack", "nmt-stacks", "jobject"])
def test_lldb_hands_every_flag_on(command):
    flags = dict(re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+)( <)?", jweft(command, "-h").stdout))
    words = [f"{flag}=1" if value else flag for flag, value in flags.items() if flag != "--jit"]
    words = [word for word in words if word not in ("--core=1", "--pid=1")]
    echo = "type('Stop', (), {'run': lambda _, name, line, console: console.write(line)})()"
    replace = f"script jweft._lldb_plugin.stops.of = lambda *_, **__: {echo}"
    _, echoed = LLDB.session(None, [replace, " ".join([command, *words])])
    assert len(words) > 5 and echoed.stdout.split() == words


def test_bad_input_costs_one_line_and_the_debugger_lives_on(shapes, debugger):
    causes = {
        "cstack 0x10": "0x10",
        "cstack no_such_name": "cannot evaluate `no_such_name`",
        "cstack --id 987654": "no thread has the Java id 987654",
        "vthreads --jdk /no/such/jdk": "no such directory",
        "vthreads --output /no/such/folder/file": "cannot write",
    }
    *failed, pattern, flag, last = debugger.session(
        shapes("21", "kernel"), [*causes, "vthreads --name '('", "vthreads --jsn", "vthreads"]
    )
    for cause, result in zip(causes.values(), failed, strict=True):
        assert cause in result.stderr and result.stderr.count("\n") == 1, result.stderr
        assert not result.stdout
    assert "--name" in pattern.stderr and flag.stderr
    assert "Traceback" not in pattern.stderr + flag.stderr
    assert "virtual threads" in last.stdout and not last.stderr


def test_a_process_without_a_jvm_is_left_as_it_was(debugger):
    start = ["process launch --stop-at-entry"] if debugger is LLDB else ["starti"]
    signals = "process handle SIGSEGV" if debugger is LLDB else "info signals SIGSEGV"
    *_, listing, handling = debugger.session([require("true")], [*start, "vthreads", signals])
    assert "no HotSpot or OpenJ9 JVM" in listing.stderr
    assert re.search(r"SIGSEGV(\s+(Yes|true)){3}", handling.stdout)


def test_addresses_are_expressions_and_the_selected_thread_is_the_default(shapes, debugger):
    jvm = shapes("25", "live")
    record = named(SHELL.run(jvm, "vthreads --json").records("thread"), "pinned-native")
    below = int(record["vthread"], 16) - 8
    selected = "frame info" if debugger is LLDB else "frame"
    computed, _, _, before, default, _, after = debugger.session(
        jvm,
        [
            f"cstack --json (char *) {below} + 2 * 4",
            debugger.select(record["os_tid"]),
            "up",
            selected,
            "cstack --json",
            "nmt-stacks",
            selected,
        ],
    )
    truth = [named(jvm.truth(), "pinned-native")]
    assert_matches_truth(computed.records("thread"), truth)
    assert_matches_truth(default.records("thread"), truth)
    assert "#1" in before.stdout and after.stdout == before.stdout


def test_continue_passes_sigsegv_and_nothing_is_remembered_across_it(debugger):
    stop = "breakpoint set --name" if debugger is LLDB else "break"
    round_ = ["continue", "vthreads --json --stacks"]
    with Jvm("21", "Rounds", *SMALL) as jvm:
        results = debugger.session(jvm, [f"{stop} JVM_FreeMemory", *round_ * 3])
    threads = [result.records("thread")[0] for result in results[2::2]]
    assert [thread["frames"][0]["method"] for thread in threads] == ["freeMemory"] * 3
    first, *later = (int(thread["name"].removeprefix("round-")) for thread in threads)
    assert later == [first + 1, first + 2]


def test_a_jvm_that_the_debugger_starts_runs_to_its_breakpoint(debugger, tmp_path):
    java, classes = jdk("25").tool("java"), compile_java("Rounds", jdk("25"))
    # The program halts at the end of its input, which a pipe that we hold open never reaches.
    os.mkfifo(requests := tmp_path / "requests")
    words = f"{' '.join(SMALL)} -cp '{classes}' Rounds"
    if debugger is LLDB:
        start = ["b JVM_FreeMemory", f"process launch -i {requests} -o /dev/null -- {words}"]
    else:
        run = f"run {words} < {requests} > /dev/null"
        start = ["set breakpoint pending on", "break JVM_FreeMemory", run]
    with open(requests, "r+b", buffering=0):
        stack = debugger.session([java], [*start, "cstack --json", "kill"])[-2]
    [thread] = stack.records("thread")
    assert (thread["name"], thread["frames"][1]["method"]) == ("round-0", "measure")


def test_a_second_command_at_one_stop_reads_no_stack_again(shapes, debugger):
    results = debugger.session(shapes("21", "kernel"), ["vthreads --group --stats"] * 2)

    def counter(name):
        return [int(re.search(rf"stats: {name}: (\d+)", it.stderr)[1]) for it in results]

    # Counters run on through a stop. The bytes read count misses, which depend on addresses.
    walked, walked_by_both = counter("stack shape lookups")
    assert walked_by_both == walked > 0
    read, read_by_both = counter("block cache lookups")
    assert read_by_both - read < read / 5, "only what the threads wait for is read again"
    assert results[0].stdout == results[1].stdout


def test_what_a_core_lacks_is_named_and_never_read_as_zeros(debugger, gutted):
    result = debugger.run(gutted, "vthreads")
    assert "coredump_filter" in result.stderr and not result.stdout


def test_colour_and_interruption_on_a_terminal(shapes, debugger):
    words, env = debugger.launch(shapes("21", "kernel"))
    if debugger is not LLDB:
        words += ["-iex", "set pagination off"]
    prompt = r"\((gdb|lldb)\) "
    with Terminal(*words, env=env) as terminal:
        terminal.until("was loaded|Current thread")
        terminal.until(prompt)
        terminal.type("vthreads --limit 1\n")
        terminal.until("virtual threads")
        assert COLOUR.search(terminal.until("not shown"))
        terminal.until(prompt)

        # The terminal holds far less than this answer, so the command is still writing.
        terminal.type("vthreads --all --stacks\n")
        terminal.until("virtual threads")
        terminal.type(CONTROL_C)
        terminal.until("Quit|interrupted")
        terminal.until(prompt)
        terminal.type("vthreads --limit 2\n")
        terminal.until("virtual threads")
        terminal.until("not shown")


@pytest.mark.parametrize("gdb", [GDB, NEWEST_GDB], ids=str)
def test_gdb_pages_and_a_pipe_gets_no_colour(shapes, gdb):
    words, env = gdb.launch(shapes("21", "kernel"))
    with Terminal(*words, "-iex", "set height 0", "-ex", "set height 24", env=env) as terminal:
        terminal.until(r"\(gdb\) ")
        terminal.type("vthreads --all\n")
        assert terminal.until("--Type <RET>.*--").count("cstack 0x") in range(5, 24)
        terminal.type("q\n")
        rest = terminal.until(r"\(gdb\) ")
        assert "Quit" in rest and "cstack" not in rest and "Python" not in rest
        terminal.type("pipe vthreads --limit 1 | cat\n")
        terminal.until("virtual threads")
        assert not COLOUR.search(terminal.until("not shown"))


@contextlib.contextmanager
def gdbserver(jvm):
    """The loopback port of a gdbserver that is attached to the JVM."""
    command = [require("gdbserver"), "--once", "--attach", "127.0.0.1:0", str(jvm.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stderr if "Listening" in line).split()[-1]
        finally:
            server.kill()


def test_a_target_behind_gdbserver(debugger):
    with Jvm("21", "Locals", *SMALL, args=[0]) as jvm:
        truth, java = jvm.truth(), [jvm.jdk.tool("java")]
        if debugger is LLDB:
            connect = "gdb-remote"
        else:
            connect, java = "target remote", ["-iex", "set sysroot /", *java]
        with gdbserver(jvm) as port:
            commands = [f"{connect} 127.0.0.1:{port}", EVERYTHING, "detach"]
            listing = debugger.session(java, commands)[1]
    assert_matches_truth(listing.records("thread"), truth)


def test_the_debuggers_own_sysroot_finds_a_jdk_that_has_moved(debugger, moved):
    core, root, java = moved
    if debugger is LLDB:
        setting = f"platform select remote-linux --sysroot '{root}'"
        opening = f"target create '{java}' --core {core.path}"
    else:
        setting, opening = f"set sysroot {root}", f"core-file {core.path}"
    _, lost = debugger.session([java], [opening, EVERYTHING])
    assert "--jdk" in lost.stderr
    *_, found = debugger.session([] if debugger is LLDB else [java], [setting, opening, EVERYTHING])
    assert_matches_truth(found.records("thread"), core.truth())
