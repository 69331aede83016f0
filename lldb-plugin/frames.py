"""Puts Java frames into lldb's own backtraces, through the frame providers of lldb 22.

lldb's frames stand down to the first that is generated code, that one included, so stepping sees
only those and never waits for the engine. lldb can't be trusted to unwind that frame, so the engine
gives the Java methods in it, and the rest.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import NamedTuple

import lldb

from .. import _engine, _host
from . import changes, target


class Row(NamedTuple):
    """A frame that the engine has found. A native one has no line."""

    pc: int | None
    sp: int | None
    is_return_address: bool
    line: _host.Line | None


class DescribedTarget(target.Target):
    """A target that runs no command and looks at no frame, since lldb holds a lock on those."""

    def describe(self) -> _host.Description:
        description = _descriptions.get(self._process.GetUniqueID())
        if description is None:
            raise _engine.Error("jweft has not seen this process stop")
        return description._replace(libraries=self.libraries())

    def registers(self, tid: int, names: list[str]) -> list[int | None]:
        return []


class Provider:
    """One thread's frames at one stop.

    One of lldb's frames must not be touched once it has been handed back. lldb would look for it in
    the list that it is building, and abort on that list's lock.
    """

    @staticmethod
    def applies_to_thread(thread: lldb.SBThread) -> bool:
        return has_jvm(thread.GetProcess().GetTarget())

    @staticmethod
    def get_description() -> str:
        return "jweft: Java frames, and the native frames beneath them"

    @staticmethod
    def get_priority() -> None:
        return None

    def __init__(self, frames: lldb.SBFrameList, _arguments: object) -> None:
        self._own, thread = frames, frames.GetThread()
        self.target, self._tid = thread.GetProcess().GetTarget(), thread.GetThreadID()
        # How many of lldb's frames stand, once one of generated code has been met.
        self._kept: int | None = None
        # The innermost frame's registers, and the pc and stack pointer of the last that was read.
        self._top: dict[str, int] = {}
        self._last = 0, 0
        _providers[self._tid] = self

    def get_frame_at_index(self, index: int) -> int | Frame | None:
        """One of lldb's own frames, by its index, or one of ours."""
        if self._kept is None:
            own = self._own.GetFrameAtIndex(index)
            self._last = pc, sp = own.GetPC(), own.GetSP()
            if index == 0:
                self._top = {"rip": pc, "pc": pc, "rsp": sp, "sp": sp}
                self._top["rbp"] = self._top["x29"] = own.GetFP()
            if own and self._runs_java(own):
                self._kept = index + 1
            elif not own:
                # lldb gives up at a damaged frame, and the engine goes on beneath it.
                if not any(it.line and it.line[3] is not None for it in self._rows):
                    return None
                self._kept = index
        found = self.frame(index)
        return Frame(self, index, found) if isinstance(found, Row) else found

    def frame(self, index: int) -> int | Row | None:
        if self._kept is None or index < self._kept:
            return index
        return self._rest[index - self._kept] if index - self._kept < len(self._rest) else None

    def _runs_java(self, frame: lldb.SBFrame) -> bool:
        module = frame.GetModule()
        if module and _engine.may_run_java(module.file.basename or ""):
            # Only the engine can tell the entry of OpenJ9's interpreter from the rest of that VM.
            return any(it.line and (it.pc, it.sp) == self._last for it in self._rows)
        return not module

    @functools.cached_property
    def _rows(self) -> list[Row]:
        processor = self.target.GetTriple()
        try:
            backtraces = _backtraces_of(self.target)
            backtraces.set_top(
                self._tid, list(map(self._top.get, _engine.register_names(processor)))
            )
            return [Row(*it) for it in backtraces.unwind(self._tid)]
        except _engine.Error as error:
            return [
                Row(None, None, True, (f"<Java frames are missing: {error}>", None, None, None))
            ]

    @functools.cached_property
    def _rest(self) -> list[int | Row]:
        """The frames from the first of Java code on."""
        rows = self._rows
        same = (n for n, it in enumerate(rows) if (it.pc, it.sp) == self._last)
        # If the two disagree above it, lldb has gone astray.
        with_lines = (n for n, it in enumerate(rows) if it.line)
        rest = rows[next(same, next(with_lines, len(rows))) :]
        # Only a frame of its own has variables. Inlined functions share their place.
        own: dict[tuple[int | None, int | None], list[int | Row]] = {}
        for index in range(self._kept or 0, self._own.GetSize()):
            frame = self._own.GetFrameAtIndex(index)
            own.setdefault((frame.GetPC(), frame.GetSP()), []).append(index)
        merged: list[int | Row] = []
        for row in rest:
            merged += [row] if row.line else own.get((row.pc, row.sp), [row])
        return self._told_apart(merged)

    def _told_apart(self, frames: list[int | Row]) -> list[int | Row]:
        """lldb takes two of our frames for one if they have one function, or else one pc.

        So a later frame of the two has its own number for a pc, and its name as text. So has a Java
        frame whose pc is in a library, as on OpenJ9, since lldb would prefer the symbol there.
        """
        seen: set[object] = {None}
        for offset, row in enumerate(frames):
            if isinstance(row, Row):
                context = self.context(row)
                name = context.GetFunction().GetName() or context.GetSymbol().GetName()
                in_library = row.line and self.target.ResolveLoadAddress(row.pc or 0).GetModule()
                if in_library or (name or row.pc) in seen:
                    source = context.GetLineEntry()
                    line = row.line or (name or "??", source.file.basename, source.line, None)
                    frames[offset] = row._replace(pc=(self._kept or 0) + offset, line=line)
                seen.add(name or row.pc)
        return frames

    def context(self, row: Row) -> lldb.SBSymbolContext:
        if row.line or row.pc is None:
            return lldb.SBSymbolContext()
        address = self.target.ResolveLoadAddress(row.pc - row.is_return_address)
        return self.target.ResolveSymbolContextForAddress(address, lldb.eSymbolContextEverything)


