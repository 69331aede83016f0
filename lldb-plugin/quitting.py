"""Leaves a remote JVM running when lldb quits.

lldb detaches from a process that it has attached to, but kills one that it reached by `gdb-remote`.
"""

from __future__ import annotations

import lldb

from .target import Target


def register(debugger: lldb.SBDebugger) -> None:
    debugger.AddDestroyCallback(lambda _id: _detach_remote_jvms(debugger))


def _detach_remote_jvms(debugger: lldb.SBDebugger) -> None:
    for it in debugger:
        process = it.GetProcess()
        if not process.is_alive or process.GetCoreFile().fullpath:
            continue
        # The commands that ask the server go to the selected target.
        debugger.SetSelectedTarget(it)
        target = Target(it)
        if not target.is_remote():
            continue
        # A question would have to interrupt a running process, which a server may be unable to do.
        if process.is_running or not (target.server_started_it() or target.has_jvm() is False):
            process.Detach(False)
