"""The Python API: a JVM, its threads and frames, its heap, and the verdict on it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

from . import _engine, _host
from ._answers import Bottleneck, ClassUse, Collections, Finding, Info, Resource, Retainer
from ._engine import Error, Stop
from ._frames import Frame, frames_of
from ._values import Held, Value, at, unbox, wrap, wrap_object

if TYPE_CHECKING:
    from ._engine import _Stack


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
        source = self._jvm._stop

        def read(with_slots: bool) -> _Stack:
            return _engine.frames(source(), self._index, hidden, with_slots)

        return frames_of(f"thread {self.id}", read, slots, source)

    def context(self) -> list[tuple[str, str]]:
        """Its thread-locals, scoped values and logging context, each as a name and a text."""
        return _engine.context(self._jvm._stop(), self._index)


@dataclass(frozen=True)
class Task:
    """A coroutine, a chain of futures or other work that has no thread."""

    kind: str
    address: int
    name: str
    state: str | None
    parent: int | None
    _jvm: Jvm = field(repr=False, compare=False)
    _stack: _Stack = field(repr=False, compare=False)

    def frames(self, *, slots: bool = False) -> Iterator[Frame]:
        """The frames, innermost first. An incomplete stack raises `Error` after its last frame."""
        source = self._jvm._stop

        def read(with_slots: bool) -> _Stack:
            return _engine.task_slots(source(), self.address) if with_slots else self._stack

        return frames_of(f"task {self.address:#x}", read, slots, source)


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

    def tasks(self) -> Iterator[Task]:
        """What `vthreads --async` lists. This reads the whole heap."""
        tasks, stacks = _engine.tasks(self._stop())
        return (Task(*it[:5], self, stacks[it[5]]) for it in tasks)

    def evaluate(self, expression: str) -> Held:
        """The value of one of `jprint`'s expressions that begins with a class or an address."""
        return unbox(wrap(_engine.evaluate(self._stop(), expression), self._stop))

    def classes(self, *, live: bool = False) -> list[ClassUse]:
        """What fills the heap, the largest first; with `live`, without the garbage."""
        return [ClassUse(*it) for it in _engine.classes(self._stop(), live)]

    def instances(self, pattern: str, *, live: bool = False) -> Iterator[Value]:
        """The instances of the classes whose names match a regular expression."""
        found = (at(it, self._stop) for it in _engine.instances(self._stop(), pattern, live))
        return (it for it in found if it)

    def retainers(self) -> list[Retainer]:
        """What keeps the most memory alive, the largest first."""
        found = _engine.retainers(self._stop())
        return [Retainer(*it[:3], wrap_object(it[3], self._stop), it[4]) for it in found]

    def properties(self, *, secrets: bool = False) -> dict[str, str]:
        """The system properties. Without `secrets`, those that look like one are masked."""
        return dict(_engine.properties(self._stop(), secrets))

    def info(self, *, secrets: bool = False) -> Info:
        """How it was started, and its use of memory. Without `secrets`, those are masked."""
        facts = _engine.info(self._stop(), secrets)
        return Info(**{**facts, "collections": [Collections(*it) for it in facts["collections"]]})

    def findings(self) -> list[Finding]:
        """The hangs that `vthreads why` finds. Check `warnings` before you trust an empty list."""
        return [Finding(*it) for it in _engine.findings(self._stop())]

    def bottlenecks(self) -> list[Bottleneck]:
        """Where threads wait behind others that may yet move."""
        return [Bottleneck(it[0], *it[2:]) for it in _engine.bottlenecks(self._stop())]

    def resources(self) -> list[Resource]:
        """All that some thread waits for."""
        found = _engine.resources(self._stop())
        return [Resource(it[0], wrap_object(it[1], self._stop), *it[2:]) for it in found]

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
