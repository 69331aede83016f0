"""The JDKs under test."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .tools import TOOLS, missing

INSTALL_FOLDERS = [Path("/usr/lib/jvm"), Path("/opt/java"), Path.home() / ".sdkman/candidates/java"]


@dataclass(frozen=True)
class Jdk:
    home: Path
    feature: int
    openj9: bool

    def tool(self, name):
        """The path of `java`, `jcmd` and the like."""
        return str(self.home / "bin" / name)


@functools.cache
def jdk(name):
    """The JDK called "8", "11", "17", "21", "25", "temurin25" or "openj9"; skips without it."""
    if name == "openj9":
        if home := os.environ.get("JWEFT_TEST_OPENJ9"):
            return _describe(Path(home))
        found = (each for each in _installed() if each.openj9 and each.feature >= 21)
        return next(found, None) or missing(
            "OpenJ9", "set JWEFT_TEST_OPENJ9 to its home", optional=True
        )
    if name == "temurin25":
        found = (each for each in _installed() if "Temurin-25" in _release(each.home))
        return next(found, None) or missing("Temurin 25", "install it under /usr/lib/jvm")
    java = TOOLS / f"jdk{name}/bin/java"
    if not java.exists():
        missing(f"JDK {name} in {TOOLS}")
    return Jdk(java.resolve().parents[1], int(name), openj9=False)


def _installed():
    for folder in INSTALL_FOLDERS:
        for release in sorted(folder.glob("*/release")):
            yield _describe(release.parent)


def _release(home):
    return (home / "release").read_text()


def _describe(home):
    feature = re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', _release(home))[1]
    return Jdk(home, int(feature), openj9=any(home.glob("lib/*/libj9vm*.so")))
