"""Times jweft and its peers by turns, and reports ratios with their spread."""

import contextlib
import os
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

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
    return lambda: command(*words_for(target, line))()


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


@dataclass
class Peer:
    """A trial of another program than jweft."""

    trial: Trial

    def __call__(self) -> float:
        return self.trial()


class Sample(list[float]):
    """The results of one trial. `earlier` has those of the build that it is compared with."""

    earlier: Sequence[float] = ()


class Report:
    """Prints one row of a Markdown table for each comparison."""

    def __init__(self, runs: int, earlier: str | None = None) -> None:
        self.runs, self.earlier = runs, earlier
        titles = ["Work", "jweft", "Beside", "Ratio (least to most)"]
        titles += ["Over the earlier build"] if earlier else []
        print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")

    def sample(self, *trials: Trial) -> list[Sample]:
        """The results of each trial. They take turns, so that other load hits them alike."""
        samples = [Sample() for _ in trials]
        for _ in range(self.runs):
            for trial, sample in zip(trials, samples, strict=True):
                sample.append(trial())
                if self.earlier and not isinstance(trial, Peer):
                    with _testing(self.earlier):
                        sample.earlier = [*sample.earlier, trial()]
        return samples

    def faster(self, work: str, ours: list[float], peer: str, theirs: list[float]) -> None:
        ratios = [b / a for a in ours for b in theirs]
        self.row(work, _time(ours), f"{peer}: {_time(theirs)}", _spread(ratios, "faster"), ours)

    def within(self, work: str, ours: list[float], peer: str, theirs: list[float]) -> None:
        ratios = [a / b for a in ours for b in theirs]
        self.row(work, _time(ours), f"{peer}: {_time(theirs)}", _spread(ratios, "as long"), ours)

    def alone(self, work: str, ours: list[float]) -> None:
        self.row(work, _time(ours), "", f"{_time([min(ours)])} to {_time([max(ours)])}", ours)

    def row(
        self, work: str, ours: str, beside: str, ratio: str, sample: Sequence[float] = ()
    ) -> None:
        cells = [work, ours, beside, ratio]
        if self.earlier:
            ratios = [a / b for a in sample for b in getattr(sample, "earlier", ())]
            cells.append(_spread(ratios, "") if ratios else "")
        print(f"| {' | '.join(cells)} |", flush=True)


@contextlib.contextmanager
def _testing(program: str) -> Iterator[None]:
    with mock.patch.dict(os.environ, JWEFT_TEST_COMMAND=program):
        yield


def _time(samples: list[float]) -> str:
    median = statistics.median(samples)
    return f"{median:.3g} s" if median >= 1 else f"{median * 1000:.3g} ms"


def _spread(ratios: list[float], how: str) -> str:
    spread = f"({min(ratios):.3g} to {max(ratios):.3g})"
    return f"{statistics.median(ratios):.3g}× {how and how + ' '}{spread}"
