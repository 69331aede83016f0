"""Copies of a JDK that a test may move, change or delete."""

import shutil

from harness import Jdk


def copy_jdk(jdk, home):
    """A JDK at `home` that runs its own launcher and libraries. The rest is linked, for speed."""
    for folder in ("bin", "lib"):
        (home / folder).mkdir(parents=True)
    shutil.copy(jdk.tool("java"), home / "bin")
    shutil.copytree(jdk.home / "lib/server", home / "lib/server")
    for path in (jdk.home / "lib").glob("*.so"):
        shutil.copy(path, home / "lib")
    for path in [*jdk.home.iterdir(), *(jdk.home / "lib").iterdir()]:
        link = home / path.relative_to(jdk.home)
        if not link.exists():
            link.symlink_to(path)
    return Jdk(home, jdk.feature, jdk.openj9)
