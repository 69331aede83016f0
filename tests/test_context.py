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
    "log4j-stack": {"DefaultThreadContextStack.STACK[0]": "trace-8"},
    "list": {
        "Requests.CURRENT[0]": "a",
        "Requests.CURRENT[1][0]": "b",
        "Requests.CURRENT[2][0]": "c",
    },
    "long-list": {f"Requests.CURRENT[{n}]": "x" for n in range(32)},
    "optional": {"Requests.CURRENT": "trace-9"},
    "builder": {"Requests.CURRENT": "trace-10"},
    "wide-builder": {"Requests.CURRENT": "\u20ac pwd=***"},
    "uri": {"Requests.CURRENT": "http://shop:***@db/orders"},
    "login": {
        "Requests.CURRENT.user": "ada",
        "Requests.CURRENT.pass": "***",
        "Requests.CURRENT.credentials": "***",
    },
    "passwords": {"Requests.PASSWORD": "***"},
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
            assert "hunter2" not in listed.stdout + text.stdout
            assert r"\u001b[2J\ntrace-4xxx" in text.stdout
            assert max(map(len, text.stdout.splitlines())) < 500
