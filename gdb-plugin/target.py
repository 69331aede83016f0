"""gdb's selected inferior, as `_host.Target`."""

from __future__ import annotations

import ast
import os
import re
import tempfile

import gdb

from .. import _host
from .._engine import Error

WORD_MASK = (1 << 64) - 1


def tid_of(thread: gdb.InferiorThread) -> int:
    pid, lwp, tid = thread.ptid
    return int(lwp or tid or pid)


def connection_type() -> str | None:
    connection = gdb.selected_inferior().connection
    return connection.type if connection else None


def output_of(command: str) -> str:
    """What one of gdb's commands prints."""
    text: str = gdb.execute(command, to_string=True)
    if not text.startswith('~"'):
        return text
    # While gdb 18 runs an MI command, it wraps what it captures in MI's console records.
    return re.sub(r'~(".*")\n', lambda it: os.fsdecode(ast.literal_eval(f"b{it[1]}")), text)


def identity() -> object:
    """Changes when another target is selected, or its files are looked for elsewhere."""
    inferior = gdb.selected_inferior()
    return inferior.num, inferior.connection_num, inferior.pid, gdb.parameter("sysroot")


def read_registers(frame: gdb.Frame | gdb.PendingFrame, names: list[str]) -> list[int | None]:
    def read(name: str) -> int | None:
        try:
            return int(frame.read_register(name)) & WORD_MASK
        except gdb.error:
            return None

    return [read(name) for name in names]


class Target:
    """The inferior that is selected when this is made."""

    def __init__(self) -> None:
        self._inferior = gdb.selected_inferior()
        self._threads: dict[int, gdb.InferiorThread] = {}

    def describe(self) -> _host.Description:
        if any(thread.is_running() for thread in self._inferior.threads()):
            raise Error(_host.RUNNING)
        return self.description()

    def description(self) -> _host.Description:
        """Runs gdb's commands, so an unwinder must not call it."""
        kind, pid = connection_type(), self._inferior.pid
        if kind is None or not self._inferior.threads():
            raise Error(_host.NO_TARGET)
        is_remote = kind not in ("native", "core")
        sysroot = gdb.parameter("sysroot") or ""
        return _host.Description(
            processor=self._inferior.architecture().name(),
            pid=pid,
            is_local=kind == "native",
            core=_core_path() if kind == "core" else None,
            maps=(self.fetch_file(f"/proc/{pid}/maps") or b"") if is_remote else b"",
            sysroot=sysroot if sysroot and not sysroot.startswith("target:") else None,
            libraries=[library.filename for library in gdb.objfiles() if library.filename],
        )

    def read_into(self, address: int, buffer: memoryview) -> bool:
        try:
            buffer[:] = self._inferior.read_memory(address, len(buffer)).cast("B")
        except gdb.MemoryError:
            return False
        return True

    def threads(self) -> list[tuple[int, str | None]]:
        self._threads = {tid_of(thread): thread for thread in self._inferior.threads()}
        # The engine asks /proc for a name only when it needs one.
        is_local = connection_type() == "native"
        return [(tid, None if is_local else name_of(it)) for tid, it in self._threads.items()]

    def registers(self, tid: int, names: list[str]) -> list[int | None]:
        selected, frame = gdb.selected_thread(), gdb.selected_frame()
        try:
            self._threads[tid].switch()
            return read_registers(gdb.newest_frame(), names)
        except gdb.error:
            return []
        finally:
            selected.switch()
            frame.select()

    def fetch_file(self, path: str) -> bytes | None:
        # The path comes from the target, and must stay one argument of one command.
        if not path.isprintable():
            return None
        with tempfile.NamedTemporaryFile() as copy:
            try:
                gdb.execute(f"remote get {_quoted(path)} {_quoted(copy.name)}", to_string=True)
            except gdb.error:
                return None
            return copy.read()


def name_of(thread: gdb.InferiorThread) -> str | None:
    try:
        return str(thread.name) if thread.name else None
    except UnicodeDecodeError:
        # The kernel cuts a name at 15 bytes, even within a character.
        return None


def _quoted(word: str) -> str:
    return re.sub(r"""([\s"'\\])""", r"\\\1", word)


def _core_path() -> str:
    listing = output_of("info files")
    found = re.search(r"Local core dump file:\s+`(.*)',\s+file type", listing)
    if not found:
        raise Error("gdb does not say which core it has open. Use `jweft --core` in a shell")
    return os.path.abspath(found[1])
