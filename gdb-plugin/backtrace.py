"""The unwinder that takes gdb through the JVM's generated code, and what it learns of each frame.

It belongs to the JVM's library, so a process without a JVM never runs it.
"""

from __future__ import annotations

from typing import NamedTuple

import gdb
import gdb.unwinder

from .. import _engine, _host
from . import target

NAME = "jweft"
# The registers that link a frame to its caller, on either processor.
LINKS = {"rip", "rsp", "rbp", "pc", "sp", "x29", "x30"}

enabled = True
# By inferior, as of its last stop.
_descriptions: dict[int, _host.Description] = {}
_backtraces: tuple[object, _engine.Backtraces] | None = None
# The registers of the first frame that gdb has shown of each thread.
_tops: dict[int, dict[str, int | None]] = {}
# Whether gdb may hold frames that the engine has stepped over.
_has_stepped = False
# The process and the text of each failure that the user has been told of.
_reported: set[tuple[int, str]] = set()


class DescribedTarget(target.Target):
    """A target that runs none of gdb's commands, since those would build frames in turn."""

    def describe(self) -> _host.Description:
        return _descriptions[self._inferior.num]


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Unwinder(gdb.unwinder.Unwinder):
    """Steps over the code that the JVM generated."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self._level = 0

    def __call__(self, frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        thread = gdb.selected_thread()
        if not thread:
            return None
        # Within `finish` or `next` the target stops and runs on without an event.
        if thread.is_running() and frame.level() <= self._level:
            forget()
        self._level = frame.level()
        try:
            return self._unwind(frame, target.tid_of(thread), thread.is_running())
        except _engine.Error as error:
            _report(error)
            return None
        except KeyboardInterrupt:
            forget()
            raise

    def _unwind(self, frame: gdb.PendingFrame, tid: int, is_running: bool) -> gdb.UnwindInfo | None:
        global _has_stepped
        description = _descriptions.get(gdb.selected_inferior().num)
        if description is None:
            return None
        names, pc = _engine.register_names(description.processor), frame.read_register("pc")
        if pc.is_optimized_out:
            return None
        is_c = is_plain_c(pc)
        if tid not in _tops:
            # Each `next` in C comes here a few times, and needs only these to find a caller.
            wanted = [it for it in names if it in LINKS] if is_c and is_running else names
            _tops[tid] = dict(zip(wanted, target.read_registers(frame, wanted)))
        backtraces = None if is_c else current()
        if backtraces is None:
            return None
        backtraces.set_top(tid, list(map(_tops[tid].get, names)))
        _has_stepped, sp = True, frame.read_register("sp")
        caller = backtraces.step(tid, target.read_registers(frame, names))
        if caller is None:
            return None
        word = frame.architecture().integer_type(64, False)
        saved = {name: gdb.Value(value).cast(word) for name, value in caller}
        # A frame keeps its caller's stack pointer and pc while it runs, unlike its own.
        stays = FrameId(saved.get("rsp", saved.get("sp", sp)), saved.get(names[-1], pc))
        info = frame.create_unwind_info(stays)
        for name, value in saved.items():
            info.add_saved_register(name, value)
        # On AArch64 gdb asks each frame for the masks that strip signed pointers.
        for register in frame.architecture().registers() if "x29" in names else []:
            if register.name.startswith("pauth_"):
                info.add_saved_register(register, frame.read_register(register))
        return info


def is_plain_c(pc: gdb.Value) -> bool:
    """Whether code is in a library that runs no Java, which spares opening the VM."""
    library = gdb.solib_name(int(pc) & target.WORD_MASK)
    return bool(library) and not _engine.may_run_java(library)


def register(library: gdb.Objfile) -> None:
    """Starts on a JVM whose library has just loaded."""
    gdb.unwinder.register_unwinder(library, Unwinder(), replace=True)
    refresh()


def refresh() -> bool:
    """Learns what the unwinder will need to know of the target, and says if there is a JVM."""
    global _has_stepped
    inferior = gdb.selected_inferior()
    is_new = _descriptions.pop(inferior.num, None) is None
    unwinders = (it for library in gdb.objfiles() for it in library.frame_unwinders)
    if enabled and inferior.threads() and any(it.name == NAME for it in unwinders):
        try:
            description = target.Target().description()
            # This refuses a processor that the engine doesn't know, which leaves bt to gdb.
            _engine.register_names(description.processor)
            _descriptions[inferior.num] = description
        except _engine.Error as error:
            _report(error)
        forget()
        if is_new or _has_stepped:
            _has_stepped = False
            gdb.invalidate_cached_frames()
    return inferior.num in _descriptions


def forget() -> None:
    global _backtraces
    _backtraces = None
    _tops.clear()


def _report(error: _engine.Error) -> None:
    """Says once why gdb is left to unwind by itself."""
    failure = gdb.selected_inferior().pid, str(error)
    if failure not in _reported:
        _reported.add(failure)
        gdb.write(f"jweft: backtraces lack their Java frames: {error}\n", gdb.STDERR)


def current() -> _engine.Backtraces | None:
    """The engine for use while gdb has frames in hand, if the selected inferior is a JVM."""
    global _backtraces
    description = _descriptions.get(gdb.selected_inferior().num)
    if description is None or not enabled or not gdb.selected_thread():
        return None
    key = target.identity(), gdb.selected_thread().is_running()
    if _backtraces is None or _backtraces[0] != key:
        _backtraces = key, _engine.Backtraces(DescribedTarget(), description.processor)
    return _backtraces[1]


def lines(frame: gdb.Frame) -> list[_host.Line]:
    """The Java methods in a frame of the selected thread. A native frame has none."""
    # Asking for its type has gdb choose the frame's unwinder.
    if frame.type() != gdb.NORMAL_FRAME:
        return []
    backtraces = current()
    pc, sp = target.read_registers(frame, ["pc", "sp"])
    if backtraces is None or pc is None or sp is None:
        return []
    return backtraces.lines(target.tid_of(gdb.selected_thread()), pc, sp)


def variables(line: _host.Line) -> list[tuple[str, str]]:
    """The name and the text of each variable of one of the selected thread's Java methods."""
    backtraces, number = current(), line[3]
    try:
        if backtraces and number is not None:
            return backtraces.variables(target.tid_of(gdb.selected_thread()), number)
    except _engine.Error as error:
        _report(error)
    except KeyboardInterrupt:
        forget()
        raise
    return []
