"""Gives gdb's threads their Java names. The OS keeps 15 bytes of each, and a core none."""

from __future__ import annotations

import gdb

from .. import _engine, _host
from . import backtrace, hooks, target, values

# The threads that have a name of ours, and that name.
_named: list[tuple[gdb.InferiorThread, str]] = []


def register() -> None:
    """Starts on a JVM. A live one's names are read only when they are asked for."""
    hooks.add("hook", "info threads", apply)
    if target.connection_type() == "core":
        apply()


def apply() -> None:
    remove()
    try:
        names = dict(_host.require().thread_names()) if backtrace.current() else {}
    except _engine.Error:
        return
    for thread in gdb.selected_inferior().threads():
        if (name := names.get(target.tid_of(thread))) and not _has_users_name(thread):
            thread.name = values.Text(name).to_string()
            _named.append((thread, thread.name))


def remove(_event: object = None) -> None:
    """A carrier that runs on takes other virtual threads."""
    for thread, name in _named:
        if thread.is_valid() and target.name_of(thread) == name:
            thread.name = None
    _named.clear()


def _has_users_name(thread: gdb.InferiorThread) -> bool:
    shown, thread.name = target.name_of(thread), None
    if target.name_of(thread) == shown:
        return False
    thread.name = shown
    return True
