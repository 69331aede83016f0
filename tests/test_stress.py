"""Deep recursions, deeply nested scopes and long names. Their speed is in the benchmarks."""

import re
import resource

import pytest

from harness import SHELL, Jvm, jweft

DEPTH = 5000


@pytest.fixture(scope="module")
def recursions():
    with Jvm("25", "Recursions", "-Xss16m", "-Xint", "-XX:+UseSerialGC", args=[DEPTH, 1]) as jvm:
        jvm.settle()
        yield jvm


@pytest.mark.parametrize("name", ["mutual-0", "irregular"])
def test_a_recursion_through_several_places_is_folded_in_text(recursions, name):
    [thread] = SHELL.run(recursions, f"vthreads --name {name} --json").ok().records("thread")
    assert len(thread["frames"]) > DEPTH
    cstack = f"cstack --id {thread['id']}"
    forms = [f"vthreads --name {name} --stacks", f"vthreads --name {name} --group", cstack]
    for result in SHELL.session(recursions, forms):
        text = result.ok().stdout
        [folded] = re.findall(r"\.\.\. and ([\d,]+) more frames in the same 2 places", text)
        shown = len(re.findall(r"(?m)^ +(at|#\d+) ", text))
        assert shown < 20 and shown + int(folded.replace(",", "")) == len(thread["frames"])
    whole = SHELL.run(recursions, f"{cstack} --all").ok().stdout
    assert len(re.findall(r"(?m)^ +#\d+ ", whole)) == len(thread["frames"])


@pytest.mark.parametrize("jdk", ["21", "25"])
def test_scopes_nest_to_any_depth(jdk):
    depth = 1500
    with Jvm(jdk, "DeepScopes", args=[depth], preview=True) as jvm:
        jvm.settle()
        listing, tree, text = SHELL.session(
            jvm, ["vthreads --json", "vthreads tree --json", "vthreads tree --all"]
        )
    assert listing.ok().records("summary")[0]["virtual"] == depth + 3
    scopes = [it for it in tree.ok().records("branch") if it["kind"] == "scope"]
    assert len(scopes) == 2 * depth
    assert max(it["depth"] for it in scopes) == 2 * depth
    assert max(map(len, text.ok().stdout.splitlines())) < 250


def test_threads_that_share_a_long_name_share_its_memory():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    with Jvm("25", "Namesakes", args=[4000, 20]) as jvm:
        jvm.settle()

        def run(line):
            return jweft(*line.split(), "--pid", jvm.pid, preexec_fn=limit_memory).ok()

        for line in ("vthreads --all", "vthreads why", "vthreads tree", "vthreads check"):
            assert len(run(line).stdout) < 4000 * 1000
        assert len(run("nmt-stacks").stdout) < 100 * 1000
        assert "4,000 threads WAITING" in run("vthreads --group --name xy$").stdout
        [thread] = run("vthreads --limit 1 --json").records("thread")
        assert thread["name"] == "x" * 999_999 + "y"
