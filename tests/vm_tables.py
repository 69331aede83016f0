"""Finds the rows of HotSpot's layout tables in a live JVM, to rename one in its core."""

import re
import struct
import subprocess
from pathlib import Path

from harness import require
from planting import planted


def name_pointers(jvm):
    """Where each field, type, constant and flag has the pointer to its name, by that name."""
    maps = Path(f"/proc/{jvm.pid}/maps").read_text()
    base, library = re.search(r"(?m)^(\w+)-.* (/.*/libjvm.so)$", maps).groups()
    listing = subprocess.check_output([require("nm"), "-D", library], text=True)
    symbols = {
        name: int(base, 16) + int(offset, 16)
        for offset, name in re.findall(r"(\w+) \w gHotSpotVM(\w+)", listing)
    }
    with open(f"/proc/{jvm.pid}/mem", "rb", buffering=0) as memory:

        def read(address, length):
            memory.seek(address)
            return memory.read(length)

        def word(address):
            return struct.unpack("<Q", read(address, 8))[0]

        def text(slot):
            return read(word(slot), 128).split(b"\0")[0].decode()

        def rows(table, *columns):
            offsets = [word(symbols[f"{table}Entry{column}Offset"]) for column in columns]
            row = word(symbols[f"{table}s"])
            while word(row + offsets[0]):
                yield [row + offset for offset in offsets]
                row += word(symbols[f"{table}EntryArrayStride"])

        found, values = {}, {}
        for owner, field, *places in rows("Struct", "TypeName", "FieldName", "Offset", "Address"):
            name = f"{text(owner)}::{text(field)}"
            found[name], values[name] = field, max(map(word, places))
        for name, size in rows("Type", "TypeName", "Size"):
            found[text(name)], values[text(name)] = name, word(size)
        for table in ("IntConstant", "LongConstant"):
            found |= {text(name): name for [name] in rows(table, "Name")}
        first = word(values["JVMFlag::flags"]) + values["JVMFlag::_name"]
        for index in range(word(values["JVMFlag::numFlags"]) - 1):
            name = first + index * values["JVMFlag"]
            found[text(name)] = name
    return found


def renamed(core, pointer):
    """The core with the name at `pointer` short of its first letter."""
    return planted(core, pointer, 8, lambda old: struct.pack("<Q", struct.unpack("<Q", old)[0] + 1))
