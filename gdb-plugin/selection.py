"""Ties the selected Java frame to gdb's own selection of a thread and a frame."""

from __future__ import annotations

import contextlib

import gdb

from .. import _host
from . import backtrace, target

# The signals by which a user stops a target without choosing a thread.
INTERRUPTS = ("SIGINT", "SIGSTOP", "0")

_java = _host.JavaSelection()


def current() -> _host.Selection:
    thread = gdb.selected_thread()
    if not (thread and thread.is_stopped()):
        return _host.Selection(target.tid_of(thread) if thread else None, None, None, None, None)
    anchor = _anchor()
    sp = target.read_registers(gdb.selected_frame(), ["sp"])[0] if anchor.level else None
    activation = next(iter(_activations(gdb.selected_frame())), None)
    return _host.Selection(anchor.os_tid, sp, activation, *_java.at(anchor))


def select(chosen: _host.Chosen) -> None:
    threads = gdb.selected_inferior().threads()
    if thread := next((it for it in threads if target.tid_of(it) == chosen.os_tid), None):
        thread.switch()
        _frame_of(chosen.activation).select()
    _java.keep(_anchor(), chosen)


def follow_gdb() -> None:
    """After one of gdb's own commands that select, even one that moves nothing."""
    _java.drop_unmounted()
    # Asking drops a Java selection that gdb's has moved away from, even if it comes back.
    current()


def on_stop(event: gdb.StopEvent) -> None:
    if _java.is_kept() and gdb.selected_thread():
        _java.carry_over(_anchor(), getattr(event, "stop_signal", None) in INTERRUPTS)


def _anchor() -> _host.Anchor:
    inferior = gdb.selected_inferior()
    process = inferior.num, inferior.connection_num, inferior.pid
    return _host.Anchor(process, target.tid_of(gdb.selected_thread()), gdb.selected_frame().level())


def _activations(frame: gdb.Frame) -> list[int]:
    return [line[3] for line in backtrace.lines(frame) if line[3] is not None]


def _frame_of(activation: int | None) -> gdb.Frame:
    """The frame in which a Java method runs, or else the innermost."""
    frame = gdb.newest_frame() if activation is not None else None
    # gdb raises at a frame that it can't unwind.
    with contextlib.suppress(gdb.error):
        while frame and activation not in _activations(frame):
            frame = frame.older()
        return frame or gdb.newest_frame()
    return gdb.newest_frame()
