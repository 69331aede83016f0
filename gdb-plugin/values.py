"""Shows what JNI's handles and ids stand for, and lets gdb print the text of a Java variable."""

from __future__ import annotations

import re

import gdb

from .. import _engine, _host
from . import backtrace, target

# The first index of the arrays that `Variable` makes. No array of a C program has it.
TEXT_INDEX = 0x4A57


class Text:
    """A pretty-printer that has its answer."""

    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        # gdb refuses a character that its own character set lacks.
        charset = gdb.host_charset()
        return self._text.encode(charset, "backslashreplace").decode(charset)


class Name(str):
    """A variable's name, where gdb takes text and its DAP server wants a symbol."""

    @property
    def print_name(self) -> str:
        return str(self)


class Variable:
    """A Java variable, as a frame filter gives it to gdb, which would put plain text in quotes."""

    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = name, text.encode()

    def symbol(self) -> Name:
        return Name(Text(self._name).to_string())

    def value(self) -> gdb.Value:
        byte = gdb.selected_inferior().architecture().integer_type(8, False)
        return gdb.Value(self._text, byte.array(TEXT_INDEX, TEXT_INDEX + len(self._text) - 1))


class Printer:
    """Finds the pretty-printer for a value."""

    def __init__(self) -> None:
        self.name = backtrace.NAME
        self.enabled = True

    def __call__(self, value: gdb.Value) -> Text | None:
        kind = value.type.strip_typedefs()
        if kind.code == gdb.TYPE_CODE_ARRAY and kind.range()[0] == TEXT_INDEX:
            return Text(bytes(int(value[TEXT_INDEX + it]) for it in range(kind.sizeof)).decode())
        pointee = jni_pointee(value)
        thread, backtraces = gdb.selected_thread(), pointee and backtrace.current()
        if not (pointee and backtraces and thread):
            return None
        try:
            word = int(value) & target.WORD_MASK
            text = word and backtraces.jni_text(pointee, word, target.tid_of(thread))
        except (gdb.error, _engine.Error):
            return None
        except KeyboardInterrupt:
            backtrace.forget()
            raise
        return Text(f"{word:#x} {text}") if text else None


def jni_pointee(value: gdb.Value) -> str | None:
    """The name of what a value points to, if it is of one of JNI's types."""
    kind = value.type.strip_typedefs()
    tag = kind.code == gdb.TYPE_CODE_PTR and kind.target().tag
    return str(tag) if tag and re.fullmatch(_host.JNI_POINTEES, tag) else None


def register(library: gdb.Objfile) -> None:
    """Starts on a JVM whose library has just loaded."""
    if not any(isinstance(it, Printer) for it in library.pretty_printers):
        library.pretty_printers.append(Printer())
