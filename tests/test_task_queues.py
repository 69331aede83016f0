"""`vthreads why` on an executor whose queue is damaged."""

from harness import SHELL, Jvm

OPEN = "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED"


def test_a_count_beyond_a_queues_slots_gives_a_warning_and_the_rest_of_the_answer():
    with Jvm("21", "MiscountedQueue", OPEN) as jvm:
        result = SHELL.run(jvm, "vthreads why")
    assert result.status == 3
    assert "it counts 2147483647 elements in 8 slots" in result.stderr
    assert result.stdout.startswith("Deadlock (proven)")
    assert "1 of 1 worker busy, 1 task queued" in result.stdout
