"""All that gdb does for C works with the plugin as without it. Each script runs both ways."""

import json
import re
import subprocess
import threading

import pytest

from harness import GDB, NEWEST_GDB, SHELL, Jvm, jweft, jweft_command, named, require
from harness.tools import PATIENCE
from native_code import LIBRARY, build

MARK = "--- next ---\n"
# Stops at the first instruction of GetIntField, which HotSpot generates.
INTO_ACCESSOR = ["tbreak read_count", "continue", "tbreak *(*env)->GetIntField", "continue"]
both_gdbs = pytest.mark.parametrize("gdb", [GDB, NEWEST_GDB], ids=str)
newest_if_full = pytest.mark.parametrize(
    "gdb", [GDB, pytest.param(NEWEST_GDB, marks=pytest.mark.full)], ids=str
)


def start(jdk, *c_flags, vm_flags=()):
    library = build("accessors.c", "libaccessors.so", *LIBRARY, "-g", *c_flags)
    return Jvm(jdk, "Accessors", "-XX:+UseSerialGC", *vm_flags, args=[library])


@pytest.fixture(scope="module")
def jvm():
    with start("21", "-O0", vm_flags=["-Djdk.virtualThreadScheduler.parallelism=1"]) as jvm:
        yield jvm


def session(gdb, jvm, commands, plugin=True):
    """What each command prints, on either stream."""
    words = [jweft_command(), "gdb"] if plugin else [require(gdb.binary)]
    words += ["-nx", "-batch", "-p", str(jvm.pid), "-ex", "set print thread-events off"]
    for command in commands:
        words += ["-ex", f"echo {MARK[:-1]}\\n", "-ex", command]
    done = subprocess.run(
        [*words, "-ex", f"echo {MARK[:-1]}\\n"],
        env={"JWEFT_GDB": require(gdb.binary)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    printed = done.stdout.split(MARK)[1:-1]
    assert len(printed) == len(commands), done.stdout
    return printed


def both_ways(gdb, jvm, commands):
    """What the commands print with the plugin and without it, less addresses and JNI's values."""
    quiet = ["handle SIGSEGV nostop noprint", "disable pretty-printer .* jweft"]
    return (
        [re.sub("0x[0-9a-f]+", "0x", it) for it in session(gdb, jvm, quiet + commands, plugin)[2:]]
        for plugin in (True, False)
    )


@both_gdbs
def test_stepping_through_jni_code_and_its_backtraces_are_gdbs_own(gdb, jvm):
    commands = ["tbreak read_count", "continue", "next", "step", "step", "bt 3", "bt full 3"]
    commands += ["finish", "next", "info locals", "print twice(4)", "up", "down", "finish"]
    commands += ["tbreak twice", "print twice(5)", "bt 3", "continue"]
    commands += ["tbreak JavaCalls::call_helper", "continue", "bt 4", "bt full 4", "where 2"]
    commands += ["set filename-display basename", "info stack 4"]
    commands += ["thread 1", "bt", "bt full", "bt -2"]
    ours, plain = both_ways(gdb, jvm, commands)
    assert "sum = 123" in ours[commands.index("info locals")]
    # These two are not yet assigned there, and hold whatever was on the stack.
    early = commands.index("bt full 3")
    for said in (ours, plain):
        said[early] = re.sub(r"\b(sum|total) = -?\d+", r"\1", said[early])
    # Under a filter, gdb ends every frame with a list of arguments.
    assert [it.replace("from gdb> ()", "from gdb>") for it in ours] == plain


@newest_if_full
def test_bt_in_a_fast_accessor_has_its_c_callers_and_then_java(gdb, jvm):
    commands = [*INTO_ACCESSOR, "bt", "cstack --native", "stepi 3", "bt", "up", "info args"]
    *_, entered, woven, _, inside, _, arguments = session(gdb, jvm, commands)
    order = r"(?s)GetIntField.*read_count.*Java_Accessors_read.*Accessors\.read.*Accessors\.run"
    for backtrace in (entered, inside, woven):
        assert re.search(order, backtrace), backtrace
    assert re.search(r"#1 .* read_count .*\n#2 .* Java_Accessors_read ", inside)
    assert "optimized out" not in arguments


@newest_if_full
def test_variables_in_registers_survive_a_fast_accessor(gdb):
    commands = [*INTO_ACCESSOR, "up", "info locals", "info args", "down", "finish", "next", "next"]
    with start("25", vm_flags=["-Djdk.virtualThreadScheduler.parallelism=1"]) as jvm:
        ours, plain = both_ways(gdb, jvm, commands)
    assert "env = 0x" in ours[commands.index("info args")]
    assert [re.sub(r"    <jni_fast_GetIntField>\n", "", it) for it in ours] == plain


@newest_if_full
def test_mi_frames_are_gdbs_own_and_go_on_through_java(gdb, jvm):
    requests = ["-enable-frame-filters", "-stack-list-frames 0 1", "-stack-list-arguments 1 0 1"]
    requests += ["-stack-list-variables --all-values", "-stack-list-frames"]
    commands = ["tbreak read_count", "continue", "next", "next", "next", "bt 1"]
    commands += [f'interpreter-exec mi "{it}"' for it in requests]
    (*ours, whole), (*plain, _) = both_ways(gdb, jvm, commands)
    assert ours == plain
    assert ours[-3].count("fullname=") == 2
    frames = re.findall(r"frame=\{(.*?)\}", whole)
    assert len(frames) > 15 and "JavaCalls::call_helper" in whole
    assert all(it.startswith(f'level="{n}",addr="0x"') for n, it in enumerate(frames))


@both_gdbs
def test_an_ide_that_attaches_through_mi_gets_the_same(gdb, jvm):
    words, env = gdb.launch(None)
    requests = [f"-target-attach {jvm.pid}", "-enable-frame-filters", "info signals SIGSEGV"]
    requests += ["-thread-select 1", "-stack-list-frames", "thread apply all bt", "-target-detach"]
    script = "\n".join([*requests, "info signals SIGSEGV", "-gdb-exit\n"]).encode()
    printed = jweft(*words, "-i=mi", env=env, input=script, stdin=None).stdout
    assert re.findall(r'~"SIGSEGV +(\w+)', printed) == ["No", "Yes"]
    assert re.search(r'func="JLI_Launch",from=', printed) and "Fixture.ready" in printed


class DapClient:
    def __init__(self, process):
        self._process, self._sequence = process, 0

    def send(self, command, **arguments):
        self._sequence += 1
        request = {"seq": self._sequence, "type": "request", "command": command}
        body = json.dumps({**request, "arguments": arguments}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._process.stdin.flush()

    def receive(self, **wanted):
        """The next message that has these fields."""
        while True:
            length = int(self._process.stdout.readline().split()[1])
            self._process.stdout.readline()
            message = json.loads(self._process.stdout.read(length))
            if wanted.items() <= message.items():
                return message

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        response = self.receive(request_seq=self._sequence)
        assert response["success"], response
        return response.get("body")


def test_a_dap_client_gets_c_and_java_frames(jvm):
    words, env = NEWEST_GDB.launch(None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([jweft_command(), *words, "-i", "dap"], env=env, **pipes) as process:
        (watchdog := threading.Timer(PATIENCE, process.kill)).start()
        try:
            dap = DapClient(process)
            dap.ask("initialize", adapterID="test")
            dap.send("attach", pid=jvm.pid)
            dap.send("configurationDone")
            dap.receive(command="attach")
            dap.ask("setFunctionBreakpoints", breakpoints=[{"name": "read_count"}])
            dap.send("continue", threadId=1)
            while "breakpoint" not in (stop := dap.receive(event="stopped")["body"])["reason"]:
                pass
            frames = dap.ask("stackTrace", threadId=stop["threadId"])["stackFrames"]
            scopes = [dap.ask("scopes", frameId=it["id"])["scopes"] for it in frames[:4]]
            java = {it["name"]: it["variablesReference"] for it in scopes[3]}
            variables = dap.ask("variables", variablesReference=java["Locals"])["variables"]
            dap.ask("disconnect")
            process.wait(PATIENCE)
        finally:
            watchdog.cancel()
            process.kill()
    names = [it["name"].split()[0] for it in frames]
    assert names[:4] == ["read_count", "Java_Accessors_read", "Accessors.read", "Accessors.run"]
    assert frames[0]["source"]["path"].endswith("/tests/native/accessors.c")
    assert scopes[0][0]["name"] == "Arguments"
    assert variables and all(it["value"] for it in variables), variables
    assert "<virtual" in names and all(it["name"] == it["name"].strip() for it in frames)


def test_a_jvm_that_cannot_be_read_is_reported_once():
    with start("21") as jvm:
        records = SHELL.run(jvm, "vthreads --json --platform").records("thread")
        select = GDB.select(named(records, "Finalizer")["os_tid"])
        table = "*(long *) &gHotSpotVMStructs"
        commands = [select, f"set var {table} = 8", "bt", "bt", f"set var {table} = 8", "bt"]
        printed = session(GDB, jvm, commands)
    assert "".join(printed).count("jweft: backtraces lack their Java frames: ") == 1
    assert "JVM_MonitorWait" in printed[-1] and "?? ()" in printed[-1]


@newest_if_full
def test_signals_are_left_as_the_user_set_them(gdb, jvm):
    table = "info signals"
    commands = ["detach", "handle SIGPIPE nostop print nopass", table, f"attach {jvm.pid}", table]
    commands += ["handle SIGBUS nopass", "detach", table]
    first, _, before, _, during, _, _, after = (
        {row.split()[0]: row.split()[1:4] for row in it.splitlines() if row}
        for it in session(gdb, jvm, commands)
    )
    assert "jweft:" not in first and before["SIGSEGV"] == ["Yes", "Yes", "Yes"]
    assert during["SIGSEGV"] == ["No", "No", "Yes"] and during["SIGPIPE"] == ["No", "Yes", "No"]
    assert after == {**before, "SIGBUS": ["No", "No", "No"]}