class Frame:
    """A frame that lldb did not unwind, and in which it reads no variables."""

    def __init__(self, provider: Provider, index: int, row: Row) -> None:
        self._provider, self._index, self._row = provider, index, row

    def get_id(self) -> int:
        return self._index

    def get_pc(self) -> int:
        return self._row.pc or 0

    def get_symbol_context(self) -> lldb.SBSymbolContext:
        return self._provider.context(self._row)

    def get_function_name(self) -> str | None:
        return self._row.line and _host.describe_line(self._row.line)

    def get_display_function_name(self) -> str | None:
        return self.get_function_name()

    def is_inlined(self) -> bool:
        return False

    def is_artificial(self) -> bool:
        return False

    def is_hidden(self) -> bool:
        return False

    def get_variables(self) -> lldb.SBValueList:
        """Without a list, any expression in this frame would crash lldb."""
        return lldb.SBValueList()

    def get_register_info(self) -> None:
        return None

    def get_register_context(self) -> None:
        """lldb 22 would read any registers through a pointer to memory that it has freed."""


# The newest of each OS thread.
_providers: dict[int, Provider] = {}
# By process, as of its last stop.
_descriptions: dict[int, _host.Description] = {}
# What the engine has read stays on the thread that read it, and serves all of a stop's providers.
_backtraces: dict[int, tuple[object, _engine.Backtraces]] = {}


def _backtraces_of(lent: lldb.SBTarget) -> _engine.Backtraces:
    thread, stop = threading.get_ident(), changes.identity(lent)
    if thread not in _backtraces or _backtraces[thread][0] != stop:
        _backtraces[thread] = stop, _engine.Backtraces(DescribedTarget(lent), lent.GetTriple())
    return _backtraces[thread][1]


def has_jvm(lent: lldb.SBTarget) -> bool:
    return bool(lent.FindModule(lldb.SBFileSpec("libjvm.so")))


def refresh(lent: lldb.SBTarget) -> None:
    """Learns what a provider will need to know of the target. Only a remote one's part changes."""
    key = lent.GetProcess().GetUniqueID()
    if has_jvm(lent) and (key not in _descriptions or _descriptions[key].maps):
        with contextlib.suppress(_engine.Error):
            _descriptions[key] = target.Target(lent).description()


def _row(thread: lldb.SBThread, index: int) -> Row | None:
    provider = _providers.get(thread.GetThreadID())
    found = provider.frame(index) if provider else None
    return found if isinstance(found, Row) else None


def stack_pointer(thread: lldb.SBThread, index: int) -> int | None:
    row = _row(thread, index)
    return row.sp if row else thread.GetFrameAtIndex(index).GetSP()


def java_frame(thread: lldb.SBThread, index: int) -> int | None:
    """Which of its OS thread's Java frames one of lldb's is, hidden ones counted."""
    row = _row(thread, index)
    return row.line[3] if row and row.line else None


def index_of(thread: lldb.SBThread, java: int | None) -> int:
    """The reverse of `java_frame`, or else the innermost frame."""
    count = thread.GetNumFrames() if java is not None and thread.GetThreadID() in _providers else 0
    return next((index for index in range(count) if java_frame(thread, index) == java), 0)
