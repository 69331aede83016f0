"""The HTML export of a crowd: its size, and how quick it is in each browser."""

import time
from pathlib import Path

from harness.browser import BROWSERS, Browser

from .measure import Peer, Report

# These find one thread, one, all by name, most by state and frame, and none.
SEARCHES = ["request-654321", "#654321", "request-", "WAITING Crowd.java:1", "no such thread"]
# From the keystroke until the answer is painted.
TIME_SEARCH = """const [box, start] = [document.getElementById("search"), performance.now()];
box.value = arguments[0];
box.dispatchEvent(new Event("input"));
return new Promise((done) =>
  requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000))));"""


def in_browsers(report: Report, work: str, page: Path) -> None:
    report.row(f"{work}: the page's size", f"{page.stat().st_size / 1e6:.2g} MB", "", "")
    for name in BROWSERS:
        with Browser(name) as browser:

            def opening() -> float:
                start = time.perf_counter()
                browser.open(page)
                return time.perf_counter() - start

            def slowest_search() -> float:
                return max(browser.run(TIME_SEARCH, text) for text in SEARCHES)

            opened, searched = report.sample(Peer(opening), Peer(slowest_search))
            report.alone(f"Opening it in {name.title()}", opened)
            report.alone(f"The slowest of {len(SEARCHES)} searches there", searched)
