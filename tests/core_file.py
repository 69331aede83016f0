"""The layout of an ELF core, for tests that plant faults in one."""

import struct

PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
PT_LOAD = 1


def program_headers(path):
    with path.open("rb") as file:
        offset, count = struct.unpack("<32xQ16xH", file.read(58))
        file.seek(offset)
        return list(PROGRAM_HEADER.iter_unpack(file.read(count * PROGRAM_HEADER.size)))


def load_segments(path):
    """The address, offset and length of each run of memory that the file holds, by address."""
    headers = program_headers(path)
    return sorted((it[3], it[2], it[5]) for it in headers if it[0] == PT_LOAD and it[5])
