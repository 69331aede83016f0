"""Fixtures that all end-to-end tests share, and the `full` marker."""

import contextlib
import functools

import pytest

from harness import FRONTENDS, Jvm

pytest_plugins = ["checkout", "exhibits"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the wide sweeps")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        sweeps = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=sweeps)
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(params=FRONTENDS, ids=lambda frontend: frontend.name)
def frontend(request):
    """Runs the test through the shell, gdb and lldb."""
    return request.param


@pytest.fixture(scope="session")
def shapes():
    """`shapes(jdk, kind, *flags)`: Shapes.java as a "live" JVM, a "kernel" core or a "gcore" core.

    Each is made once and shared by all tests, so none may change it.
    """
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def target(jdk, kind, *flags):
            if kind == "gcore":
                return target(jdk, "live", *flags).gcore()
            jvm = cleanup.enter_context(Jvm.shapes(jdk, *flags))
            return {"live": lambda: jvm, "kernel": jvm.kernel_core}[kind]()

        yield target
