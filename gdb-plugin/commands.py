"""The commands, and gdb's console."""

from __future__ import annotations

import os

import gdb

from .. import _engine, _host
from . import selection, values
from .target import WORD_MASK


class Command(gdb.Command):
    """One of the engine's commands."""

    def __init__(self, name: str) -> None:
        super().__init__(name, gdb.COMMAND_STACK)
        self._name = name

    @classmethod
    def create(cls, name: str, usage: str) -> None:
        # gdb takes a command's help from its class.
        type(cls.__name__, (cls,), {"__doc__": usage.replace("\n", ".\n", 1)})(name)

    def invoke(self, line: str, _from_tty: bool) -> None:
        self.dont_repeat()
        try:
            _host.require().run(self._name, line, Console())
        except _engine.Error as error:
            raise gdb.GdbError(str(error)) from None

    def complete(self, line: str, word: str | None) -> list[str] | int:
        *before, partial = line.split(" ")
        found = _host.complete(self._name, [word for word in before if word], partial, Console())
        if isinstance(found, str):
            return int(gdb.COMPLETE_FILENAME if found == "file" else gdb.COMPLETE_EXPRESSION)
        # gdb's own word starts after the last hyphen or bracket.
        return [candidate[len(partial) - len(word or "") :] for candidate in found]


class Console:
    """gdb's console, as `_host.Console`."""

    def is_terminal(self) -> bool:
        # gdb lifts the width while it captures output, as for `pipe`.
        return os.isatty(1) and gdb.parameter("width") is not None

    def has_colour(self) -> bool:
        return self.is_terminal() and gdb.parameter("style enabled") and _host.colour_is_wanted()

    def write(self, text: str) -> None:
        gdb.write(text)
        gdb.flush()

    def warn(self, line: str) -> None:
        gdb.write(f"{line}\n", gdb.STDERR)

    def check_interrupt(self) -> None:
        """gdb passes Ctrl-C to Python, which raises it on entering any function."""

    def evaluate(self, expression: str) -> int:
        try:
            return int(gdb.parse_and_eval(expression)) & WORD_MASK
        except gdb.error as error:
            raise _engine.Error(str(error)) from None

    def selection(self) -> _host.Selection:
        return selection.current()

    def select(self, chosen: tuple[int, int, int | None, int | None, bool]) -> None:
        selection.select(_host.Chosen(*chosen))

    def variable(self, name: str) -> tuple[int, bool] | None:
        try:
            if name.startswith("$"):
                return self.evaluate(name), True
            symbol = gdb.lookup_symbol(name)[0]
            value = None if symbol is None else symbol.value(gdb.selected_frame())
            if value is not None and value.type.code == gdb.TYPE_CODE_REF:
                value = value.referenced_value()
            if value is not None and values.jni_pointee(value) not in (None, *_host.JNI_IDS):
                return int(value) & WORD_MASK, symbol.needs_frame
        except (gdb.error, TypeError, _engine.Error):
            pass
        return None

    def source_path(self) -> list[str]:
        # `$cdir` and `$cwd` are among them.
        return [it for it in gdb.parameter("directories").split(":") if not it.startswith("$")]
