"""Checkout.java, whose threads have variables, source and JNI handles to look at."""

import contextlib
import functools

import pytest

from harness import ROOT, Jvm, named
from native_code import checkout_library

SOURCES = ROOT / "tests/java"
CLERK = "clerk with a long name"
# What `Desk.serve` is called with, and what it makes.
SERVE = {
    "this": "Checkout$Desk",
    "order": "Checkout$Order",
    "ticket": -41,
    "since": 1 << 40,
    "rate": 2.5,
    "grade": ord("B"),
    "urgent": True,
    "greeting": "hello Ada",
    "counts": "[I",
}


def start(vm, *flags, crowd=0):
    return Jvm(vm, "Checkout", *flags, args=[checkout_library(), crowd])


@pytest.fixture(scope="session")
def checkout():
    """`checkout(vm, kind)`: the program as a "live" JVM or a "core", which no test may change."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def target(vm, kind):
            jvm = cleanup.enter_context(start(vm))
            return jvm.kernel_core() if kind == "core" else jvm

        yield target


def place(target, thread, method):
    """A thread's id, and the number of its frame in `method`, by the JVM's own account."""
    truth = named(target.truth(), thread)
    return truth["id"], [frame["method"] for frame in truth["frames"]].index(method)


def plain(content):
    """A record's value: a primitive, a string's text, or else an object's class."""
    value = content["value"]
    return value.get("text", value["class"]) if isinstance(value, dict) else value


def locals_of(result):
    [record] = result.ok().records("locals")
    return {it["name"]: plain(it) for it in record["locals"] if "value" in it}
