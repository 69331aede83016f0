"""Keeps `continue` usable in a JVM, which takes SIGSEGV in normal work.

gdb has one table of signals for all its targets, so the table is put back when the last JVM goes.
"""

from __future__ import annotations

import gdb

from .. import _host
from . import target

SIGNALS = [*_host.JVM_SIGNALS, f"SIG{_host.WAKE_SIGNAL}"]
# The columns Stop, Print and Pass of `info signals`.
DEFAULT = ["Yes", "Yes", "Yes"]
SILENT = ["No", "No", "Yes"]

# The numbers of the inferiors that are live JVMs.
_jvms: set[int] = set()
_changed: list[str] = []


def let_pass() -> None:
    """Silences the JVM's signals, except those that the user has set otherwise."""
    if target.connection_type() in (None, "core"):
        return
    if not _jvms:
        _changed[:] = _handle(SIGNALS, DEFAULT, "nostop noprint")
        if _changed:
            gdb.write(f"{_host.signals_note(_changed)}\n", gdb.STDERR)
    _jvms.add(gdb.selected_inferior().num)


def restore(gone: gdb.Inferior) -> None:
    """Undoes `let_pass` after a detach or an exit, except where the user has set a signal since."""
    _jvms.discard(gone.num)
    if not _jvms:
        _handle(_changed, SILENT, "stop print")
        _changed.clear()


def _handle(names: list[str], present: list[str], actions: str) -> list[str]:
    """Applies `actions` to the signals that have the `present` setting, and returns those."""
    chosen = [name for name in names if _setting(name) == present]
    if chosen:
        gdb.execute(f"handle {' '.join(chosen)} {actions}", to_string=True)
    return chosen


def _setting(name: str) -> list[str]:
    row = target.output_of(f"info signals {name}").splitlines()[-1]
    return row.split()[1:4]
