"""The commands, and lldb's console."""

from __future__ import annotations

import os

import lldb

from .. import _engine, _host
from . import target

_stops = _host.Stops()


def stop_of(selected: lldb.SBTarget) -> _engine.Stop:
    return _stops.at(target.identity(selected), lambda: target.Target(selected))


def create(name: str, usage: str) -> str:
    """Makes the class of a command, and returns the name by which lldb finds it."""
    kind = name.replace("-", "_")
    globals()[kind] = type(kind, (Command,), {"name": name, "usage": usage})
    return f"{__name__}.{kind}"


class Command:
    """One of the engine's commands."""

    name: str
    usage: str

    def __init__(self, _debugger: lldb.SBDebugger, _namespace: object) -> None:
        pass

    def get_short_help(self) -> str:
        return f"{self.usage.splitlines()[0]}."

    def get_long_help(self) -> str:
        return self.usage.split("\n", 2)[2]

    def get_repeat_command(self, _line: str) -> str:
        return ""

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: str,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        try:
            stop_of(context.target).run(self.name, line, Console(debugger, context, result))
        except _engine.Error as error:
            result.SetError(str(error))
        except KeyboardInterrupt:
            result.SetError("interrupted")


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
        raise _engine.Error(complaint.removeprefix("error: "))

    def selected_thread(self) -> int | None:
        thread = self._context.thread
        return thread.GetThreadID() if thread else None
