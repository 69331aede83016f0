"""Faults planted in a real core for a while."""

import contextlib
import struct

from core_file import load_segments
from harness import SHELL, named


def _offset(core, address):
    for start, offset, length in load_segments(core.path):
        if start <= address < start + length:
            return offset + address - start
    raise AssertionError(f"the core lacks {address:#x}")


def peek(core, address, length):
    with core.path.open("rb") as file:
        file.seek(_offset(core, address))
        return file.read(length)


def _poke(core, address, data):
    with core.path.open("r+b") as file:
        file.seek(_offset(core, address))
        file.write(data)


@contextlib.contextmanager
def planted(core, address, length, change):
    """The core with `change` made to some of its bytes."""
    before = peek(core, address, length)
    after = change(before)
    assert after != before and len(after) == length
    _poke(core, address, after)
    try:
        yield
    finally:
        _poke(core, address, before)


def replaced(core, address, form, old, new):
    """The object at `address` with another value in the field that holds `old`."""
    [record] = SHELL.run(core, f"jobject --json {address}").records("object")
    old, new = (struct.pack(form, value) for value in (old, new))
    return planted(core, int(address, 16), record["size"], lambda it: it.replace(old, new))


def field(core, address, name):
    """A field's value: a number, or an object's address."""
    [record] = SHELL.run(core, f"jobject --json {address}").ok().records("object")
    value = named(record["fields"], name)["value"]
    return value["address"] if isinstance(value, dict) else value
