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

    def __str__(self):
        return self.name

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
    """Its target may also be `None`, or a list of gdb's own arguments."""

    binary: str

    def launch(self, target):
        """The words after `jweft`, and the environment, that open the target."""
        return ["gdb", "-nx", "-q", *_opening(target)], {"JWEFT_GDB": require(self.binary)}

    def python(self, code):
        """The command that runs a line of Python."""
        return f"python {code}"

    def select(self, os_tid):
        """The command that selects an OS thread."""
        threads = "gdb.selected_inferior().threads()"
        return self.python(f"next(it for it in {threads} if it.ptid[1] == {os_tid}).switch()")

    def session(self, target, commands):
        words, env = self.launch(target)
        for line in _marked(commands, self.python(PRINT_MARK)):
            words += ["-ex", line]
        return _split(jweft(*words, "-batch", env=env), commands)


@dataclass(frozen=True)
class Lldb(Frontend):
    """Its target may also be `None`, or a list of lldb's own arguments."""

    binary: str | None = None

    def launch(self, target):
        """The words after `jweft`, and the environment, that open the target."""
        lldb = self.binary and require(self.binary)
        lldb = lldb or os.environ.get("JWEFT_LLDB") or require("lldb-19", "lldb")
        return ["lldb", "--no-lldbinit", *_opening(target)], {"JWEFT_LLDB": lldb}

    def python(self, code):
        """The command that runs a line of Python."""
        return f"script {code}"

    def select(self, os_tid):
        """The command that selects an OS thread."""
        # `thread select` prints from another thread, at times into a later command's output.
        return self.python(f"assert lldb.process.SetSelectedThreadByID({os_tid})")

    def session(self, target, commands):
        words, env = self.launch(target)
        with tempfile.NamedTemporaryFile("w", suffix=".lldb") as script:
            # Unlike a row of -o options, a sourced file can go on after an error or a `continue`.
            print(*_marked(commands, self.python(PRINT_MARK)), sep="\n", file=script, flush=True)
            source = f"command source --stop-on-error false --stop-on-continue false {script.name}"
            whole = jweft(*words, "--batch", "-o", source, env=env)
        whole.stdout = re.sub(r"(?m)^\(lldb\) .*\n", "", whole.stdout)
        return _split(whole, commands)


def _opening(target):
    if target is None or isinstance(target, list):
        return target or []
    where = ["-c", target.path] if isinstance(target, Core) else ["-p", target.pid]
    return [target.jdk.tool("java"), *where]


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
NEWEST_LLDB = Lldb("newest-lldb", str(TOOLS / "lldb22/bin/lldb"))
FRONTENDS = [SHELL, GDB, LLDB]
DEBUGGERS = [GDB, NEWEST_GDB, LLDB, NEWEST_LLDB]
