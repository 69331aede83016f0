"""Tells when what the engine has read from an lldb target is out of date."""

from __future__ import annotations

import itertools

import lldb

CATEGORY = "jweft"
# The watched value points to a type that no program is likely to, since its summary is ours.
WATCHED_LENGTH = 251
WATCHED_TYPE = f"char32_t[{WATCHED_LENGTH}]"

_serials = itertools.count()
_watched: tuple[object, lldb.SBValue] | None = None


def register(debugger: lldb.SBDebugger) -> None:
    category = debugger.CreateCategory(CATEGORY)
    summary = lldb.SBTypeSummary.CreateWithFunctionName(f"{__name__}.{next_serial.__name__}")
    category.AddTypeSummary(lldb.SBTypeNameSpecifier(WATCHED_TYPE), summary)
    category.SetEnabled(True)


def next_serial(_value: lldb.SBValue, _namespace: object) -> str:
    return str(next(_serials))


def identity(target: lldb.SBTarget) -> object:
    """Changes when the target runs, even for an expression, or finds more of its files."""
    process = target.GetProcess()
    stop = process.GetUniqueID(), process.GetStopID(True), process.GetState()
    return stop, target.GetNumModules()


def is_attached(target: lldb.SBTarget) -> bool:
    """False from the instant of a detach. The process's state follows later, on another thread."""
    # lldb answers reads of memory from its cache even then, so the server is asked.
    result, context = lldb.SBCommandReturnObject(), lldb.SBExecutionContext(target)
    interpreter = target.GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand("process plugin packet send qC", context, result)
    return "response: QC" in (result.GetOutput() or "")


def memory_version(target: lldb.SBTarget) -> str | None:
    """Changes with each write to a live process's memory, at a detach, and with each `script` line.

    lldb announces no writes, but it keeps a value's summary only until the next one.
    """
    global _watched
    process = target.GetProcess()
    if process.GetState() != lldb.eStateStopped or process.GetCoreFile().fullpath:
        return None
    stop = identity(target)
    if _watched is None or _watched[0] != stop:
        kind = target.GetBasicType(lldb.eBasicTypeChar32).GetArrayType(WATCHED_LENGTH)
        # A value that is made from an address is a constant to lldb, and its summary is not kept.
        stack_pointer = process.GetThreadAtIndex(0).GetFrameAtIndex(0).FindRegister("sp")
        _watched = stop, stack_pointer.Cast(kind.GetPointerType())
    if not is_attached(target):
        return None
    # If the user has disabled our category, any call may follow a write.
    return _watched[1].GetSummary() or str(next(_serials))
