"""jweft in gdb: registers the commands, and lends the engine gdb's target and console."""

from __future__ import annotations

import contextlib

import gdb

from .. import _engine, _host
from . import backtrace, frames, selection, signals, target, thread_names, values
from .commands import Command

_stops = _host.Stops()
# The cores whose crash has been summed up, by their connection.
_greeted: set[object] = set()


def register() -> None:
    """Adds the commands, and watches for a JVM. A second call does nothing."""
    if _host.current_stop:
        return
    _host.current_stop = _current_stop
    for name, usage in _engine.commands():
        Command.create(name, usage)
    frames.Switch()
    for event in ("cont", "exited", "memory_changed", "register_changed", "inferior_call"):
        getattr(gdb.events, event).connect(_forget)
    gdb.events.clear_objfiles.connect(_forget)
    gdb.events.exited.connect(lambda event: signals.restore(event.inferior))
    gdb.events.cont.connect(thread_names.remove)
    gdb.events.stop.connect(_on_stop)
    gdb.events.before_prompt.connect(_greet)
    gdb.events.new_objfile.connect(lambda event: _on_library(event.new_objfile))
    for library in gdb.objfiles():
        _on_library(library)


def _current_stop() -> _engine.Stop:
    return _stops.at(target.identity(), target.Target)


def _forget(_event: object = None) -> None:
    _stops.forget()
    backtrace.forget()


def _on_stop(event: gdb.StopEvent) -> None:
    _forget()
    if backtrace.refresh():
        frames.describe_selected_frame()
    selection.on_stop(event)


def _greet() -> None:
    """Sums up a crash before the first prompt on its core. A script meets no prompt."""
    core = gdb.selected_inferior().connection_num
    if target.connection_type() == "core" and core not in _greeted and backtrace.current():
        _greeted.add(core)
        with contextlib.suppress(gdb.error, KeyboardInterrupt):
            gdb.execute("with pagination off -- jcrash --if-any")


def _on_library(library: gdb.Objfile) -> None:
    _forget()
    if library.owner is None and _engine.is_jvm_library(library.filename or ""):
        signals.let_pass()
        backtrace.register(library)
        frames.register(library)
        values.register(library)
        thread_names.register()
