"""lldb leaves the JVM as it was found, and jweft's answers follow what the user does to it."""

import re
import signal

import pytest

from harness import LLDB, Jvm, wait_until
from test_debuggers import SMALL, gdbserver

# Prints the name of the one virtual thread, or why there is none.
ASK = "exec('try: print(next(jweft.current().threads()).name)\\nexcept jweft.Error as e: print(e)')"


def tracer_of(jvm):
    with open(f"/proc/{jvm.pid}/status") as status:
        return int(re.search(r"TracerPid:\s*(\d+)", status.read())[1])


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_quitting_leaves_a_remote_jvm_running(running):
    resume = ["script lldb.debugger.SetAsync(True); lldb.process.Continue()"] if running else []
    # gdbserver 13 can interrupt only a process that leads its group.
    with Jvm("21", "Locals", *SMALL, args=[0], wrapper=["setsid"]) as jvm, gdbserver(jvm) as port:
        LLDB.session([jvm.jdk.tool("java")], [f"gdb-remote 127.0.0.1:{port}", *resume])
        wait_until(lambda: jvm.process.poll() is not None or not tracer_of(jvm), "the server goes")
        assert jvm.truth()


def test_signals_pass_behind_gdbserver_unless_the_user_has_set_them():
    with Jvm("21", "Rounds", *SMALL) as jvm, gdbserver(jvm) as port:
        commands = [f"gdb-remote 127.0.0.1:{port}", "process handle -p false SIGPIPE"]
        commands += [f"script import os; os.kill({jvm.pid}, {signal.SIGINT})", "continue"]
        commands += ["process handle SIGSEGV SIGPIPE", "detach"]
        table = LLDB.session([jvm.jdk.tool("java")], commands)[-2].stdout
    assert re.search(r"SIGSEGV +true +false +false", table), table
    assert re.search(r"SIGPIPE +false +true +true", table), table


def test_answers_follow_writes_to_memory_and_registers_and_a_detach():
    with Jvm("21", "Rounds", *SMALL) as jvm:
        find = "script import jweft; held = jweft.current(); at = next(held.threads()).address"
        # The thread's name begins with "round-", and the write changes every such text in the heap.
        rename = (
            "script p, e, r = lldb.process, lldb.SBError(), lldb.SBMemoryRegionInfo(); "
            "_ = p.GetMemoryRegionInfo(at, r); base = r.GetRegionBase(); import re; "
            "heap = p.ReadMemory(base, r.GetRegionEnd() - base, e); "
            "_ = [lldb.debugger.HandleCommand(f'memory write {base + it.start()} 0x73') "
            "for it in re.finditer(rb'round-\\d', heap)]"
        )
        commands = ["breakpoint set --name JVM_FreeMemory", "continue", "breakpoint delete -f"]
        commands += [find, "vthreads", "script print(len(list(held.threads())))", rename]
        commands += ["vthreads", "script held.warnings()", "cstack --native"]
        commands += [
            "register write pc `$pc + 1`",
            "cstack --native",
            "register write pc `$pc - 1`",
        ]
        commands += [f"script {ASK}; _ = lldb.process.Detach(); {ASK}"]
        results = LLDB.session(jvm, commands)
    first, held, _, renamed, outdated, before, _, after, _, detached = results[4:]
    assert "round-" in first.stdout and held.stdout == "1\n"
    assert "sound-" in renamed.stdout and "round-" not in renamed.stdout
    assert "has run or changed" in outdated.stdout + outdated.stderr
    tops = [re.search(r"JVM_FreeMemory\S*", it.stdout)[0] for it in (before, after)]
    assert tops[0] != tops[1]
    assert re.search(r"(?s)sound-\d+\n.*there is no target", detached.stdout), detached
