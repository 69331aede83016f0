"""Keeps `continue` usable in a JVM, which takes SIGSEGV in normal work."""

from __future__ import annotations

import lldb

from .. import _host
from . import frame_provider_setup, values
from .target import Target


class StopHook:
    """At a live JVM's first stop, lets those of its signals pass that the user has not set."""

    def __init__(self, _target: lldb.SBTarget, _arguments: object, _namespace: object) -> None:
        self._done: set[int] = set()

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        """Whether to stay stopped."""
        process, thread = context.process, context.thread
        # A second hook would overrule this one, by asking to stay stopped.
        frame_provider_setup.provide(context.target)
        values.on_stop(thread)
        if process.GetUniqueID() in self._done or process.GetCoreFile().fullpath:
            return True
        if not Target(context.target).has_jvm():
            return True
        self._done.add(process.GetUniqueID())
        signals = process.GetUnixSignals()
        names = [*_host.JVM_SIGNALS, signals.GetSignalAsCString(_host.WAKE_SIGNAL)]
        names = [it for it in names if it and _has_default(signals, it)]
        numbers = list(map(signals.GetSignalNumberFromName, names))
        for number in numbers:
            signals.SetShouldStop(number, False)
            signals.SetShouldNotify(number, False)
        if names:
            stream.Print(f"{_host.signals_note(names)}\n")
        is_signal = thread.GetStopReason() == lldb.eStopReasonSignal
        return not (is_signal and thread.GetStopReasonDataAtIndex(0) in numbers)


def _has_default(signals: lldb.SBUnixSignals, name: str) -> bool:
    number = signals.GetSignalNumberFromName(name)
    stops = signals.GetShouldStop(number) and signals.GetShouldNotify(number)
    return bool(stops and not signals.GetShouldSuppress(number))
