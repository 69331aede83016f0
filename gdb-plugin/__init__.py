"""jweft in gdb: registers the commands, and lends the engine gdb's target and console."""

from __future__ import annotations

import sys

import gdb

from .. import _engine, _host
from . import backtrace, target
from .commands import Command

_stops = _host.Stops()
_signals_pass = False


def register() -> None:
    """Adds the commands, and watches for a JVM. A second call does nothing."""
    if _host.current_stop:
        return
    _host.current_stop = _current_stop
    for name, usage in _engine.commands():
        Command.create(name, usage)
    backtrace.Switch()
    for event in ("cont", "exited", "memory_changed", "register_changed", "inferior_call"):
        getattr(gdb.events, event).connect(_forget)
    gdb.events.clear_objfiles.connect(_forget)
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
        backtrace.describe_selected_frame()


def _on_library(library: gdb.Objfile) -> None:
    _forget()
    if library.owner is None and _engine.is_jvm_library(library.filename or ""):
        _let_signals_pass()
        backtrace.register(library)


def _let_signals_pass() -> None:
    """Done once, so that the user's own `handle` commands hold from then on."""
    global _signals_pass
    if not _signals_pass and target.connection_type() not in (None, "core"):
        _signals_pass = True
        signals = " ".join([*_host.JVM_SIGNALS, f"SIG{_host.WAKE_SIGNAL}"])
        gdb.execute(f"handle {signals} nostop noprint pass", to_string=True)
        print(_host.SIGNALS_NOTE, file=sys.stderr)
