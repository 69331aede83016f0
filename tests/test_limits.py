"""What is past a stated limit is refused by name, and costs its own entry only."""

from harness import SHELL, Jvm, named


def test_a_name_and_a_stack_past_their_limits_cost_nothing_else():
    with Jvm("25", "Extremes", "-Xbatch", "-XX:-Inline", args=[4_000_100]) as jvm:
        jvm.settle()
        listing = SHELL.run(jvm, "vthreads --stacks --json")
        deep = SHELL.run(jvm, "vthreads --stacks --platform --name ^deep$")
    assert (listing.status, deep.status) == (3, 3)
    threads = listing.records("thread")
    assert "more than jweft's limit of 1048576" in named(threads, "")["error"]
    assert named(threads, "")["frames"] == named(threads, "ordinary")["frames"]
    assert named(threads, "ordinary")["error"] is None
    assert "deeper than jweft's limit of 4000000 frames" in deep.stdout
    assert "Extremes.descend" in deep.stdout
