"""Reads a JVM's threads, frames and objects from a core, a live process or a debugger's target."""

from ._engine import Error

__all__ = [
    "Bottleneck",
    "ClassUse",
    "Collections",
    "Error",
    "Finding",
    "Frame",
    "Info",
    "Jvm",
    "Resource",
    "Retainer",
    "Slot",
    "Task",
    "Thread",
    "Value",
    "attach",
    "current",
    "open_core",
]

# The API loads on first use, since `typing` alone would double the start of the `jweft` command.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._answers import Bottleneck, ClassUse, Collections, Finding, Info, Resource, Retainer
    from ._api import Jvm, Task, Thread, attach, current, open_core
    from ._frames import Frame, Slot
    from ._values import Value
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'jweft' has no attribute {name!r}")
        from . import _api, _frames

        return getattr(_api if hasattr(_api, name) else _frames, name)
