"""The commands, and lldb's console."""

from __future__ import annotations

import os
import re
import shlex

import lldb

from .. import _engine, _host
from . import changes, target

LONGEST_WORD = 1 << 16

_stops = _host.Stops()
# What the present stop reads from.
_target: target.Target | None = None


def stop_of(selected: lldb.SBTarget) -> _engine.Stop:
    def lend() -> target.Target:
        global _target
        _target = target.Target(selected)
        return _target

    key = changes.identity(selected)
    if _target and _target.identity == key and _target.has_changed():
        _stops.forget()
    return _stops.at(key, lend)


def create(name: str, usage: str) -> str:
    """Makes the class of a command, and returns the name by which lldb finds it."""
    kind = name.replace("-", "_")
    globals()[kind] = type(kind, (Command,), {"name": name, "usage": usage})
    return f"{__name__}.{kind}"


class Command:
    """One of the engine's commands.

    lldb completes only the flags that it parses itself, so it does, and the engine gets them back
    as a line.
    """

    name: str
    usage: str

    def __init__(self, _debugger: lldb.SBDebugger, _namespace: object) -> None:
        self._definitions: dict[str, dict[str, object]] = {}
        self._counts: dict[str, int] = {}
        self._given: list[tuple[str, str]] = []
        for long, short, summary, count, is_path, choices in _engine.all_flags(self.name):
            # Left to itself lldb numbers such flags from 0, and then ignores the first.
            unseen = chr(len(self._definitions) + 1)
            definition: dict[str, object] = {"help": summary, "short_option": short or unseen}
            if count:
                definition["value_type"] = lldb.eArgTypePath if is_path else lldb.eArgTypeValue
            if is_path:
                definition["completion_type"] = lldb.eDiskFileCompletion
            if choices:
                definition["enum_values"] = [[choice, ""] for choice in choices]
            self._definitions[long], self._counts[long] = definition, count

    def get_short_help(self) -> str:
        return f"{self.usage.splitlines()[0]}."

    def get_long_help(self) -> str:
        """The subcommands and arguments. lldb lists the flags."""
        sections = self.usage.split("\n\n")[2:]
        return "".join(f"\n{it}\n" for it in sections if not re.search(r"(?m)^ +-", it))

    def get_options_definition(self) -> dict[str, dict[str, object]]:
        return self._definitions

    def get_args_definition(self) -> list[list[dict[str, object]]]:
        return [[{"arg_type": lldb.eArgTypeValue, "repeat": "star"}]]

    def get_repeat_command(self, _line: str) -> str:
        return ""

    def option_parsing_started(self) -> None:
        self._given.clear()

    def set_option_value(self, _context: object, long: str, value: str) -> bool:
        self._given.append((long, value))
        return True

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        arguments: lldb.SBStructuredData,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        items = map(arguments.GetItemAtIndex, range(arguments.GetSize()))
        line = self._line([item.GetStringValue(LONGEST_WORD) for item in items])
        # Nothing tells of `register write`, and this check is too slow for each call of the API.
        if _target and _target.registers_have_changed():
            _stops.forget()
        try:
            stop_of(context.target).run(self.name, line, Console(debugger, context, result))
        except _engine.Error as error:
            result.SetError(str(error))
        except KeyboardInterrupt:
            result.SetError("interrupted")

    def _line(self, words: list[str]) -> str:
        for long, value in self._given:
            if self._counts[long] > 1:
                # lldb took the flag's first value, and left the others as arguments.
                words = [f"--{long}", value, *words]
            else:
                words.append(f"--{long}={value}" if self._counts[long] else f"--{long}")
        return shlex.join(words)


class Console:
    """lldb's console, as `_host.Console`."""

    def __init__(
        self,
        debugger: lldb.SBDebugger,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        self._debugger, self._context, self._result = debugger, context, result
        result.SetImmediateOutputFile(debugger.GetOutputFile())

    def is_terminal(self) -> bool:
        return os.isatty(1)

    def has_colour(self) -> bool:
        return self.is_terminal() and self._debugger.GetUseColor() and _host.colour_is_wanted()

    def write(self, text: str) -> None:
        self.check_interrupt()
        # It ends the line itself.
        self._result.PutCString(text.removesuffix("\n"))
        self._debugger.GetOutputFile().Flush()

    def warn(self, line: str) -> None:
        errors = self._debugger.GetErrorFile()
        errors.Write(f"{line}\n".encode())
        errors.Flush()

    def check_interrupt(self) -> None:
        if self._debugger.InterruptRequested():
            raise KeyboardInterrupt

    def evaluate(self, expression: str) -> int:
        options = lldb.SBExpressionOptions()
        # Nothing may run in the target.
        options.SetAllowJIT(False)
        options.SetSuppressPersistentResult(True)
        scope = self._context.frame or self._context.target
        value = scope.EvaluateExpression(expression, options)
        error = value.GetError()
        if error.Success():
            address = value.GetValueAsUnsigned(error)
            if error.Success():
                return int(address)
        complaint = (error.GetCString() or "it has no value").strip().splitlines()[0]
        raise _engine.Error(re.sub(r"^(error: )?(<user expression.*?: )?", "", complaint))

    def selected_thread(self) -> int | None:
        thread = self._context.thread
        return thread.GetThreadID() if thread else None
