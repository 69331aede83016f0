"""Keeps what the engine has read from an lldb target, for as long as that stays as it is."""

from __future__ import annotations

import threading

import lldb

from .. import _engine, _host
from . import changes, target

# What the engine has read stays on the thread that read it, and lldb calls from several.
_stops: dict[int, _host.Stops] = {}
# What each thread's present stop reads from.
_targets: dict[int, target.Target] = {}


def of(selected: lldb.SBTarget, checks_registers: bool = False) -> _engine.Stop:
    """Nothing tells of `register write`, and to check is too slow for each call of the API."""
    thread, key = threading.get_ident(), changes.identity(selected)

    def lend() -> target.Target:
        _targets[thread] = target.Target(selected).watch()
        return _targets[thread]

    stops, lent = _stops.setdefault(thread, _host.Stops()), _targets.get(thread)
    if (
        lent
        and lent.identity == key
        and (lent.has_changed() or (checks_registers and lent.registers_have_changed()))
    ):
        stops.forget()
    return stops.at(key, lend)
