"""`--context` and `--about`: which request a thread serves."""

import pytest

from harness import SHELL, Jvm

CONTEXTS = {
    "text": {"Requests.CURRENT": "trace-1"},
    "record": {
        "Requests.CURRENT.customer": "trace-2",
        "Requests.CURRENT.number": "1234",
        "Requests.CURRENT.dbPassword": "***",
    },
    "map": {"trace": "trace-3", "db": "jdbc:mysql://shop:***@db/orders"},
    "scoped": {"Requests.TRACE": "trace-5"},
    "logback": {"trace": "trace-6"},
    "log4j": {"trace": "trace-7"},
    "none": {},
}


@pytest.mark.parametrize(("jdk", "age"), [("21", "older"), ("25", "newest"), ("openj9", "newest")])
def test_thread_locals_scoped_values_and_logging_contexts_name_a_threads_request(jdk, age):
    with Jvm(jdk, "Requests", preview=True, libraries=age) as jvm:
        truth = jvm.truth()
        for target in (lambda: jvm, jvm.kernel_core):
            forms = ["--context --json", "--about trace-5|trace-6 --json", "--context --all"]
            commands = [f"vthreads --platform {it}" for it in forms]
            listed, about, text = SHELL.session(target(), commands)
            threads = listed.ok().records("thread")
            for name, context in CONTEXTS.items():
                assert [it["context"] for it in threads if it["name"] == name] == [context] * 2
            wanted = {it["id"] for it in truth if it["name"] in ("scoped", "logback")}
            assert {it["id"] for it in about.ok().records("thread")} == wanted
            assert "context" not in about.records("thread")[0]
            assert "\x1b" not in text.ok().stdout
            assert r"\u001b[2J\ntrace-4xxx" in text.stdout
            assert max(map(len, text.stdout.splitlines())) < 500
