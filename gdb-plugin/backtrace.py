"""Java frames in gdb's own backtraces: an unwinder, a frame filter, and a line after `up`.

The first two belong to the JVM's library, so a process without a JVM never runs them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Optional

import gdb
import gdb.unwinder
from gdb.FrameDecorator import FrameDecorator

from .. import _engine, _host
from . import target

FRAME_COMMANDS = ["up", "down", "frame"]
# Lines a name up with those that follow a frame's number and address.
INDENT = " " * len("#10 0x0000000000000000 in ")

# A function, its file and its line number.
Line = tuple[str, Optional[str], Optional[int]]

_enabled = True
_hooked = False
# By inferior, as of its last stop.
_surveys: dict[int, _host.Description] = {}
_backtraces: tuple[object, _engine.Backtraces] | None = None


class SurveyedTarget(target.Target):
    """A target that runs none of gdb's commands, since those would build frames in turn."""

    def describe(self) -> _host.Description:
        return _surveys[self._inferior.num]


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Unwinder(gdb.unwinder.Unwinder):
    """Steps over the code that the JVM generated."""

    def __init__(self) -> None:
        super().__init__("jweft")
        self._level = 0

    def __call__(self, frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        thread = gdb.selected_thread()
        # Within `finish` or `next` the target stops and runs on without an event.
        if thread and thread.is_running() and frame.level() <= self._level:
            forget()
        self._level = frame.level()
        try:
            return self._unwind(frame, target.tid_of(thread)) if thread else None
        except _engine.Error:
            forget()
            return None
        except KeyboardInterrupt:
            forget()
            raise

    def _unwind(self, frame: gdb.PendingFrame, tid: int) -> gdb.UnwindInfo | None:
        backtraces = _current()
        if backtraces is None:
            return None
        names = _engine.register_names(frame.architecture().name())
        if not backtraces.has_top(tid):
            backtraces.set_top(tid, target.read_registers(frame, names))
        pc, sp = frame.read_register("pc"), frame.read_register("sp")
        if pc.is_optimized_out:
            return None
        library = gdb.solib_name(int(pc) & target.WORD_MASK)
        if library and not _engine.may_run_java(library):
            return None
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


class JavaLine(FrameDecorator):
    """One Java method. gdb numbers only the first of those that share a frame."""

    def __init__(self, base: FrameDecorator, line: Line, is_first: bool) -> None:
        super().__init__(base)
        self._function, self._file, self._line = line
        self._is_first = is_first

    def address(self) -> int | None:
        return super().address() if self._is_first else None

    def function(self) -> str:
        return self._function if self._is_first else INDENT + self._function

    def filename(self) -> str | None:
        return self._file

    def line(self) -> int | None:
        return self._line

    def frame_args(self) -> None:
        return None

    def frame_locals(self) -> None:
        return None


class FrameFilter:
    """Shows the Java methods that run in each frame of generated code."""

    def __init__(self) -> None:
        self.name = "jweft"
        self.priority = 100
        self.enabled = _enabled

    def filter(self, frames: Iterable[FrameDecorator]) -> Iterator[FrameDecorator]:
        for frame in frames:
            # OpenJ9 loads three libraries called libjvm.so, and each has this filter.
            lines = [] if isinstance(frame, JavaLine) else _lines(frame.inferior_frame())
            yield from [JavaLine(frame, it, not index) for index, it in enumerate(lines)] or [frame]


class Switch(gdb.Parameter):
    """When on, bt, up, down and frame go through Java frames and name them."""

    set_doc = "Set whether backtraces show Java frames."
    show_doc = "Show whether backtraces show Java frames."

    def __init__(self) -> None:
        super().__init__("java-frames", gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.value = True

    def get_set_string(self) -> str:
        global _enabled
        _enabled = self.value
        for library in gdb.objfiles():
            if "jweft" in library.frame_filters:
                library.frame_filters["jweft"].enabled = _enabled
        forget()
        refresh()
        gdb.invalidate_cached_frames()
        return ""

    def get_show_string(self, value: str) -> str:
        return f"Showing Java frames in backtraces is {value}."


def register(library: gdb.Objfile) -> None:
    """Starts on a JVM whose library has just loaded."""
    global _hooked
    gdb.unwinder.register_unwinder(library, Unwinder(), replace=True)
    library.frame_filters["jweft"] = FrameFilter()
    if not _hooked:
        _hooked = True
        for command in FRAME_COMMANDS:
            _hook(command)
    refresh()


def refresh() -> bool:
    """Learns what the unwinder will need to know of the target, and says if there is a JVM."""
    inferior = gdb.selected_inferior()
    _surveys.pop(inferior.num, None)
    if _enabled and any("jweft" in library.frame_filters for library in gdb.objfiles()):
        with contextlib.suppress(_engine.Error):
            survey = target.Target().survey()
            # This refuses a processor that the engine doesn't know, which leaves bt to gdb.
            _engine.register_names(survey.processor)
            _surveys[inferior.num] = survey
        forget()
        gdb.invalidate_cached_frames()
    return inferior.num in _surveys


def forget() -> None:
    global _backtraces
    _backtraces = None


def describe_selected_frame() -> None:
    """Names the selected frame's Java methods. gdb applies frame filters only to backtraces."""
    thread = gdb.selected_thread()
    for function, file, line in _lines(gdb.selected_frame()) if thread.is_stopped() else []:
        place = f" at {file}" if file else ""
        gdb.write(f"    {function}{place}{f':{line}' if file and line else ''}\n")


def _hook(command: str) -> None:
    """Describes the frame after `command`, unless the user has a hook there."""
    # A command that failed here, even if caught, would make a `run` in progress return at once.
    if f'"hookpost-{command}"' not in gdb.execute("show user", to_string=True):
        call = f"__import__('sys').modules[{__name__!r}].describe_selected_frame()"
        gdb.execute(f"define hookpost-{command}\npython {call}\nend")


def _current() -> _engine.Backtraces | None:
    global _backtraces
    survey = _surveys.get(gdb.selected_inferior().num)
    if survey is None or not _enabled:
        return None
    key = target.identity(), gdb.selected_thread().is_running()
    if _backtraces is None or _backtraces[0] != key:
        _backtraces = key, _engine.Backtraces(SurveyedTarget(), survey.processor)
    return _backtraces[1]


def _lines(frame: gdb.Frame) -> list[Line]:
    # Asking for its type has gdb choose the frame's unwinder.
    if frame.type() != gdb.NORMAL_FRAME:
        return []
    backtraces = _current()
    pc, sp = target.read_registers(frame, ["pc", "sp"])
    if backtraces is None or pc is None or sp is None:
        return []
    return backtraces.lines(target.tid_of(gdb.selected_thread()), pc, sp)
