"""Real JVMs, their cores, and jweft run on them through the shell, gdb and lldb."""

from . import kotlin
from .cores import Core
from .frontends import (
    DEBUGGERS,
    FRONTENDS,
    GDB,
    LLDB,
    NEWEST_GDB,
    NEWEST_LLDB,
    SHELL,
    Result,
    jweft,
    jweft_command,
)
from .jdks import Jdk, jdk
from .jvm import Jvm, compile_java
from .tools import ROOT, TOOLS, line_of, missing, require, wait_until
from .truth import assert_matches_truth, frames_of, mismatches, named

__all__ = [
    "DEBUGGERS",
    "FRONTENDS",
    "GDB",
    "LLDB",
    "NEWEST_GDB",
    "NEWEST_LLDB",
    "ROOT",
    "SHELL",
    "TOOLS",
    "Core",
    "Jdk",
    "Jvm",
    "Result",
    "assert_matches_truth",
    "compile_java",
    "frames_of",
    "jdk",
    "jweft",
    "jweft_command",
    "kotlin",
    "line_of",
    "mismatches",
    "missing",
    "named",
    "require",
    "wait_until",
]
