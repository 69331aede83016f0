"""The HTML export in Chromium, which is light here, and in Firefox, which is dark."""

import re
import socket
from collections import Counter

import pytest
from selenium.webdriver import Keys

from exhibits import JDKS, SCRIPT_NAME, assert_inert, assert_refused
from harness import GDB, SHELL, Jvm, jweft, named
from harness.browser import BROWSERS, DESKTOP, PHONE, Browser
from page_data import all_data
from pages import ESCAPE_NAME, MARKUP_NAME, OVERSIZED_THREADS, Pages
from test_incidents import ANSWERS

full = pytest.mark.full
CHROMIUM, FIREFOX = (pytest.param((it, it == "firefox"), id=it) for it in BROWSERS)
OTHER_SCHEMES = [
    pytest.param(("chromium", True), id="dark-chromium", marks=full),
    pytest.param(("firefox", False), id="light-firefox", marks=full),
]
SCHEMES = [CHROMIUM, pytest.param(*FIREFOX.values, id="firefox", marks=full), *OTHER_SCHEMES]
# What differs most between browsers runs in Firefox without --full too.
in_both = pytest.mark.parametrize(
    "window", [CHROMIUM, FIREFOX, *OTHER_SCHEMES], indirect=True, scope="module"
)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return Pages(tmp_path_factory.mktemp("pages"))


@pytest.fixture(scope="module", params=SCHEMES)
def window(request):
    with Browser(*request.param) as browser:
        yield browser


@pytest.fixture
def browser(window):
    yield window
    assert window.problems() == []


@pytest.fixture
def bank(browser, pages):
    browser.open(pages.bank["page"])
    return pages.bank


def tally(text):
    """The threads that a search has found."""
    return 0 if text == "No thread matches" else int(text.split()[0].replace(",", ""))


def facts(browser):
    return dict(zip(browser.texts(".facts dt"), browser.texts(".facts dd"), strict=True))


def tone(browser):
    return browser.text("#banner h2"), browser.element("#banner").get_attribute("data-tone")


# The verdict


