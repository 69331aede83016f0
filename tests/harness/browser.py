"""Chromium and Firefox, driven as a reader would drive them."""

import os

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from .tools import PATIENCE, TOOLS, missing, require, wait_until

BROWSERS = ["chromium", "firefox"]
DESKTOP, PHONE = (1280, 900), (375, 740)
AXE = TOOLS / "page/node_modules/axe-core/axe.min.js"
QUIET_CHROMIUM = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Runs before the page's own script.
WATCH = """() => {
  window.problems = [];
  addEventListener("error", (event) => problems.push(event.message));
  addEventListener("unhandledrejection", (event) => problems.push(`${event.reason}`));
  addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
}"""


def _chromium(dark):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = require("chromium"), True
    # Chromium refuses to run as root in its sandbox.
    for flag in QUIET_CHROMIUM + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument(f"--blink-settings=preferredColorScheme={int(not dark)}")
    return webdriver.Chrome(options, webdriver.ChromeService(require("chromedriver")))


def _firefox(dark):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = require("firefox-esr", "firefox"), True
    options.add_argument("--headless")
    options.set_preference("layout.css.prefers-color-scheme.content-override", int(not dark))
    options.set_preference("network.dns.disabled", True)
    driver = require(TOOLS / "geckodriver/bin/geckodriver", "geckodriver")
    return webdriver.Firefox(options, webdriver.FirefoxService(str(driver)))


class Browser:
    """One window. Elements are named by CSS selectors. Leaving `with` ends the browser."""

    def __init__(self, name, dark=False):
        self.driver = {"chromium": _chromium, "firefox": _firefox}[name](dark)
        self.is_dark = dark
        self.driver.set_script_timeout(PATIENCE)
        self.driver.script.pin(WATCH)
        self.resize(DESKTOP)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def resize(self, size):
        self.size = size
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle,
            viewport={"width": size[0], "height": size[1]},
        )

    def open(self, page, address=""):
        """Loads the file in a new tab, as a colleague does who is sent a link."""
        # A tab keeps only 50 addresses, and past that Chromium drops some from the middle.
        old = self.driver.current_window_handle
        new = self.driver.browsing_context.create(type="tab")
        self.driver.browsing_context.close(old)
        self.driver.switch_to.window(new)
        self.resize(self.size)
        self.driver.get(page.as_uri() + address)
        wait_until(
            lambda: self.run("return !!document.querySelector('main > *') || problems[0]"),
            "the page is drawn",
        )
        assert self.problems() == []

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def problems(self):
        """The page's errors so far, and the requests that it tried."""
        return self.run(
            "return [...problems, ...performance.getEntriesByType('resource').map(it => it.name)]"
        )

    @property
    def address(self):
        return self.run("return location.hash")

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)",
            selector,
        )

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def element(self, selector, text=""):
        """The first that has this text in it."""
        texts = self.texts(selector)
        assert any(text in it for it in texts), f"no {selector} has {text!r}: {texts}"
        at = next(at for at, it in enumerate(texts) if text in it)
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[at]

    def value(self, selector):
        return self.element(selector).get_property("value")

    def navigate(self, act):
        """Does something that changes the address, and waits until the page has followed."""
        self.run(
            "window.followed = false;"
            "addEventListener('hashchange', () => (window.followed = true), { once: true })"
        )
        act()
        wait_until(lambda: self.run("return window.followed"), "the address changes")

    def follow(self, selector, text=""):
        self.navigate(self.element(selector, text).click)

    def choose(self, selector, text):
        self.navigate(lambda: Select(self.element(selector)).select_by_visible_text(text))

    def back(self):
        self.navigate(lambda: self.run("history.back()"))

    def press(self, *keys):
        """Types at whatever has the focus."""
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def focused(self):
        return self.driver.switch_to.active_element

    def search(self, text):
        """Puts the text in the search box at once, as a paste does, and returns the tally."""
        return self.run(
            """const box = document.getElementById("search");
            box.value = arguments[0];
            box.dispatchEvent(new Event("input"));
            return document.getElementById("matches").textContent;""",
            text,
        )

    def copy(self, button):
        """Presses a button, and returns what a paste then gives."""
        self.run("document.getElementById('status').replaceChildren()")
        self.element("button", button).click()
        assert wait_until(lambda: self.text("#status"), "the copy ends").startswith("Copied")
        pad = self.run("return document.body.appendChild(document.createElement('textarea'))")
        pad.send_keys(webdriver.Keys.CONTROL, "v")
        return self.run("arguments[0].remove(); return arguments[0].value", pad)

    def violations(self):
        """What axe-core finds wrong with the view, however slight."""
        if not self.run("return 'axe' in window"):
            self.run(AXE.read_text() if AXE.exists() else missing("axe-core"))
        return self.run(
            """return axe.run({ resultTypes: ["violations"] }).then(({ violations }) =>
              violations.map((it) => `${it.impact} ${it.id}: ${it.nodes[0].html}`))"""
        )
