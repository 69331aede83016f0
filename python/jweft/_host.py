"""What the engine asks of a debugger, and what the two plugins share."""

from __future__ import annotations

import os
from typing import Callable, NamedTuple, Optional, Protocol

from . import _engine
from ._engine import Error, Stop

# A JVM takes these in normal work: null checks, safepoints, division by zero, closed sockets,
# jcmd's knock, and suspending or waking a thread. A real crash still stops, at its SIGABRT.
JVM_SIGNALS = ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGPIPE", "SIGQUIT", "SIGUSR2"]
# Java interrupts a blocked system call with this real-time signal.
WAKE_SIGNAL = 62
NO_TARGET = "there is no target. Attach to a Java process, or open its core"
RUNNING = "the target is running. Interrupt it first"
# The structures that JNI's types point to. C has only the first, and the two ids.
JNI_POINTEES = r"_j(object|class|string|throwable|array|[a-z]+Array|methodID|fieldID)"
JNI_IDS = ("_jmethodID", "_jfieldID")

# A function, its file and its line number, and which of its OS thread's Java frames it is.
Line = tuple[str, Optional[str], Optional[int], Optional[int]]


class Description(NamedTuple):
    """What a target is, and where the debugger finds its files."""

    processor: str
    pid: int
    is_local: bool
    core: str | None
    # For a remote target, in the form of /proc/PID/maps.
    maps: bytes
    sysroot: str | None
    libraries: list[str]


class Target(Protocol):
    """A debugger's process or core."""

    def describe(self) -> Description:
        """Raises `Error` if there is nothing to read."""

    def read_into(self, address: int, buffer: memoryview) -> bool:
        """Fills the whole buffer, or returns false."""

    def threads(self) -> list[tuple[int, str | None]]:
        """Each OS thread's id and name."""

    def registers(self, tid: int, names: list[str]) -> list[int | None]:
        """The registers of a thread's innermost frame."""

    def fetch_file(self, path: str) -> bytes | None:
        """A file of a remote target's machine."""


class Selection(NamedTuple):
    """The debugger's selected thread and frame, and the Java ones if the user has chosen those."""

    os_tid: int | None
    # `None` for the innermost frame.
    sp: int | None
    # Which of the OS thread's Java frames it shows, hidden ones counted, if it shows any.
    activation: int | None
    thread_id: int | None
    frame: int | None


class Chosen(NamedTuple):
    """A Java frame that the user has selected."""

    thread_id: int
    frame: int
    os_tid: int | None
    # Which of that OS thread's Java frames it is, hidden ones counted.
    activation: int | None
    names_thread: bool


class Console(Protocol):
    """The user's side of one command."""

    def is_terminal(self) -> bool: ...

    def has_colour(self) -> bool: ...

    def write(self, text: str) -> None: ...

    def warn(self, line: str) -> None: ...

    def check_interrupt(self) -> None:
        """Raises `KeyboardInterrupt` after Ctrl-C."""

    def evaluate(self, expression: str) -> int:
        """Raises `Error` with the debugger's complaint."""

    def selection(self) -> Selection: ...

    def select(self, chosen: tuple[int, int, int | None, int | None, bool]) -> None:
        """Takes the fields of `Chosen`."""

    def variable(self, name: str) -> tuple[int, bool] | None:
        """A `$register`, or a C variable that is a JNI reference; and whether it is a local."""

    def source_path(self) -> list[str]: ...


class Anchor(NamedTuple):
    """Where the debugger's own selection is."""

    process: object
    os_tid: int
    level: int


class JavaSelection:
    """The chosen Java thread and frame, which hold until the debugger's own selection moves."""

    def __init__(self) -> None:
        self._kept: tuple[Anchor, Chosen] | None = None

    def is_kept(self) -> bool:
        return self._kept is not None

    def keep(self, anchor: Anchor, chosen: Chosen) -> None:
        if (
            self._kept
            and self._kept[1].thread_id == chosen.thread_id
            and self._kept[1].names_thread
        ):
            chosen = chosen._replace(names_thread=True)
        self._kept = anchor, chosen

    def drop_unmounted(self) -> None:
        if self._kept and self._kept[1].os_tid is None:
            self._kept = None

    def at(self, anchor: Anchor) -> tuple[int | None, int | None]:
        """The thread's id and the frame's number."""
        if self._kept and self._kept[0] == anchor:
            return self._kept[1].thread_id, self._kept[1].frame
        self._kept = None
        return None, None

    def carry_over(self, anchor: Anchor, is_interrupt: bool) -> None:
        """At a new stop only a thread that the user named stays, unless another caused the stop."""
        if self._kept:
            old, chosen = self._kept
            is_same = old.process == anchor.process and (
                is_interrupt or old.os_tid == anchor.os_tid
            )
            self._kept = (
                (anchor, chosen._replace(frame=0)) if is_same and chosen.names_thread else None
            )


class Stops:
    """Keeps what the engine has read for as long as the target stays as it is."""

    def __init__(self) -> None:
        self._key: object = None
        self._stop: Stop | None = None

    def at(self, key: object, target: Callable[[], Target]) -> Stop:
        """The stop that `key` names."""
        if self._stop is None or key != self._key:
            self.forget()
            self._key, self._stop = key, Stop(target())
        return self._stop

    def forget(self) -> None:
        self._stop = None


def complete(name: str, before: list[str], partial: str, console: Console) -> list[str] | str:
    """The words that `partial` may grow into, or the kind of word for the debugger to complete."""
    found = _engine.complete(name, before, partial)
    try:
        if found == "java":
            return require().complete_expression(partial, console)
        if found == "thread":
            return [it for it in map(str, require().running_ids()) if it.startswith(partial)]
    except Error:
        return []
    return found


def describe_line(line: Line) -> str:
    function, file, number, _ = line
    place = f" at {file}" if file else ""
    return f"{function}{place}{f':{number}' if file and number else ''}"


def signals_note(names: list[str]) -> str:
    return f"jweft: these signals, which a JVM uses, now pass without a stop: {' '.join(names)}"


def colour_is_wanted() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb"


# Set by the plugin that loads.
current_stop: Callable[[], Stop] | None = None


def require() -> Stop:
    """The debugger's target at its present stop."""
    if current_stop is None:
        raise Error("jweft is not loaded in a debugger. Use jweft.open_core or jweft.attach")
    return current_stop()
