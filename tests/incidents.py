"""Checks the verdict on a staged hang, whose threads are named as tests/java/Cast.java says."""

import json
import re
from dataclasses import dataclass

from harness import SHELL, wait_until


@dataclass(frozen=True)
class Answer:
    """The first record of the right verdict, and patterns that the text must have."""

    record: str
    kind: str
    phrases: tuple
    proven: bool | None = None

    @property
    def outcome(self):
        return "hung" if self.record == "finding" else "held-up"


def proven(kind, *phrases):
    return Answer("finding", kind, phrases, True)


def suspected(kind, *phrases):
    return Answer("finding", kind, phrases, False)


def bottleneck(kind, *phrases):
    return Answer("bottleneck", kind, phrases)


def cast(jvm):
    """The ids of the threads to blame and of those held up, as the JVM gives them."""
    threads = json.loads(jvm.ask("truth"))
    return [
        sorted(it["id"] for it in threads if it["name"] == role) for role in ("cause", "victim")
    ]


def mistake(target, answer, causes, victims, ports, why="vthreads why"):
    """What is wrong with the verdict, or `None`."""
    records, text = SHELL.session(target, [f"{why} --json", why])
    told = [it for it in records.records() if it["type"] in ("finding", "bottleneck")]
    if records.status != 0 or not told:
        return f"status {records.status}\n{text.stdout}{text.stderr}"
    first, [verdict] = told[0], records.records("verdict")
    checks = {
        "kind": (first["type"], first["kind"], first.get("proven"))
        == (answer.record, answer.kind, answer.proven),
        "outcome": verdict["outcome"] == answer.outcome,
        "findings": verdict["findings"] == (answer.record == "finding"),
        f"to blame: {causes}": sorted(first["threads"]) == causes,
        f"held up: {victims}": set(victims) <= set(first["stuck"]),
        **{it: re.search(it.format(**ports), text.stdout) for it in answer.phrases},
    }
    failed = [name for name, holds in checks.items() if not holds]
    return f"{failed}\n{text.stdout}{text.stderr}" if failed else None


def assert_answer(jvm, answer, ready=None, roles=None):
    """The verdict is right live and from a core. `ready` waits until the hang is whole."""
    (ready or jvm.truth)()
    names = {it for phrase in answer.phrases for it in re.findall(r"\{(port[-\w]*)\}", phrase)}
    ports = {name: jvm.ask(name) for name in names}
    causes, victims = roles or cast(jvm)
    wrong = mistake(jvm, answer, causes, victims, ports)
    assert not wrong, f"live: {wrong}"
    # A full heap has no lull between its collections.
    if not jvm.jdk.openj9 and answer.kind != "heap":
        wrong = mistake(jvm, answer, causes, victims, ports, "vthreads why --no-block")
        assert not wrong, f"while it runs: {wrong}"
    wrong = mistake(jvm.kernel_core(at_rest=False), answer, causes, victims, ports)
    assert not wrong, f"from a core: {wrong}"


def until_reported(jvm, kind):
    """Waits for a hang that never lets the JVM come to rest."""

    def is_reported():
        bottlenecks = SHELL.run(jvm, "vthreads why --json").records("bottleneck")
        return any(it["kind"] == kind and (it["stuck"] or kind == "heap") for it in bottlenecks)

    return lambda: wait_until(is_reported, f"a bottleneck of kind {kind} is reported")
