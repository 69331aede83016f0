"""Keeps `continue` usable in a JVM, which takes SIGSEGV in normal work."""

from __future__ import annotations

import lldb

from .. import _engine, _host


class StopHook:
    """At a live JVM's first stop, lets its signals pass. The user's own settings hold after it."""

    def __init__(self, _target: lldb.SBTarget, _arguments: object, _namespace: object) -> None:
        self._done: set[int] = set()

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        """Whether to stay stopped."""
        process, thread = context.process, context.thread
        if process.GetUniqueID() in self._done or process.GetCoreFile().fullpath:
            return True
        if not any(_engine.is_jvm_library(it.file.basename or "") for it in context.target.modules):
            return True
        self._done.add(process.GetUniqueID())
        signals = process.GetUnixSignals()
        numbers = [*map(signals.GetSignalNumberFromName, _host.JVM_SIGNALS), _host.WAKE_SIGNAL]
        for number in numbers:
            signals.SetShouldStop(number, False)
            signals.SetShouldNotify(number, False)
            signals.SetShouldSuppress(number, False)
        stream.Print(f"{_host.signals_note(_host.JVM_SIGNALS)}\n")
        is_signal = thread.GetStopReason() == lldb.eStopReasonSignal
        return not (is_signal and thread.GetStopReasonDataAtIndex(0) in numbers)
