"""An lldb target, as `_host.Target`."""

from __future__ import annotations

import os
import re
from pathlib import Path

import lldb

from .. import _engine, _host
from .._engine import Error
from . import changes


class Target:
    """A target with its process or core."""

    def __init__(self, target: lldb.SBTarget) -> None:
        self._target, self._process = target, target.GetProcess()
        self._error = lldb.SBError()
        self.identity = changes.identity(target)
        # What the engine has read: hashes by address and length, and registers by thread.
        self._lent_memory: dict[tuple[int, int], int] = {}
        self._lent_registers: dict[int, tuple[list[str], list[int | None]]] = {}
        self._version: str | None = None

    def watch(self) -> Target:
        """Starts to notice writes, for `has_changed`."""
        self._version = changes.memory_version(self._target)
        return self

    def describe(self) -> _host.Description:
        state = self._process.GetState()
        if state in (lldb.eStateRunning, lldb.eStateStepping):
            raise Error(_host.RUNNING)
        if state not in (lldb.eStateStopped, lldb.eStateCrashed):
            raise Error(_host.NO_TARGET)
        if not (self._process.GetCoreFile().fullpath or changes.is_attached(self._target)):
            raise Error(_host.NO_TARGET)
        return self.description()

    def description(self) -> _host.Description:
        """Runs lldb's commands, so a frame provider must not call it."""
        core, pid = self._process.GetCoreFile().fullpath or None, self._process.GetProcessID()
        is_local = not core and _is_traced_by_our_server(pid)
        return _host.Description(
            processor=self._target.GetTriple(),
            pid=pid,
            is_local=is_local,
            core=core,
            maps=b"" if core or is_local else self._remote_maps(pid),
            sysroot=self._sysroot(),
            libraries=self.libraries(),
        )

    def libraries(self) -> list[str]:
        return [module.file.fullpath for module in self._target.modules if module.file]

    def read_into(self, address: int, buffer: memoryview) -> bool:
        data = self._process.ReadMemory(address, len(buffer), self._error)
        if data is None or len(data) != len(buffer):
            return False
        buffer[:] = data
        self._lent_memory[address, len(data)] = hash(data)
        return True

    def threads(self) -> list[tuple[int, str | None]]:
        return [(thread.GetThreadID(), _printable(thread.GetName())) for thread in self._process]

    def registers(self, tid: int, names: list[str]) -> list[int | None]:
        values = self._registers(tid, names)
        self._lent_registers[tid] = names, values
        return values

    def fetch_file(self, path: str) -> bytes | None:
        """lldb passes on only text from the server, so the engine looks on this machine."""
        return None

    def has_changed(self) -> bool:
        """Whether the user has detached, or written to what the engine has read. Usually quick."""
        version = changes.memory_version(self._target)
        if version == self._version:
            return False
        if version is None or self.registers_have_changed():
            return True
        for (address, length), digest in self._lent_memory.items():
            if hash(self._process.ReadMemory(address, length, self._error)) != digest:
                return True
        self._version = version
        return False

    def registers_have_changed(self) -> bool:
        lent = self._lent_registers.items()
        return any(self._registers(tid, names) != values for tid, (names, values) in lent)

    def is_remote(self) -> bool:
        """Whether this live process is behind a server that lldb did not start."""
        return not _is_traced_by_our_server(self._process.GetProcessID())

    def server_started_it(self) -> bool:
        return "response: 0\n" in self._command("process plugin packet send qAttached")

    def has_jvm(self) -> bool | None:
        """Whether this live process has loaded a JVM; `None` if its server does not tell."""
        libraries = [module.file.basename or "" for module in self._target.modules]
        if not any(map(_engine.is_jvm_library, libraries)) and self.is_remote():
            try:
                maps = os.fsdecode(self._remote_maps(self._process.GetProcessID()))
            except Error:
                return None
            libraries = [line.removesuffix(" (deleted)") for line in maps.splitlines()]
        return any(map(_engine.is_jvm_library, libraries)) if libraries else None

    def _registers(self, tid: int, names: list[str]) -> list[int | None]:
        frame = self._process.GetThreadByID(tid).GetFrameAtIndex(0)
        values = map(frame.FindRegister, names)
        return [it.GetValueAsUnsigned() if it.GetError().Success() else None for it in values]

    def _command(self, line: str) -> str:
        result = lldb.SBCommandReturnObject()
        self._target.GetDebugger().GetCommandInterpreter().HandleCommand(line, result)
        return result.GetOutput() or ""

    def _sysroot(self) -> str | None:
        found = re.search(r"(?m)^ *Sysroot: (.+)$", self._command("platform status"))
        return found[1] if found else None

    def _packet(self, request: str) -> tuple[int, str]:
        """The number and the text in the server's reply to a file request."""
        reply = self._command(f"process plugin packet send vFile:{request}")
        found = re.search(r"(?s)response: F([0-9a-f]+)(?:;(.*))?\n", reply)
        return (int(found[1], 16), found[2] or "") if found else (-1, "")

    def _remote_maps(self, pid: int) -> bytes:
        """Asks the server itself: behind gdbserver lldb knows neither regions nor libraries."""
        file, _ = self._packet(f"open:{f'/proc/{pid}/maps'.encode().hex()},0,0")
        if file < 0:
            raise Error(f"the server does not hand over /proc/{pid}/maps. Use gdbserver")
        maps = bytearray()
        try:
            while (piece := self._packet(f"pread:{file:x},1000,{len(maps):x}"))[0] > 0:
                maps += piece[1].encode(errors="surrogateescape")[: piece[0]].ljust(piece[0])
        finally:
            self._packet(f"close:{file:x}")
        return bytes(maps)


def _printable(name: str | None) -> str | None:
    """The kernel cuts a name at 15 bytes, even within a character."""
    return name and name.encode(errors="replace").decode()


def _is_traced_by_our_server(pid: int) -> bool:
    """Whether /proc/PID is the target. lldb reaches local and remote processes alike."""

    def status(pid: int, field: bytes) -> int:
        found = re.search(rb"(?m)^%b:\s*(\d+)" % field, Path(f"/proc/{pid}/status").read_bytes())
        return int(found[1]) if found else 0

    try:
        return status(status(pid, b"TracerPid"), b"PPid") == os.getpid()
    except OSError:
        return False
