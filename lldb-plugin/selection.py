"""Ties the selected Java frame to lldb's own selection of a thread and a frame."""

from __future__ import annotations

import lldb

from .. import _host
from . import frames

# The signals by which a user stops a target without choosing a thread.
INTERRUPTS = ("SIGINT", "SIGSTOP")

_java = _host.JavaSelection()
_stop_id = 0


def current(thread: lldb.SBThread) -> _host.Selection:
    global _stop_id
    if not thread:
        return _host.Selection(None, None, None, None, None)
    anchor, process = _anchor(thread), thread.GetProcess()
    if process.GetStopID() != _stop_id:
        _stop_id = process.GetStopID()
        is_signal = thread.GetStopReason() == lldb.eStopReasonSignal
        name = process.GetUnixSignals().GetSignalAsCString(thread.GetStopReasonDataAtIndex(0))
        _java.carry_over(anchor._replace(level=0), is_signal and name in INTERRUPTS)
    sp = frames.stack_pointer(thread, anchor.level) if anchor.level else None
    return _host.Selection(
        anchor.os_tid, sp, frames.java_frame(thread, anchor.level), *_java.at(anchor)
    )


def select(process: lldb.SBProcess, chosen: _host.Chosen) -> None:
    if chosen.os_tid is not None and process.SetSelectedThreadByID(chosen.os_tid):
        thread = process.GetSelectedThread()
        thread.SetSelectedFrame(frames.index_of(thread, chosen.activation))
    _java.keep(_anchor(process.GetSelectedThread()), chosen)


def _anchor(thread: lldb.SBThread) -> _host.Anchor:
    level = thread.GetSelectedFrame().GetFrameID()
    return _host.Anchor(thread.GetProcess().GetUniqueID(), thread.GetThreadID(), level)
