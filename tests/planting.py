"""Faults planted in a real core for a while."""

import contextlib
import struct

from harness import SHELL

PT_LOAD = 1


def _seek(file, address):
    file.seek(32)
    table, _, _, _, size, count = struct.unpack("<QQIHHH", file.read(26))
    file.seek(table)
    segments = struct.iter_unpack("<IIQQQQQQ", file.read(size * count))
    for kind, _, offset, start, _, length, _, _ in segments:
        if kind == PT_LOAD and start <= address < start + length:
            return file.seek(offset + address - start)
    raise AssertionError(f"the core lacks {address:#x}")


def peek(core, address, length):
    with core.path.open("rb") as file:
        _seek(file, address)
        return file.read(length)


def _poke(core, address, data):
    with core.path.open("r+b") as file:
        _seek(file, address)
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
