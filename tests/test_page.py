"""The HTML export, in Chromium."""

import html
import json
import re
import subprocess

import pytest

from exhibits import JDKS, SCRIPT_NAME
from harness import SHELL, Jvm, jweft, require
from harness.tools import PATIENCE

# Runs after the page's own script, as a reader's hands and eyes.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const type = (text) => {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
  return texts("details");
};
const seen = (() => { %s })();
document.body.replaceChildren(html("output", {}, JSON.stringify(seen)));
</script>"""


def in_chromium(page, script):
    """What `script` returns in the page."""
    page.write_text(page.read_text() + PROBE % script)
    command = [require("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += ["--disable-background-networking", f"--user-data-dir={page.parent}/profile"]
    done = subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, timeout=PATIENCE
    )
    found = re.search("<output>(.*)</output>", done.stdout, re.DOTALL)
    assert found, f"the page's script failed:\n{done.stderr[-2000:]}"
    return json.loads(html.unescape(found[1]))


@pytest.mark.parametrize("jdk", JDKS[1:])
def test_the_page_shows_the_verdict_the_stacks_and_the_memory(exhibits, jdk, tmp_path):
    exhibit, page = exhibits(jdk), tmp_path / "page.html"
    exhibit.run(f"vthreads export --format html -o {page}").ok()
    seen = in_chromium(
        page,
        """
        const seen = {
          heading: texts("h1")[0], findings: texts(".finding"), graph: texts("svg title"),
          largest: texts("details")[0], memory: texts("#memory td"),
          root: all("#flame div")[0].title,
        };
        const serve = () => all("#flame div").find((box) => box.title.startsWith("Exhibits.serve"));
        seen.widths = [serve().style.width];
        serve().click();
        seen.widths.push(serve().style.width);
        [seen.script, seen.image, seen.none] = ["owned'", "<IMG", "no such frame"].map(type);
        type("");
        return { ...seen, title: document.title, elements: all("script, img").length };
        """,
    )
    count = sum(t["virtual"] and bool(t["frames"]) for t in exhibit.core.truth())
    assert seen["heading"] == f"{count} virtual threads"
    assert f"{count} threads" in seen["root"]
    finding, *bottlenecks = seen["findings"]
    assert all(it.startswith("Held up:") for it in bottlenecks)
    assert "Deadlock" in finding
    assert all(any(name in node for node in seen["graph"]) for name in ("left", "right"))
    assert seen["largest"].startswith("60WAITING") and "Exhibits.serve" in seen["largest"]
    assert [round(float(width[:-1])) for width in seen["widths"]] == [round(6000 / count), 100]
    assert "main" in seen["memory"]

    assert [SCRIPT_NAME[:30] in group for group in seen["script"]] == [True]
    assert ["<img src=x>" in group for group in seen["image"]] == [True]
    assert seen["none"] == []
    assert (seen["title"], seen["elements"]) == ("jweft thread report", 3)


def test_the_page_stays_small_however_many_stacks_there_are(tmp_path):
    def thread(n):
        stack = [f"shop.Cart.add(Cart.java:{n + 1})", f"shop.Step{n % 500}.run(Step.java:1)"]
        return {"tid": n, "virtual": True, "state": "WAITING", "stack": stack}

    dump, page = tmp_path / "synthetic.json", tmp_path / "page.html"
    finalizer = {"tid": 99_999, "name": "Finalizer", "state": "WAITING", "stack": []}
    container = {"container": "<root>", "threads": [*map(thread, range(12_000)), finalizer]}
    dump.write_text(json.dumps({"threadDump": {"threadContainers": [container]}}))
    jweft("vthreads", "export", "--format", "html", "--dump", dump, "-o", page).ok()
    heading, matches, elements = in_chromium(
        page, """return [texts("h1")[0], texts("#matches")[0], all("*").length];"""
    )
    assert heading == "12,000 virtual threads"
    assert "leaves out the 2,000 smallest groups" in matches
    assert elements < 2000


def test_a_hung_pool_gets_no_green_verdict(tmp_path):
    page = tmp_path / "page.html"
    with Jvm("25", "Incidents", args=["workersAwaitPeer"]) as jvm:
        jvm.truth()
        SHELL.run(jvm, f"vthreads export --format html -o {page}").ok()
    green, [card] = in_chromium(page, """return [texts("#verdict .good"), texts(".finding")];""")
    assert (green, card[:31]) == ([], "Held up: 7 threads wait for exe")
