"""Times jweft and its peers by turns, and reports ratios with their spread."""

import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import Core, Jvm, jweft_command

Trial = Callable[[], float]
STOPPED = "target paused"


def command(*words: object) -> Trial:
    """Seconds that a program takes, its output thrown away."""

    def trial() -> float:
        start = time.perf_counter()
        done = subprocess.run(
            list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        assert done.returncode == 0, f"{words} failed: {done.stderr[-2000:]}"
        return time.perf_counter() - start

    return trial


def words_for(target: Core | Jvm, line: str) -> list[str]:
    where = ["--core", target.path] if isinstance(target, Core) else ["--pid", target.pid]
    return [jweft_command(), *shlex.split(line), *map(str, where)]


def shell(target: Core | Jvm, line: str) -> Trial:
    """Seconds that `jweft LINE` takes, from start to exit."""
    return command(*words_for(target, line))


def stat(stderr: str, name: str) -> float:
    """One of the times that `--stats` prints, in seconds."""
    found = re.search(rf"stats: {name}: ([\d.]+) ms", stderr)
    assert found, stderr
    return float(found[1]) / 1000


def peak_own_memory(words: Sequence[str]) -> int:
    """The most anonymous memory that a program holds, which leaves out a mapped core's pages."""
    peak = 0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) * 1024 if found else 0)
            time.sleep(0.001)
    assert process.returncode == 0
    return peak


class Report:
    """Prints one row of a Markdown table for each comparison."""

    def __init__(self, runs: int) -> None:
        self.runs = runs
        print("| Work | jweft | Beside | Ratio (least to most) | Goal |\n|---|---|---|---|---|")

    def sample(self, *trials: Trial) -> list[list[float]]:
        """The results of each trial. They take turns, so that other load hits them alike."""
        rounds = [[trial() for trial in trials] for _ in range(self.runs)]
        return [list(column) for column in zip(*rounds, strict=True)]

    def faster(
        self, work: str, ours: list[float], peer: str, theirs: list[float], goal: int
    ) -> None:
        ratios = [b / a for a in ours for b in theirs]
        met = statistics.median(ratios) >= goal
        beside = f"{peer}: {_time(theirs)}"
        self.row(work, _time(ours), beside, _spread(ratios, "faster"), f"{goal}× faster", met)

    def within(
        self, work: str, ours: list[float], peer: str, theirs: list[float], goal: float
    ) -> None:
        ratios = [a / b for a in ours for b in theirs]
        met = statistics.median(ratios) <= goal
        beside = f"{peer}: {_time(theirs)}"
        self.row(work, _time(ours), beside, _spread(ratios, "as long"), f"within {goal}×", met)

    def under(self, work: str, ours: list[float], goal: float) -> None:
        met = statistics.median(ours) < goal
        spread = f"{_time([min(ours)])} to {_time([max(ours)])}"
        self.row(work, _time(ours), "", spread, f"under {_time([goal])}", met)

    def alone(self, work: str, ours: list[float]) -> None:
        self.row(work, _time(ours), "", f"{_time([min(ours)])} to {_time([max(ours)])}", "", None)

    def row(
        self, work: str, ours: str, beside: str, ratio: str, goal: str, met: bool | None
    ) -> None:
        verdict = {True: ": met", False: ": **missed**", None: ""}[met]
        print(f"| {work} | {ours} | {beside} | {ratio} | {goal}{verdict} |", flush=True)


def _time(samples: list[float]) -> str:
    median = statistics.median(samples)
    return f"{median:.3g} s" if median >= 1 else f"{median * 1000:.3g} ms"


def _spread(ratios: list[float], how: str) -> str:
    return f"{statistics.median(ratios):.3g}× {how} ({min(ratios):.3g} to {max(ratios):.3g})"
