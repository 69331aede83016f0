"""The Python API: a JVM, its threads, their frames and the frames' slots."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from . import _host
from ._engine import Error, Stop


@dataclass(frozen=True)
class Value:
    """A reference to an object. `text` is a string's."""

    address: int
    class_name: str | None
    text: str | None


@dataclass(frozen=True)
class Slot:
    """A local, operand, monitor or register. `unavailable` says why there is no `value`."""

    kind: str
    index: int
    name: str | None
    type: str | None
    value: bool | int | float | Value | None
    unavailable: str | None


@dataclass(frozen=True)
class Frame:
    """A Java frame, as `StackTraceElement` has it."""

    class_name: str
    method: str
    file: str | None
    line: int
    kind: str
    hidden: bool
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class Thread:
    """A Java thread. What is unreadable is `None`."""

    id: int | None
    name: str
    virtual: bool
    state: str | None
    address: int | None
    _jvm: Jvm = field(repr=False, compare=False)
    _index: int = field(repr=False, compare=False)

    def frames(self, *, hidden: bool = False, slots: bool = False) -> Iterator[Frame]:
        """The frames, innermost first. An incomplete stack raises `Error` after its last frame."""
        record = json.loads(self._jvm._stop().record(self._index, hidden, slots))
        yield from map(_frame, record["frames"])
        if record["error"]:
            raise Error(f"the stack of thread {self.id} is incomplete: {record['error']}")


class Jvm:
    """A JVM at one stop, from `open_core`, `attach` or `current`."""

    def __init__(self, stop: Stop, borrowed: bool) -> None:
        self._open: Stop | None = stop
        self._borrowed = borrowed
        self._owner = threading.get_ident()
        self._resumer = None if borrowed else stop.resumer()
        self._closed = False
        self._warnings: dict[str, None] = {}
        try:
            self.warnings()
        except BaseException:
            self.close()
            raise

    def threads(self, *, platform: bool = False) -> Iterator[Thread]:
        """The virtual threads that have not ended; with `platform`, the platform threads first."""
        for index in range(self._stop().list_threads()):
            thread = Thread(*self._stop().summary(index), self, index)
            if (platform or thread.virtual) and thread.state != "TERMINATED":
                yield thread

    def warnings(self) -> list[str]:
        """What the answers so far have lacked, such as threads that could not be listed."""
        self._warnings.update(dict.fromkeys(self._stop().take_warnings()))
        return list(self._warnings)

    def close(self) -> None:
        """Lets a process that `attach` stopped run again. Any thread may call it."""
        self._closed = True
        if self._resumer:
            # The engine's caches can be freed only by the thread that made them.
            if threading.get_ident() != self._owner:
                self._resumer.resume()
                return
            if self._open:
                self._open.close()
        self._open = self._resumer = None

    def __enter__(self) -> Jvm:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop(self) -> Stop:
        if self._closed or self._open is None:
            raise Error("this Jvm is closed")
        if not self._borrowed and threading.get_ident() != self._owner:
            raise Error("this Jvm belongs to the thread that opened it; others may only close it")
        if self._borrowed and self._open is not _host.require():
            raise Error("the debugger's target has run or changed. Call jweft.current() again")
        return self._open


def open_core(
    path: str | PathLike[str],
    *,
    jdk: str | PathLike[str] | None = None,
    sysroot: str | PathLike[str] | None = None,
) -> Jvm:
    """The JVM in a core file."""
    return Jvm(Stop.of_core(path, jdk, sysroot), borrowed=False)


def attach(pid: int, *, max_idle: float = 10) -> Jvm:
    """The JVM in a live process, which stands still until the `Jvm` is closed.

    It also runs on if the `Jvm` goes unused for `max_idle` seconds, and later calls raise `Error`.
    """
    return Jvm(Stop.of_process(pid, max_idle), borrowed=False)


def current() -> Jvm:
    """The JVM in the debugger's selected target. It can be used until the target runs."""
    return Jvm(_host.require(), borrowed=True)


def _frame(record: dict[str, Any]) -> Frame:
    fields = (record[name] for name in ("class", "method", "file", "line", "kind", "hidden"))
    class_name, method, file, line, kind, hidden = fields
    slots = tuple(map(_slot, record.get("slots", ())))
    return Frame(class_name, method, file, line, kind, hidden, slots)


def _slot(record: dict[str, Any]) -> Slot:
    value = record.get("value")
    if isinstance(value, dict):
        value = Value(int(value["address"], 16), value.get("class"), value.get("text"))
    elif isinstance(value, str):
        # JSON has no number for NaN or an infinity.
        value = float(value)
    kind, index, name, type_ = (record["kind"], record["index"], record["name"], record["type"])
    return Slot(kind, index, name, type_, value, record.get("unavailable"))
