"""jweft in lldb: registers the commands, and lends the engine lldb's target and console."""

from __future__ import annotations

import lldb

from .. import _engine, _host
from . import changes, commands, frame_provider_setup, quitting, signals, stops, values


def register(debugger: lldb.SBDebugger) -> None:
    """Adds the commands, and watches for a JVM. A second call does nothing."""
    if _host.current_stop:
        return
    # The `debugger` that lldb passes lives only as long as the call.
    own = lldb.SBDebugger.FindDebuggerWithID(debugger.GetID())
    _host.current_stop = lambda: stops.of(own.GetSelectedTarget())
    own.HandleCommand(f"script import {__name__}")
    changes.register(own)
    values.register(own)
    frame_provider_setup.register(own)
    quitting.register(own)
    for name, usage in _engine.commands():
        commands.add(own, name, usage)
    hook = f"{signals.__name__}.{signals.StopHook.__name__}"
    result = lldb.SBCommandReturnObject()
    own.GetCommandInterpreter().HandleCommand(f"target stop-hook add -P {hook}", result)
