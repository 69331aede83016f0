"""What the Python API says of a heap, a JVM's settings and its hangs, as plain data."""

from __future__ import annotations

from dataclasses import dataclass

from ._values import Value


@dataclass(frozen=True)
class ClassUse:
    """The instances of one class, and their own size."""

    name: str
    instances: int
    bytes: int


@dataclass(frozen=True)
class Retainer:
    """What keeps much alive, such as a `value` or so many `threads` with one stack."""

    name: str
    bytes: int
    objects: int
    value: Value | None
    threads: int | None


@dataclass(frozen=True)
class Finding:
    """A hang, with those to blame and those stuck behind: threads by id, and tasks by address."""

    kind: str
    proven: bool
    explanation: str
    threads: list[int]
    stuck: list[int]
    tasks: list[int]
    stuck_tasks: list[int]


@dataclass(frozen=True)
class Bottleneck:
    """Threads and tasks that are stuck behind others that may yet move."""

    kind: str
    explanation: str
    threads: list[int]
    stuck: list[int]
    tasks: list[int]
    stuck_tasks: list[int]


@dataclass(frozen=True)
class Resource:
    """Something that threads wait for, with the ids of its holders and its waiters."""

    kind: str
    value: Value | None
    name: str | None
    peer: str | None
    holders: list[int]
    waiters: list[int]
    holding_tasks: list[int]
    waiting_tasks: list[int]


@dataclass(frozen=True)
class Collections:
    """The collections of one kind."""

    name: str
    count: int
    seconds: float | None


@dataclass(frozen=True)
class Info:
    """What `jinfo` shows. `started` is in seconds, as `time.time()` gives them."""

    name: str
    version: str
    collector: str | None
    pid: int | None
    started: float | None
    command: str | None
    options: list[str]
    flags: dict[str, str]
    heap_used: int | None
    heap_limit: int | None
    metaspace_used: int | None
    collections: list[Collections]
