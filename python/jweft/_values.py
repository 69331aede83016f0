"""The Python API's view of a Java object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Union

from . import _engine
from ._engine import Error, Stop

if TYPE_CHECKING:
    from ._engine import _Held

_PRIMITIVES = ("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double")
BOXES = {f"java.lang.{it}" for it in _PRIMITIVES}

# Gives a JVM's stop, for as long as that lasts.
Source = Callable[[], Stop]


@dataclass(frozen=True)
class Value:
    """A reference to an object, whose contents are read when asked for. `text` is a string's."""

    address: int
    class_name: str | None
    text: str | None
    source: InitVar[Source | None] = None

    def __post_init__(self, source: Source | None) -> None:
        # Not a field, so that `dataclasses.asdict` gives plain data.
        self.__dict__["_source"] = source

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_source": None}

    def _stop(self) -> Stop:
        source: Source | None = self.__dict__["_source"]
        if source is None:
            raise Error("this Value is a copy, and belongs to no Jvm")
        return source()

    def __getitem__(self, key: int | str) -> Held:
        """An element of an array or a list, a value of a map, or else a field."""
        if not isinstance(key, str) and not (isinstance(key, int) and -(2**63) <= key < 2**63):
            raise Error(f"{key!r} is no index, key or field's name")
        return unbox(wrap(_engine.member(self._stop(), self.address, key), self._stop))

    def __contains__(self, wanted: object) -> bool:
        """Whether it is among the elements or the keys. A string counts by its text."""
        if isinstance(wanted, str):
            return any(isinstance(it, Value) and it.text == wanted for it in self)
        return any(it == wanted for it in self)

    def __iter__(self) -> Iterator[Held]:
        """The elements of an array or a collection, or the keys of a map."""
        length = _engine.array_length(self._stop(), self.address)
        if length is not None:
            return (self[index] for index in range(length))
        is_map, entries = _engine.entries(self._stop(), self.address)
        return (unbox(at(key if is_map else value, self._stop)) for key, value in entries)

    def items(self) -> Iterator[tuple[Held, Held]]:
        """The keys of a map, each with its value."""
        is_map, entries = _engine.entries(self._stop(), self.address)
        if not is_map:
            raise Error(f"a {self.class_name} is no map")
        return (
            (unbox(at(key, self._stop)), unbox(at(value, self._stop))) for key, value in entries
        )

    def fields(self) -> dict[str, Held]:
        """The instance fields. A subclass's hides one of the same name."""
        fields = _engine.fields(self._stop(), self.address)
        return {name: unbox(wrap(held, self._stop)) for name, held in fields}

    def preview(self) -> str:
        """What it holds in one short line, as `jprint` shows it."""
        return _engine.preview(self._stop(), self.address)

    def path(self) -> str | None:
        """A shortest strong path to it from a root, if there is one. This reads the whole heap."""
        return _engine.strong_path(self._stop(), self.address)


Held = Union[bool, int, float, Value, None]


def wrap(held: _Held, source: Source) -> Held:
    return Value(*held, source) if isinstance(held, tuple) else held


def unbox(held: Held) -> Held:
    return held["value"] if isinstance(held, Value) and held.class_name in BOXES else held


def wrap_object(held: _Held, source: Source) -> Value | None:
    return Value(*held, source) if isinstance(held, tuple) else None


def at(address: int, source: Source) -> Value | None:
    return wrap_object(_engine.value_at(source(), address), source)
