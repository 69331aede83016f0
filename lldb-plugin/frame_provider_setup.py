"""Adds the frame provider to each target at its first stop, without a listing of all its threads.

lldb has no earlier hook on a target. When a provider is added, each thread announces that its stack
has changed, and lldb prints that, in the midst of the next commands' output. So those events are
borrowed from lldb's listener until then.
"""

from __future__ import annotations

import lldb

from . import frames

IS_AVAILABLE = hasattr(lldb.SBTarget, "RegisterScriptedFrameProvider")
THREADS = lldb.SBThread.GetBroadcasterClassName()
STACK_CHANGED = lldb.SBThread.eBroadcastBitStackChanged

_borrower = lldb.SBListener("jweft")
_provided: list[lldb.SBTarget] = []


def register(debugger: lldb.SBDebugger) -> None:
    if IS_AVAILABLE:
        debugger.GetListener().StopListeningForEventClass(debugger, THREADS, STACK_CHANGED)
        _borrower.StartListeningForEventClass(debugger, THREADS, STACK_CHANGED)
        for target in debugger:
            provide(target)


def provide(target: lldb.SBTarget) -> None:
    """Is called at each stop, which attaching and opening a core are too."""
    if not IS_AVAILABLE:
        return
    frames.refresh(target)
    if target in _provided:
        return
    _provided.append(target)
    name = f"{frames.__name__}.{frames.Provider.__name__}"
    target.RegisterScriptedFrameProvider(name, lldb.SBStructuredData(), lldb.SBError())
    debugger, event = target.GetDebugger(), lldb.SBEvent()
    while _borrower.GetNextEvent(event):
        _borrower.StopListeningForEvents(event.GetBroadcaster(), STACK_CHANGED)
        debugger.GetListener().StartListeningForEvents(event.GetBroadcaster(), STACK_CHANGED)
    _borrower.StopListeningForEventClass(debugger, THREADS, STACK_CHANGED)
    debugger.GetListener().StartListeningForEventClass(debugger, THREADS, STACK_CHANGED)
