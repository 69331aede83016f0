"""Shows what JNI's handles and ids stand for."""

from __future__ import annotations

import re

import lldb

from .. import _engine, _host
from . import changes, stops

TYPE_NAMES = r"^j(object|class|string|throwable|weak|array|[a-z]+Array|methodID|fieldID)$"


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
    pointee, word = jni_pointee(value), value.GetValueAsUnsigned()
    if not (pointee and word):
        return ""
    try:
        stop = stops.of(value.GetTarget())
        return stop.jni_text(pointee, word, value.GetThread().GetThreadID() or None)
    except _engine.Error:
        return ""
