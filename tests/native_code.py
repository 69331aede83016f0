"""Builds the C programs in tests/native."""

import hashlib
import subprocess

from harness import jdks, require
from harness.tools import ROOT

SOURCES = ROOT / "tests/native"
LIBRARY = ("-shared", "-fPIC", "-O2", "-fno-optimize-sibling-calls", "-Wl,--build-id")


def build(source, output, *flags):
    """The path of `output`, compiled from tests/native/SOURCE unless an earlier run did that."""
    source = SOURCES / source
    digest = hashlib.sha256(repr([source.read_text(), flags]).encode()).hexdigest()[:16]
    path = ROOT / "target/test-native" / digest / output
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        include = jdks.jdk("21").home / "include"
        command = [require("gcc"), f"-I{include}", f"-I{include}/linux", "-pthread", source]
        subprocess.run([*command, *flags, "-o", path], check=True)
    return path


def woven_library(*flags):
    """The library that Woven.java and Upcall.java load."""
    return build("woven.c", "libwoven.so", *LIBRARY, "-g", *flags)


def checkout_library():
    """The library that Checkout.java loads, built so that every variable has its value."""
    return build("checkout.c", "libcheckout.so", *LIBRARY, "-g", "-O0")


def line_of(function):
    """The line of woven.c that is marked with this function's name."""
    lines = (SOURCES / "woven.c").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* line: {function} */" in line)
