"""The Python API's view of a stack."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING

from ._engine import Error
from ._values import Held, Source, unbox, wrap

if TYPE_CHECKING:
    from ._engine import _Stack


@dataclass(frozen=True)
class Slot:
    """A local, operand, monitor or register. `unavailable` says why there is no `value`."""

    kind: str
    index: int
    name: str | None
    type: str | None
    value: Held
    unavailable: str | None


@dataclass(frozen=True)
class Frame:
    """A Java frame, as `StackTraceElement` has it."""

    class_name: str
    method: str
    file: str | None
    line: int
    kind: str | None
    hidden: bool
    slots: tuple[Slot, ...]
    read_slots: InitVar[Callable[[], tuple[Slot, ...]] | None] = None

    def __post_init__(self, read_slots: Callable[[], tuple[Slot, ...]] | None) -> None:
        self.__dict__["_read_slots"] = read_slots

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_read_slots": None}

    @property
    def locals(self) -> dict[str, Held]:
        """The variables that have a name and a value. They are read when first asked for."""
        read = self.__dict__["_read_slots"]
        slots: tuple[Slot, ...] = read() if read else self.slots
        named = (it for it in slots if it.kind == "local" and it.unavailable is None)
        return {it.name: unbox(it.value) for it in named if it.name}


def frames_of(
    owner: str, read: Callable[[bool], _Stack], slots: bool, source: Source
) -> Iterator[Frame]:
    """The frames that `read` gives, with or without slots. Those are read when first needed."""
    frames, error = read(slots)

    @functools.cache
    def all_slots() -> list[tuple[Slot, ...]]:
        full = frames if slots else read(True)[0]
        return [
            tuple(Slot(*it[:4], wrap(it[4], source), it[5]) for it in frame[6]) for frame in full
        ]

    def slots_of(number: int) -> tuple[Slot, ...]:
        return all_slots()[number]

    for number, frame in enumerate(frames):
        read_slots = functools.partial(slots_of, number)
        yield Frame(*frame[:6], read_slots() if slots else (), read_slots)
    if error:
        raise Error(f"the stack of {owner} is incomplete: {error}")
