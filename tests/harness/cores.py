"""Core files of test JVMs."""

import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .jdks import Jdk
from .tools import PATIENCE, missing, require

# By default HotSpot has the kernel copy every mapped file into a core. JDK 8 doesn't.
WITHOUT_FILES = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-DumpPrivateMappingsInCore",
    "-XX:-DumpSharedMappingsInCore",
)


@dataclass
class Core:
    """A core, with the JVM's last account of its threads. Leaving `with` deletes the file."""

    path: Path
    jdk: Jdk
    threads: list

    def truth(self):
        return self.threads

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.path.unlink(missing_ok=True)


def require_kernel_cores():
    """Skips the test unless the kernel writes a process's core into its working directory."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if pattern.startswith(("|", "@")) or "/" in pattern or not pattern.startswith("core"):
        missing(f"kernel cores (core_pattern is {pattern})", "sysctl kernel.core_pattern=core")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        missing("kernel cores (their size is limited)", "raise ulimit -Hc to unlimited")


def gcore(pid, path, gdb="gdb"):
    """Has gdb write a core of a process, which lives on."""
    command = [require(gdb), "-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off"]
    command += ["-p", str(pid), "-ex", f"gcore {path.name}"]
    done = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, timeout=PATIENCE
    )
    assert path.exists(), f"gcore wrote nothing:\n{done.stderr}"


def minidump(pid, path, style="full"):
    """Has lldb write a core of a process, which lives on."""
    command = [require("lldb-19", "lldb"), "--no-lldbinit", "--batch"]
    command += ["-O", "settings set target.preload-symbols false", "-p", str(pid)]
    command += ["-o", f"process save-core --plugin-name=minidump --style={style} {path.name}"]
    done = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, timeout=PATIENCE
    )
    assert path.exists(), f"lldb wrote nothing:\n{done.stderr}"
