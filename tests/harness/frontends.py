"""Runs jweft's commands in the shell, gdb and lldb through one interface.

A target is a `Core` or a running `Jvm`. A command is one line, as a user would type it.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass

from .cores import Core
from .tools import PATIENCE, TOOLS, require

MARK = "--- next command ---"
# lldb sends a script's sys.stderr to standard output, hence the bare write.
PRINT_MARK = f"import os; print({MARK!r}, flush=True); _ = os.write(2, b'{MARK}\\n')"


@dataclass
class Result:
    """What a command printed. A command in a debugger has no exit status."""

    status: int | None
    stdout: str
    stderr: str

    def records(self, kind=None):
        """The JSON records on standard output: all, or those of one type."""
        records = [json.loads(line) for line in self.stdout.split("\n") if line]
        return [record for record in records if kind in (None, record["type"])]

    def ok(self):
        """Asserts that the answer is complete."""
        assert self.status in (0, None), f"exit status {self.status}:\n{self.stderr}"
        assert self.status == 0 or self.stdout, f"no output:\n{self.stderr}"
        return self


def jweft_command():
    """The program under test: JWEFT_TEST_COMMAND, or the one that scripts/test installs."""
    program = os.environ.get("JWEFT_TEST_COMMAND", TOOLS / "venv/bin/jweft")
    found = shutil.which(program)
    assert found, f"{program} does not exist: run scripts/test, or set JWEFT_TEST_COMMAND"
    return os.path.abspath(found)


def jweft(*words, env=None, **options):
    """Runs `jweft WORDS…`. The options go to `subprocess.run`."""
    done = subprocess.run(
        [jweft_command(), *map(str, words)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        **{"stdin": subprocess.DEVNULL, "timeout": PATIENCE, **options},
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


@dataclass(frozen=True)
class Frontend:
    name: str

    def run(self, target, command):
        """The result of one command."""
        return self.session(target, [command])[0]

    def session(self, target, commands):
        """The result of each command. A debugger starts once, and takes its own commands too."""
        raise NotImplementedError


class Shell(Frontend):
    def session(self, target, commands):
        where = ["--core", target.path] if isinstance(target, Core) else ["--pid", target.pid]
        return [jweft(*shlex.split(command), *where) for command in commands]


@dataclass(frozen=True)
class Gdb(Frontend):
    binary: str

    def session(self, target, commands):
        words = ["gdb", "-nx", "-batch", target.jdk.tool("java")]
        words += ["-c", target.path] if isinstance(target, Core) else ["-p", target.pid]
        for line in _marked(commands, f"python {PRINT_MARK}"):
            words += ["-ex", line]
        return _split(jweft(*words, env={"JWEFT_GDB": require(self.binary)}), commands)


class Lldb(Frontend):
    def session(self, target, commands):
        words = ["lldb", "--no-lldbinit", "--batch", target.jdk.tool("java")]
        words += ["-c", target.path] if isinstance(target, Core) else ["-p", target.pid]
        lldb = os.environ.get("JWEFT_LLDB") or require("lldb-19", "lldb")
        with tempfile.NamedTemporaryFile("w", suffix=".lldb") as script:
            # Unlike a row of -o options, a sourced file can go on after an error.
            print(*_marked(commands, f"script {PRINT_MARK}"), sep="\n", file=script, flush=True)
            words += ["-o", f"command source --stop-on-error false {script.name}"]
            whole = jweft(*words, env={"JWEFT_LLDB": lldb})
        whole.stdout = re.sub(r"(?m)^\(lldb\) .*\n", "", whole.stdout)
        return _split(whole, commands)


def _marked(commands, mark):
    return [mark, *(line for command in commands for line in (command, mark))]


def _split(whole, commands):
    stdouts, stderrs = (text.split(f"{MARK}\n")[1:-1] for text in (whole.stdout, whole.stderr))
    assert len(stdouts) == len(stderrs) == len(commands), (
        f"the debugger ended early ({whole.status}):\n{whole.stdout[-2000:]}\n{whole.stderr}"
    )
    return [Result(None, *streams) for streams in zip(stdouts, stderrs, strict=True)]


SHELL = Shell("shell")
GDB = Gdb("gdb", "gdb")
NEWEST_GDB = Gdb("newest-gdb", str(TOOLS / "gdb/bin/gdb"))
LLDB = Lldb("lldb")
FRONTENDS = [SHELL, GDB, LLDB]
