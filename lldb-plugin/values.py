"""Shows what JNI's handles and ids stand for."""

from __future__ import annotations

import os
import re

import lldb

from .. import _engine, _host
from . import changes, stops

TYPE_NAMES = r"^j(object|class|string|throwable|weak|array|[a-z]+Array|methodID|fieldID)$"


# The arguments whose summary lldb has asked for since a step, or `None` after any other stop.
_asked: set[str] | None = None


def on_stop(thread: lldb.SBThread) -> None:
    global _asked
    is_step = thread.GetStopReason() == lldb.eStopReasonPlanComplete
    # An IDE prints no line at a stop.
    _asked = set() if is_step and "lldb-dap" not in os.readlink("/proc/self/exe") else None


def _is_for_a_steps_line(value: lldb.SBValue) -> bool:
    """lldb prints the arguments after each step, which must not have to wait for the engine.

    It does not say what a summary is for, but that line is the first to ask.
    """
    if _asked is None or value.GetValueType() != lldb.eValueTypeVariableArgument:
        return False
    is_first = value.GetName() not in _asked and value.GetFrame().GetFrameID() == 0
    _asked.add(value.GetName())
    return bool(is_first)


def register(debugger: lldb.SBDebugger) -> None:
    options = lldb.eTypeOptionCascade | lldb.eTypeOptionSkipPointers
    function = lldb.SBTypeSummary.CreateWithFunctionName(f"{__name__}.{summary.__name__}", options)
    names = lldb.SBTypeNameSpecifier(TYPE_NAMES, True)
    debugger.GetCategory(changes.CATEGORY).AddTypeSummary(names, function)


def jni_pointee(value: lldb.SBValue) -> str | None:
    """The name of what a value points to, if it is of one of JNI's types."""
    name = value.GetType().GetCanonicalType().GetPointeeType().GetUnqualifiedType().GetName()
    return str(name) if name and re.fullmatch(_host.JNI_POINTEES, name) else None


def summary(value: lldb.SBValue, _namespace: object) -> str:
    if _is_for_a_steps_line(value):
        return ""
    pointee, word = jni_pointee(value), value.GetValueAsUnsigned()
    if not (pointee and word):
        return ""
    try:
        stop = stops.of(value.GetTarget())
        return stop.jni_text(pointee, word, value.GetThread().GetThreadID() or None)
    except _engine.Error:
        return ""
