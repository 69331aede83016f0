"""Shows Java frames: in `bt`, to a DAP client, and after `up`, `down`, `frame` or a stop.

While any frame filter is enabled, gdb prints every frame by other code than usual, and that code
leaves out facts: for MI it gives no `fullname`, by which an IDE finds a C source. So jweft's filter
runs for `bt` and DAP alone, and `NativeFrame` makes up for what `bt` would lose.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import gdb
import gdb.frames
from gdb.FrameDecorator import FrameDecorator

from .._host import Line, describe_line
from . import backtrace, hooks, selection, values
from .backtrace import NAME

FRAME_COMMANDS = ["up", "down", "frame"]
# `bt` and `where` are aliases of the first.
BACKTRACE_COMMANDS = ["backtrace", "info stack"]
# Lines a name up with those that follow a frame's number and address.
INDENT = " " * len("#10 0x0000000000000000 in ")

# gdb calls this by its name for `bt` and for MI's stack commands. DAP does not use it.
_execute_frame_filters = gdb.frames.execute_frame_filters
_in_backtrace = False


class JavaLine(FrameDecorator):
    """One of the Java methods that share a frame."""

    def __init__(self, base: FrameDecorator, line: Line, is_first: bool) -> None:
        super().__init__(base)
        self._function, self._file, self._line, _ = self._whole = line
        self.is_first = is_first

    def function(self) -> str:
        return self._function

    def filename(self) -> str | None:
        return self._file

    def line(self) -> int | None:
        return self._line

    def frame_args(self) -> None:
        return None

    def frame_locals(self) -> list[values.Variable]:
        return [values.Variable(*it) for it in backtrace.variables(self._whole)]


class UnnumberedLine(FrameDecorator):
    """A frame's second or later method in `bt`, where gdb numbers only the first."""

    def address(self) -> None:
        return None

    def function(self) -> str:
        return f"{INDENT}{super().function()}"


class NativeFrame(FrameDecorator):
    """A frame in `bt` as gdb prints it without filters.

    gdb asks for each part just before it prints that, so a method may write what no value can say.
    """

    def address(self) -> int | None:
        return None if self._is_marker() else super().address()

    def function(self) -> str:
        return str(
            super().function() if self._is_marker() else self.inferior_frame().name() or "??"
        )

    def filename(self) -> str | None:
        frame = self.inferior_frame()
        if self._is_marker():
            return None
        if source := frame.find_sal().symtab:
            return _displayed(source)
        if library := gdb.solib_name(frame.pc()):
            gdb.write(f" from {library}")
        return None

    def frame_locals(self) -> list[Local] | None:
        try:
            block = self.inferior_frame().block()
        except RuntimeError:
            gdb.write("No symbol table info available.\n")
            return None
        # gdb 13 would go on into the function that this one is inlined in.
        symbols = []
        while block and not block.is_static:
            symbols += [it for it in block if _is_local(it)]
            block = None if block.function else block.superblock
        if not symbols:
            gdb.write("No locals.\n")
        return [Local(it) for it in symbols]

    def _is_marker(self) -> bool:
        """Whether this is `<signal handler called>` or `<function called from gdb>`."""
        return self.inferior_frame().type() in (gdb.DUMMY_FRAME, gdb.SIGTRAMP_FRAME)


class Local:
    """A variable that gdb reads by itself."""

    def __init__(self, symbol: gdb.Symbol) -> None:
        self._symbol = symbol

    def symbol(self) -> gdb.Symbol:
        return self._symbol

    def value(self) -> None:
        return None


class FrameFilter:
    """Puts the Java methods that run in a frame of generated code in its place."""

    def __init__(self) -> None:
        self.name = NAME
        self.priority = 100
        self.enabled = True

    def filter(self, frames: Iterable[FrameDecorator]) -> Iterator[FrameDecorator]:
        for frame in frames:
            # OpenJ9 loads three libraries called libjvm.so, and each has this filter.
            lines = [] if isinstance(frame, JavaLine) else backtrace.lines(frame.inferior_frame())
            yield from [JavaLine(frame, it, not index) for index, it in enumerate(lines)] or [frame]


