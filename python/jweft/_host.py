"""What the engine asks of a debugger, and what the two plugins share."""

from __future__ import annotations

import os
from typing import Callable, NamedTuple, Protocol

from ._engine import Error, Stop

# A JVM takes these in normal work: null checks, safepoints, division by zero, closed sockets,
# jcmd's knock, and suspending or waking a thread. A real crash still stops, at its SIGABRT.
JVM_SIGNALS = ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGPIPE", "SIGQUIT", "SIGUSR2"]
# Java interrupts a blocked system call with this real-time signal.
WAKE_SIGNAL = 62
NO_TARGET = "there is no target. Attach to a Java process, or open its core"
RUNNING = "the target is running. Interrupt it first"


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

    def selected_thread(self) -> int | None: ...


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
