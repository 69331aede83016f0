"""The commands, and lldb's console."""

from __future__ import annotations

import os
import re
import shlex

import lldb

from .. import _engine, _host
from . import selection, stops, values

LONGEST_WORD = 1 << 16

# lldb takes the quotes out of the words that it parses, and completes no others. From lldb 21 on, a
# command can have both, since it can ask for its line as it was typed.
AS_TYPED = "jprint"
TELLS_LINE = hasattr(lldb.SBCommandReturnObject, "GetCommand")


def add(debugger: lldb.SBDebugger, name: str, usage: str) -> None:
    is_raw = name == AS_TYPED and not TELLS_LINE
    # lldb finds a command's class by its name.
    kind = name.replace("-", "_")
    globals()[kind] = type(
        kind, (RawCommand if is_raw else Command,), {"name": name, "usage": usage}
    )
    form = "" if is_raw else "--parsed"
    debugger.HandleCommand(f"command script add {form} --class {__name__}.{kind} {name}")


class RawCommand:
    """One of the engine's commands, whose line lldb leaves alone."""

    name: str
    usage: str

    def __init__(self, debugger: lldb.SBDebugger, _namespace: object) -> None:
        self._debugger_id = debugger.GetID()

    def get_short_help(self) -> str:
        return f"{self.usage.splitlines()[0]}."

    def get_long_help(self) -> str:
        return self.usage.partition("\n")[2]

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
            stop = stops.of(context.target, checks_registers=True)
            stop.run(self.name, line, Console(debugger, context, result))
        except _engine.Error as error:
            result.SetError(str(error))
        except KeyboardInterrupt:
            result.SetError("interrupted")


class Command(RawCommand):
    """One of the engine's commands, with completion.

    lldb completes only the flags that it parses itself, so it does, and the engine gets them back
    as a line.
    """

    def __init__(self, debugger: lldb.SBDebugger, namespace: object) -> None:
        super().__init__(debugger, namespace)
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

    def get_long_help(self) -> str:
        """The subcommands and arguments. lldb lists the flags."""
        sections = self.usage.split("\n\n")[2:]
        return "".join(f"\n{it}\n" for it in sections if not re.search(r"(?m)^ +-", it))

    def get_options_definition(self) -> dict[str, dict[str, object]]:
        return self._definitions

    def get_args_definition(self) -> list[list[dict[str, object]]]:
        return [[{"arg_type": lldb.eArgTypeValue, "repeat": "star"}]]

    def handle_argument_completion(
        self, words: list[str], index: int, cursor: int
    ) -> dict[str, list[str]] | None:
        """lldb 19 does not call this."""
        debugger = lldb.SBDebugger.FindDebuggerWithID(self._debugger_id)
        frame = debugger.GetSelectedTarget().GetProcess().GetSelectedThread().GetSelectedFrame()
        console = Console(debugger, lldb.SBExecutionContext(frame), lldb.SBCommandReturnObject())
        found = _host.complete(self.name, words[:index], words[index][:cursor], console)
        return {"values": found} if isinstance(found, list) else None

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
        if self.name == AS_TYPED:
            # An alias may have added words, and the line of a script's call is not kept.
            first, _, typed = (result.GetCommand() or "").strip().partition(" ")
            line = typed if first and self.name.startswith(first) else line
        super().__call__(debugger, line, context, result)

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
        # lldb's first expression starts a compiler, which a register or a variable doesn't need.
        frame, value = self._context.frame, None
        if frame and re.fullmatch(r"\$?[A-Za-z_]\w*", expression):
            is_register = expression.startswith("$")
            value = (
                frame.FindRegister(expression[1:])
                if is_register
                else frame.FindVariable(expression)
            )
        value = value or (frame or self._context.target).EvaluateExpression(expression, options)
        error = value.GetError()
        if error.Success():
            address = value.GetValueAsUnsigned(error)
            if error.Success():
                return int(address)
        complaint = (error.GetCString() or "it has no value").strip().splitlines()[0]
        raise _engine.Error(re.sub(r"^(error: )?(<user expression.*?: )?", "", complaint))

    def selection(self) -> _host.Selection:
        return selection.current(self._context.thread)

    def select(self, chosen: tuple[int, int, int | None, int | None, bool]) -> None:
        selection.select(self._context.process, _host.Chosen(*chosen))

    def variable(self, name: str) -> tuple[int, bool] | None:
        frame = self._context.frame
        if name.startswith("$"):
            register = frame.FindRegister(name[1:])
            return (register.GetValueAsUnsigned(), True) if register.GetError().Success() else None
        local = frame.FindVariable(name)
        value = local or frame.GetModule().FindFirstGlobalVariable(self._context.target, name)
        if value.GetError().Fail() or values.jni_pointee(value) in (None, *_host.JNI_IDS):
            return None
        return value.GetValueAsUnsigned(), bool(local)

    def source_path(self) -> list[str]:
        """The folders that `target.source-map` leads to."""
        name = self._debugger.GetInstanceName()
        pairs = self._debugger.GetInternalVariableValue("target.source-map", name)
        return [found[1] for it in pairs if (found := re.search(r' -> "(.*)"$', it))]