class Switch(gdb.Parameter):
    """When on, bt, up, down and frame go through Java frames and name them."""

    set_doc = "Set whether backtraces show Java frames."
    show_doc = "Show whether backtraces show Java frames."

    def __init__(self) -> None:
        super().__init__("java-frames", gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.value = True

    def get_set_string(self) -> str:
        backtrace.enabled = self.value
        backtrace.forget()
        backtrace.refresh()
        gdb.invalidate_cached_frames()
        return ""

    def get_show_string(self, value: str) -> str:
        return f"Showing Java frames in backtraces is {value}."


def register(library: gdb.Objfile) -> None:
    """Starts on a JVM whose library has just loaded."""
    library.frame_filters[NAME] = FrameFilter()
    if gdb.frames.execute_frame_filters is not _filter_frames:
        gdb.frames.execute_frame_filters = _filter_frames
        for command in FRAME_COMMANDS:
            hooks.add("hookpost", command, _after_move)
        for command in BACKTRACE_COMMANDS:
            hooks.add("hook", command, lambda: _set_in_backtrace(True))
            hooks.add("hookpost", command, lambda: _set_in_backtrace(False))
        hooks.add("hookpost", "thread", selection.follow_gdb)
        hooks.add("hookpost", "info locals", _show_java_locals)


def describe_selected_frame() -> None:
    """Names the selected frame's Java methods. gdb applies frame filters only to backtraces."""
    for line in _selected_lines():
        gdb.write(f"    {describe_line(line)}\n")


def _after_move() -> None:
    selection.follow_gdb()
    describe_selected_frame()


def _show_java_locals() -> None:
    if any(line[3] is not None for line in _selected_lines()):
        try:
            gdb.execute("jlocals")
        except gdb.error as error:
            gdb.write(f"jweft: {error}\n", gdb.STDERR)


def _selected_lines() -> list[Line]:
    thread = gdb.selected_thread()
    # Asking for a frame makes gdb 13 unwind its caller, which each `next` in C would pay for.
    if not (thread and thread.is_stopped()) or backtrace.is_plain_c(gdb.parse_and_eval("$pc")):
        return []
    return backtrace.lines(gdb.selected_frame())


def _set_in_backtrace(value: bool) -> None:
    """Hooks call this, since gdb does not tell a filter whether `bt` or MI is asking."""
    global _in_backtrace
    _in_backtrace = value


def _filter_frames(newest: gdb.Frame, low: int, high: int) -> Iterator[FrameDecorator] | None:
    """The frames to print, or `None` to have gdb print them as it does without filters."""
    # Where the user's own hook has taken the place of ours, any request may be a `bt`.
    is_backtrace = _in_backtrace or not hooks.is_ours("hook-backtrace")
    # A `bt` that is interrupted runs no hook afterwards.
    _set_in_backtrace(False)
    ours = [it for library in gdb.objfiles() if (it := library.frame_filters.get(NAME))]
    ours = [it for it in ours if it.enabled]
    try:
        for it in ours:
            it.enabled = False
        others: Iterator[FrameDecorator] | None = _execute_frame_filters(newest, low, high)
    finally:
        for it in ours:
            it.enabled = True
    if not (ours and is_backtrace and backtrace.enabled):
        return others
    frames = _execute_frame_filters(newest, low, high)
    return (_for_console(it, others is None) for it in frames)


def _for_console(frame: FrameDecorator, is_only_filter: bool) -> FrameDecorator:
    if isinstance(frame, JavaLine):
        return frame if frame.is_first else UnnumberedLine(frame)
    return NativeFrame(frame) if is_only_filter else frame


def _displayed(source: gdb.Symtab) -> str:
    """A source file's name as `set filename-display` asks."""
    style = gdb.parameter("filename-display")
    name: str = source.fullname() if style == "absolute" else source.filename
    return name.rpartition("/")[2] if style == "basename" else name


def _is_local(symbol: gdb.Symbol) -> bool:
    kinds = (gdb.SYMBOL_LOC_OPTIMIZED_OUT, gdb.SYMBOL_LOC_CONST)
    return not symbol.is_argument and (symbol.is_variable or symbol.addr_class in kinds)