def test_the_page_says_which_process_it_is_about(browser, bank):
    assert browser.text("h1").endswith("Bank.java")
    shown = facts(browser)
    assert (shown["pid"], shown["host"]) == (str(bank["pid"]), socket.gethostname())
    assert re.fullmatch(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d UTC", shown["time"])
    assert shown["read from"] == "a live process"


@in_both
def test_the_page_leads_with_all_that_why_says(browser, bank):
    assert tone(browser) == ("Hung", "bad")
    lines = [it.strip() for it in bank["why"].splitlines() if it]
    assert [it.strip() for it in browser.texts(".account :is(h3, p:not(.actions))")] == lines
    assert bank["why"] in browser.copy("Copy verdict")
    pool, peer = (browser.element(".resource", it).text for it in ('"pool-1"', "127.0.0.1"))
    assert re.match(r"60\swaiting\s.*4 of 4 workers busy, 56 tasks queued", pool, re.DOTALL)
    assert re.match(r"4\swaiting\sinput from 127", peer)


def test_each_thread_and_resource_in_the_verdict_leads_to_stacks(browser, bank):
    by_id = {it["id"]: it for it in bank["threads"]}
    links = browser.run(
        "return [...document.querySelectorAll('.account a')].map(it => [it.textContent, it.hash])"
    )
    threads = [it for it in links if it[0].startswith("#")]
    assert [it[0].split()[0] for it in threads] == re.findall(r"#\d+", bank["why"])
    for address, label in {address: label for label, address in threads}.items():
        browser.navigate(lambda it=address: browser.run("location.hash = arguments[0]", it))
        thread = by_id[int(label.split()[0][1:])]
        assert browser.text("h2") == f"#{thread['id']} {thread['name']}"
        shown = [it.partition("(")[0] for it in browser.texts(".frames li")]
        assert shown == [f"{it['class']}.{it['method']}" for it in thread["frames"]]
    for link, count, frame in [
        ('executor "pool-1"', 64, "Bank.fetchStatement"),
        ("127.0.0.1", 4, "Bank.fetchStatement"),
        ("40 threads held up", 40, "Bank$Account.balance"),
    ]:
        browser.follow("#tab-verdict")
        browser.follow(".account a", link)
        assert tally(browser.text("#matches")) == count
        assert browser.texts(".frames .own")[0].startswith(frame)


def test_a_crowd_points_at_the_lock_that_it_waits_for(browser, bank):
    lock = named(bank["threads"], "customer-0")["waits_for"]["address"]
    nodes = browser.texts("#card-0 .node")
    assert nodes[0] == "40 threads" and lock in nodes[1]
    assert "alice-pays-bob" in nodes[2] and "bob-pays-alice" in nodes[4]
    assert browser.texts("#card-0 .down") == ["wait for", "held by", "waits for", "held by"]
    assert lock in browser.text("#card-0 .aside")


def test_only_a_whole_look_at_a_quiet_jvm_is_green(browser, pages):
    for page, expected in [
        (pages.quiet["live"], ("No hang found", "good")),
        (pages.quiet["threads alone"], ("No hang found", "plain")),
        (pages.quiet["jstack"], ("No deadlock found", "plain")),
        (pages.quiet["cut"], ("Not clear", "notice")),
        (pages.pool["no locks"], ("No verdict", "plain")),
        (pages.pool["live"], ("Held up", "notice")),
    ]:
        browser.open(page)
        assert tone(browser) == expected
        assert bool(browser.texts("#gaps li")) == (page == pages.quiet["cut"])
    assert browser.texts(".card h3")[0].startswith("Held up: 7 threads wait for executor")


def test_a_crash_comes_first_with_what_filled_the_heap(browser, pages):
    browser.open(pages.out_of_memory)
    assert tone(browser) == ("Crashed", "bad")
    assert "Java heap space" in browser.texts(".card h3")[0]
    assert "byte[]" in browser.text(".card pre")
    browser.follow("#card-0 .account a", "#")
    assert browser.texts(".frames .own") and "cause" not in browser.texts(".badge")


@pytest.mark.parametrize("source", ["live", "jstack"])
def test_a_deadlock_of_platform_threads_has_its_stacks(browser, pages, source):
    browser.open(pages.platform[source])
    assert (browser.text("h1"), tone(browser)) == ("PlatformHangs", ("Hung", "bad"))
    browser.follow(".card h3 a", "holds-monitor")
    assert browser.texts(".frames .own")[0].startswith("PlatformHangs.lambda$main$")
    assert any("ReentrantLock.lock(" in it for it in browser.texts(".frames .library"))
    browser.follow(".sheet a", "holds-lock")
    assert browser.text(".state") == "BLOCKED"


def test_coroutines_are_blamed_listed_and_found_as_threads_are(browser, pages):
    scene = pages.coroutines
    browser.open(scene["page"])
    assert tone(browser) == ("Hung", "bad")
    assert browser.texts(".card h3")[0] == scene["why"].splitlines()[0]
    assert browser.texts("#card-0 .node")[0] == "40 tasks"
    browser.follow(".card h3 a", "coroutine 0x")
    [task] = [it for it in scene["tasks"] if it["address"] in browser.text("h2")]
    assert browser.text("h2") == f"coroutine {task['address']} {task['name']}"
    shown = [it.partition("(")[0] for it in browser.texts(".frames li")]
    assert shown == [f"{it['class']}.{it['method']}" for it in task["frames"]]
    assert tally(browser.search("SUSPENDED victim")) == 40
    assert tally(browser.search("coroutine")) == len(scene["tasks"])
    browser.search(task["address"])
    assert browser.text("#exact a").endswith(task["name"])


def test_chains_of_futures_are_blamed_linked_and_found(browser, pages):
    scene = pages.futures
    browser.open(scene["page"])
    assert tone(browser) == ("Probably hung", "bad")
    assert browser.texts(".card h3")[0] == scene["why"].splitlines()[0]
    named_futures = re.findall(r"future 0x\w+", " ".join(browser.texts("#card-0 .account > *")))
    links = browser.run(
        "return [...document.querySelectorAll('#card-0 .account a')]"
        ".filter(it => it.hash.startsWith('#view=thread&')).map(it => it.textContent)"
    )
    assert links == named_futures
    browser.follow("#card-0 .account a", "future 0x")
    [task] = [it for it in scene["tasks"] if browser.text("h2") == f"future {it['address']}"]
    shown = [it.partition("(")[0] for it in browser.texts(".frames li")]
    assert shown == [f"{it['class']}.{it['method']}" for it in task["frames"]]
    assert tally(browser.search("future")) == len(scene["tasks"]) == 2
    assert tally(browser.search("String.intern")) == 1


def test_the_export_counts_its_threads_and_tasks(pages):
    threads = pages.futures["record"]["threads"]
    assert pages.futures["record"]["tasks"] == 2
    assert f"Wrote {threads} threads and 2 tasks to " in pages.futures["said"]


def test_advice_that_takes_jweft_points_to_the_sender(pages):
    ask = re.escape(" (That takes jweft: ask the page's sender.)")
    text = all_data(pages.unowned_lock)
    for advice in ("Usual cure: find its owner", "the dump names no owner"):
        # Once in the text that is copied, and once in what is shown.
        assert len(re.findall(f'{advice}[^"\n]*{ask}', text)) == 2, advice


def test_a_pool_that_nobody_uses_says_why_it_lists_no_thread(browser, pages):
    browser.open(pages.markup["plain"], "#view=waits")
    browser.follow(".resource .name", "ScheduledThreadPoolExecutor")
    assert browser.text("#matches") == "No thread matches"
    assert "idle workers" in browser.text(".empty")


def test_the_banner_counts_the_findings_of_a_synthetic_dump_that_have_no_card(browser, tmp_path):
    threads = [
        f'"t{n}" #{n} prio=5 tid={n:#x} nid={n} waiting for monitor entry\n'
        "   java.lang.Thread.State: BLOCKED (on object monitor)\n"
        "\tat shop.Till.open(Till.java:7)\n"
        f"\t- waiting to lock <{n:#x}> (a shop.Till)\n\t- locked <{n ^ 1:#x}> (a shop.Till)\n\n"
        for n in range(2, 2 + 2 * 103)
    ]
    dump, page = tmp_path / "dump", tmp_path / "page.html"
    dump.write_text("Full thread dump OpenJDK 64-Bit Server VM (25+1):\n\n" + "".join(threads))
    jweft("vthreads", "export", "--format", "html", "--dump", dump, "-o", page)
    browser.open(page)
    assert "100 proven findings. The page leaves out 3 more." in browser.text("#banner")


def test_a_page_from_a_dump_says_what_the_dump_lacks(browser, pages):
    browser.open(pages.platform["jstack"])
    assert facts(browser)["host"] == "not recorded"
    assert browser.search("pinned") == "No thread matches"
    assert "pinning" in browser.text("#notes")


def test_a_filtered_page_says_so_and_still_has_the_verdicts_threads(browser, pages):
    browser.open(pages.bank["filtered"])
    assert re.match(
        r"Filtered: .* 111 threads, of 1,3\d\d .*--name clerk-1", browser.text("header .notice")
    )
    assert browser.search("session") == "No thread matches"
    assert "filtered" in browser.text(".empty")
    assert browser.search("clerk-").startswith("111 threads") and not browser.texts("main .notice")
    assert browser.search("alice-pays").startswith("1 thread in")
    assert "outside the filter" in browser.texts(".trait")
    assert "only some" in browser.text("main .notice")
    browser.follow("#tab-verdict")
    browser.follow(".card h3 a", "alice-pays-bob")
    assert browser.texts(".frames .own")[0].startswith("Bank$Account.credit")


@pytest.mark.parametrize("jdk", [pytest.param("21", marks=full), *JDKS[1:]])
def test_a_core_of_each_vm_has_its_verdict_threads_and_memory(browser, exhibits, jdk, tmp_path):
    exhibit, page = exhibits(jdk), tmp_path / "page.html"
    exhibit.run(f"vthreads export --format html -o {page}").ok()
    browser.open(page)
    assert (browser.text("h1"), tone(browser)) == ("Exhibits", ("Hung", "bad"))
    assert tally(browser.search("Exhibits.serve")) == 60
    assert tally(browser.search(SCRIPT_NAME)) == 1
    browser.search("deep")
    browser.follow("#exact a")
    assert re.search(r"and 1,\d+ more frames", browser.text(".frames .folded"))
    browser.follow("#tab-memory")
    assert "main" in browser.texts("tbody th")


@full
@pytest.mark.parametrize("scene", ANSWERS)
def test_every_staged_incident_reads_as_in_why_with_each_thread_linked(browser, scene, tmp_path):
    page = tmp_path / "page.html"
    with Jvm("25", "Incidents", args=[scene]) as jvm:
        jvm.truth()
        core = jvm.kernel_core(at_rest=False)
        why, _ = SHELL.session(
            core, ["vthreads why --all", f"vthreads export --format html -o {page}"]
        )
    browser.open(page)
    assert tone(browser)[1] == ("bad" if ANSWERS[scene].record == "finding" else "notice")
    assert browser.texts(".card h3")[0] == why.stdout.splitlines()[0]
    linked = [it.split()[0] for it in browser.texts(".account a") if it.startswith("#")]
    assert linked == re.findall(r"#\d+", why.stdout)


@pytest.mark.parametrize("way", ["no-block", "small core", pytest.param("gdb", marks=full)])
def test_each_way_of_reading_a_jvm_gives_its_process_and_its_verdict(way, tmp_path):
    page, small = tmp_path / "page.html", tmp_path / "small"
    export = f"vthreads export --format html --json -o {page}"
    with Jvm("25", "PlatformHangs") as jvm:
        jvm.truth()
        if way == "small core":
            SHELL.run(jvm, f"vthreads export --format core -o {small}").ok()
            jweft(*export.split(), "--core", small).ok()
        else:
            (GDB.run(jvm, export) if way == "gdb" else SHELL.run(jvm, f"{export} --no-block")).ok()
    assert re.search(rf"PlatformHangs, pid {jvm.pid}, .*\n\nDeadlock \(proven\)", page.read_text())


# Search


def test_every_thread_is_found_by_its_name_and_by_its_id(browser, bank):
    threads = [it for it in bank["threads"] if it["virtual"] or it["name"].startswith("pool-")]
    found = browser.run(
        """return arguments[0].map((q) => {
          const hash = `#${new URLSearchParams({ view: "threads", q })}`;
          history.replaceState(null, "", hash);
          dispatchEvent(new HashChangeEvent("hashchange"));
          return document.querySelector("#exact a")?.textContent;
        })""",
        [text for it in threads[::37] for text in (it["name"], f"#{it['id']}")],
    )
    assert found == [f"#{it['id']} {it['name']}" for it in threads[::37] for _ in "12"]
    assert browser.search("session-999").startswith("1 of 1,3")
    assert browser.texts(".members a")[0].endswith(" session-999")
    for start, count in [("session-", 1000), ("CLERK-", 200), ("customer-3", 11)]:
        assert tally(browser.search(start)) == count


@in_both
def test_a_search_finds_states_pins_frames_and_waits(browser, bank):
    states = Counter(it["state"] for it in bank["threads"] if it["virtual"])
    lock = named(bank["threads"], "customer-0")["waits_for"]["address"]
    for text, count in [
        ("WAITING virtual", states["WAITING"]),
        ("timed_waiting virtual", states["TIMED_WAITING"]),
        ("Bank.printStatement(Bank.java:78)", 60),
        (lock, 41),
        ("input from 127.0.0.1", 4),
        ("WAITING Account.transfer", 2),
        ("no such thing", 0),
        ("pinned", 1),
    ]:
        assert tally(browser.search(text)) == count, text
    assert browser.text(".members a").endswith(" exchange-rates")
    browser.search("WAITING")
    assert set(browser.texts(".group .state")) == {"WAITING"}
    browser.search("virtual")
    browser.follow("#hint a", "names")
    assert [it.split()[1] for it in browser.texts(".members a")] == ["VirtualThread-unblocker"]


def test_a_search_that_fails_within_a_finding_offers_all_threads(browser, bank):
    browser.follow(".account a", "40 threads held up")
    assert browser.search("clerk-7") == "No thread matches"
    browser.follow(".empty a", "Search all threads")
    assert (tally(browser.text("#matches")), browser.value("#search")) == (11, "clerk-7")


def test_a_long_list_shows_more_on_request(browser, bank):
    browser.search("customer-")
    while (button := browser.element(".group .more")).is_displayed():
        button.click()
    names = {it.split()[1] for it in browser.texts(".members a")}
    assert names == {f"customer-{n}" for n in range(40)}


def test_the_applications_frames_stand_out(browser, bank):
    browser.search("customer-7")
    own, library = browser.texts(".frames .own"), browser.texts(".frames .library")
    assert {it[:4] for it in own} == {"Bank"} and {it[:5] for it in library} == {"java."}
    weights = [browser.element(f".frames .{it}") for it in ("own", "library")]
    assert [it.value_of_css_property("font-weight") for it in weights] == ["700", "400"]
    browser.choose("#frames", "the application's")
    assert (browser.texts(".frames .own"), browser.texts(".frames .library")) == (own, [])
    head, wait, *frames = browser.copy("Copy stack").splitlines()
    assert head.endswith(' "customer-7" virtual WAITING') and "waits for lock" in wait
    assert sorted(frames) == sorted(f"    at {it}" for it in own + library)


# Links


@in_both
def test_back_and_a_link_restore_the_view_and_its_controls(browser, bank):
    def seen():
        controls = browser.run(
            "return [...document.querySelectorAll('input, select')].map(it => it.value)"
        )
        return browser.address, controls, browser.texts("h2, li, #flame, td, [aria-current]")

    views = [seen()]
    for step in [
        lambda: browser.search("Bank"),
        lambda: browser.choose("#trait", "WAITING"),
        lambda: browser.choose("#field", "frames"),
        lambda: browser.follow(".summary", "Bank.serve"),
        lambda: browser.follow("#tab-flame"),
        lambda: browser.follow("#flame a", "Bank.serve"),
        lambda: browser.choose("#weight", "stack bytes"),
        lambda: browser.follow("#tab-memory"),
        lambda: browser.follow("#sort-name"),
    ]:
        step()
        views.append(seen())
    assert len({it[0] for it in views}) == len(views)
    assert browser.copy("Copy link") == bank["page"].as_uri() + views[-1][0]
    for view in views[-2::-1]:
        browser.back()
        assert seen() == view
    for view in (views[4], views[7], views[9]):
        browser.open(bank["page"], view[0])
        assert seen() == view


def test_a_broken_link_opens_the_default_view(browser, pages):
    browser.open(pages.bank["page"], "#view=thread&thread=99999")
    for address in [
        "#view=nothing",
        "#%E0%A4%A",
        "#view=thread",
        "#view=threads&card=7",
        "#view=threads&resource=-1",
        "#view=flame&zoom=3.x",
        "#view=memory&sort=__proto__",
        "#constructor=<img src=x>",
    ]:
        assert tone(browser) == ("Hung", "bad")
        assert browser.text("main .notice").startswith("That link doesn't fit")
        browser.navigate(lambda it=address: browser.run("location.hash = arguments[0]", it))
    assert tone(browser) == ("Hung", "bad")


# The flame graph and the memory


def test_the_zoom_outlasts_a_change_of_weight_and_can_be_reset(browser, bank):
    def zoomed():
        return browser.element("#zoomed").get_attribute("aria-label")

    browser.follow("#tab-flame")
    browser.follow("#flame a", "Bank.serve")
    assert zoomed().startswith("Bank.serve: 200 threads, 15.")
    browser.choose("#weight", "stack bytes")
    assert re.match(r"Bank.serve: [\d.]+ KiB", zoomed())
    browser.follow(".button", "List 200 threads")
    assert tally(browser.text("#matches")) == 200
    browser.back()
    browser.follow("#reset")
    assert zoomed().startswith("all: ") and browser.value("#weight") == "bytes"


def test_the_memory_table_sorts_and_has_a_legend(browser, bank):
    def tids():
        return list(map(int, browser.texts(".tid")))

    browser.follow("#tab-memory")
    assert browser.texts("#legend dt")[:-1] == browser.texts("thead .number")
    browser.follow("#sort-os_tid")
    assert tids() == sorted(tids()) and bank["pid"] in tids()
    browser.follow("#sort-os_tid")
    assert tids() == sorted(tids(), reverse=True)
    assert browser.text("[aria-sort=descending]") == "OS thread"
    browser.follow("tbody a", "pool-1-thread-2")
    assert browser.text("h2").endswith(" pool-1-thread-2")


# Keyboard, phone and accessibility


@in_both
def test_the_keyboard_alone_finds_a_thread_and_zooms_the_flame_graph(browser, bank):
    def tab_to(name):
        for _ in range(15):
            browser.press(Keys.TAB)
            if browser.run("return document.activeElement.matches(arguments[0])", name):
                return
        pytest.fail(f"Tab never reaches {name}")

    def enter():
        browser.navigate(lambda: browser.press(Keys.ENTER))

    tab_to("#tab-flame")
    enter()
    tab_to("#zoomed")
    browser.press(*[Keys.DOWN] * 4, Keys.UP, Keys.RIGHT)
    enter()
    assert browser.focused().get_attribute("aria-label").startswith("Bank.serve: 200")
    browser.press("/", "clerk-1")
    enter()
    assert browser.text("h2").endswith(" clerk-1")
    browser.press("/", "clerk")
    tab_to(".summary")
    enter()
    assert browser.focused().get_attribute("aria-expanded") == "false"
    browser.back()
    browser.back()
    assert browser.text("h2").endswith(" clerk-1"), "Back undoes a whole search"


# What sticks out of the window, or has text and no room for it.
MISFITS = """const width = document.documentElement.clientWidth;
return [...document.querySelectorAll("header *, main *")]
  .filter((it) => it.checkVisibility() && it.textContent.trim().length > 8)
  .filter((it) => !it.closest("option, #flame, .samples *, .scroll *"))
  .filter((it) => it.getBoundingClientRect().right > width || it.getBoundingClientRect().width < 30)
  .map((it) => it.outerHTML.slice(0, 200))"""
VIEWS = ["", "threads&q=park", "thread&thread=0", "waits", "flame&q=park", "memory"]


@pytest.mark.parametrize(
    "size", [PHONE, pytest.param(DESKTOP, marks=full)], ids=["phone", "desktop"]
)
def test_every_view_fits_the_window_and_passes_the_accessibility_check(browser, pages, size):
    browser.resize(size)
    try:
        browser.open(pages.markup["context"])
        dark = browser.run("return matchMedia('(prefers-color-scheme: dark)').matches")
        red = re.search(r"\d+", browser.element("body").value_of_css_property("background-color"))
        assert (dark, int(red[0]) < 128) == (browser.is_dark, browser.is_dark)
        for view in VIEWS:
            if view:
                browser.navigate(
                    lambda it=view: browser.run("location.hash = arguments[0]", f"view={it}")
                )
            assert (browser.run(MISFITS), browser.violations()) == ([], []), view
    finally:
        browser.resize(DESKTOP)


@full
def test_every_kind_of_verdict_passes_the_accessibility_check(browser, pages):
    kinds = [*pages.quiet.values(), *pages.pool.values(), *pages.platform.values()]
    for page in [*kinds, pages.out_of_memory, pages.bank["filtered"], pages.synthetic_oversized]:
        browser.open(page)
        assert browser.violations() == [], page.name


# Bad input


@in_both
def test_names_stay_text_in_the_page_in_links_and_in_copies(browser, pages):
    page = pages.markup["plain"]
    browser.open(page)
    assert facts(browser)["host"] == "<u>web-1</u>"
    for name in (MARKUP_NAME, ESCAPE_NAME):
        assert [it for it in browser.texts(".card h3 a") if it.endswith(f' "{name}"')]
        assert [it for it in browser.texts(".node") if f' "{name}"' in it], "no label is cut"
    assert_inert(browser.copy("Copy verdict"))
    for text, name in [
        ('say "hi" \\', MARKUP_NAME),
        ("🧵🧵", ESCAPE_NAME),
        ("\x1b[2j", ESCAPE_NAME),
    ]:
        assert tally(browser.search(text)) == 1
        assert browser.text(".members a").endswith(f" {name}")
    assert tally(browser.search("borrower")) == 3, "names after a letter that grows in lower case"
    browser.search(MARKUP_NAME)
    assert not re.search("""[<>"' ]""", browser.address)
    browser.open(page, browser.address)
    assert browser.value("#search") == MARKUP_NAME
    assert "<img src=x onerror=alert(1)> &amp;" in browser.copy("Copy stack")
    assert browser.texts("img, u") == [] and len(browser.texts("script")) == 2


def test_with_context_requests_are_found_and_stay_text(browser, pages):
    browser.open(pages.markup["context"])
    card = browser.element(".card", "orders-db").text
    assert "<i>card-4111</i>" in card and "<b>trace-1</b>" in card
    assert "#1" not in browser.texts(".card a")
    assert tally(browser.search("trace-of-")) == 3
    assert tally(browser.search("<b>trace-1")) == 1
    browser.follow(".members a", "holder")
    request = 'Markup.REQUEST=<b>trace-1</b>\\u001b[0m\\t"#1"'
    assert {request, "Markup.PASSWORD=***"} <= set(browser.texts(".sheet code"))
    assert request in browser.copy("Copy stack")


def test_only_a_page_with_context_holds_requests_and_none_holds_passwords(pages):
    texts = {name: all_data(page) for name, page in pages.markup.items()}
    for name, text in texts.items():
        assert "hunter2" not in text and "call nap(" in text
        for datum in ("trace-1", "trace-of-", "card-4111"):
            assert (datum in text) == (name == "context"), (name, datum)
    assert pages.markup["context"].stat().st_mode & 0o077 == 0


def test_context_is_refused_where_there_is_none_to_give(pages):
    dump = pages.platform["jstack"].with_suffix("")
    words = ["vthreads", "export", "--context", "--dump", dump, "--format"]
    assert_refused(jweft(*words, "html"), 2, "thread-locals")
    assert_refused(jweft(*words, "json"), 2, "are for the html format")


def test_a_viewer_that_runs_no_script_gets_the_verdict_as_text(pages):
    plain = re.search('<pre id="summary">(.*?)</pre>', pages.markup["plain"].read_text(), re.DOTALL)
    assert "Deadlock (proven)" in plain[1] and "&lt;/pre>&lt;img" in plain[1]
    assert "<" not in plain[1]


def test_an_oversized_synthetic_dump_says_which_names_and_stacks_are_left_out(browser, pages):
    page = pages.synthetic_oversized
    assert page.stat().st_size < 10_000_000
    browser.open(page)
    notices = "".join(browser.texts("p.notice"))
    nameless = tally(re.search(r"the names of ([\d,]+)", notices)[1])
    assert "the rarest stacks, of 1,000 threads" in notices
    assert 0 < nameless == OVERSIZED_THREADS - tally(browser.search("-"))
    browser.search("")
    assert "stack left out" in browser.text(".summary[aria-expanded=true]")
    first = re.search(
        r"names of .* left out, from (#\d+) on", browser.element(".group .notice", "names").text
    )[1]
    browser.search(first)
    assert browser.text("#exact a") == f"{first} name left out"
    assert len(browser.texts("*")) < 2000


@full
def test_names_make_room_for_stacks_so_that_the_file_stays_under_10_mb(browser, pages):
    page = pages.synthetic_heavy
    assert 9_000_000 < page.stat().st_size <= 10_000_000
    browser.open(page)
    assert "leaves out the names of" in browser.text("p.notice")
