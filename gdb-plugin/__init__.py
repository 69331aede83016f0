"""jweft in gdb: registers the commands, and lends the engine gdb's target and console."""

from __future__ import annotations

import gdb

from .. import _engine, _host
from . import backtrace, frames, signals, target
from .commands import Command

_stops = _host.Stops()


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
    gdb.events.stop.connect(_on_stop)
    gdb.events.new_objfile.connect(lambda event: _on_library(event.new_objfile))
    for library in gdb.objfiles():
        _on_library(library)


def _current_stop() -> _engine.Stop:
    return _stops.at(target.identity(), target.Target)


def _forget(_event: object = None) -> None:
    _stops.forget()
    backtrace.forget()


def _on_stop(_event: object) -> None:
    _forget()
    if backtrace.refresh():
        frames.describe_selected_frame()


def _on_library(library: gdb.Objfile) -> None:
    _forget()
    if library.owner is None and _engine.is_jvm_library(library.filename or ""):
        signals.let_pass()
        backtrace.register(library)
        frames.register(library)
