// What every view has above it: the process, the search and the tabs.

import { go, hrefOf, readAddress, scopeOf } from "./address.js";
import { crowdOf, data, selected } from "./data.js";
import { byId, html } from "./dom.js";
import { outcome } from "./outcome.js";
import { search } from "./search.js";
import { copyButton, notice } from "./widgets.js";
import { crowd } from "./words.js";

/** @typedef {import("./address.js").Address} Address */

export const processName = data.process.main ?? (data.process.pid ? `Process ${data.process.pid}` : "A JVM");

function processFacts() {
  const { pid, host, time, source } = data.process;
  const facts = [
    ["pid", pid?.toString()],
    ["host", host],
    ["time", time?.replace(/^(\S+)T(\S+)Z$/, "$1 $2 UTC")],
    ["read from", source],
  ];
  const items = facts.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value ?? "not recorded")),
  );
  return html("dl", { class: "facts" }, items);
}

function filterNotice() {
  if (!data.filter) return null;
  const part = `${crowdOf(selected)}, of ${crowd(data.filter.threads, data.filter.tasks)}`;
  return notice(
    html("b", {}, `Filtered: this page has ${part}.`),
    " It was exported with ",
    html("code", {}, data.filter.options),
    data.verdict.outcome ? ". The verdict is of all threads, and those that it links to are included." : ".",
  );
}

export const searchBox = html("input", {
  id: "search",
  type: "search",
  autocomplete: "off",
  spellcheck: "false",
  autocapitalize: "off",
  "aria-label": "Find threads",
  "aria-keyshortcuts": "/",
  placeholder: `Find by name, id, state, frame${data.has_requests ? ", request" : ""} or wait`,
});

/** The address that the last keystroke made. The next one replaces it, so that Back undoes a whole search. */
let typed = "";

searchBox.addEventListener("input", () => {
  const { address } = readAddress();
  const stays = address.view === "threads" || address.view === "flame";
  const parts = { ...(stays ? address : { view: "threads" }), q: searchBox.value, open: "" };
  const replaces = typed !== "" && typed === location.hash;
  go(parts, replaces);
  typed = location.hash;
});

searchBox.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !searchBox.value) return;
  const { exact, total, marks } = search(readAddress().address);
  if (exact.length !== 1 && total !== 1) return;
  go({ view: "thread", thread: exact[0] ?? marks.indexOf(1) });
  byId("view").focus({ preventScroll: true });
});

const TABS = [
  ["", "Verdict"],
  ["threads", "Threads"],
  ["waits", "Resources"],
  ["flame", "Flames"],
  ["memory", "Memory"],
];
const tabLinks = TABS.map(([view, title]) => html("a", { id: `tab-${view || "verdict"}` }, title));

export function header() {
  return html(
    "header",
    {},
    html(
      "div",
      { class: "title" },
      html(
        "div",
        {},
        html("h1", {}, processName),
        html("a", { class: "outcome", "data-tone": outcome.tone, href: hrefOf({}) }, outcome.title),
      ),
      copyButton("link", () => location.href),
    ),
    processFacts(),
    filterNotice(),
    html("div", { class: "bar" }, html("nav", { "aria-label": "Views" }, tabLinks), html("search", {}, searchBox)),
  );
}

/**
 * Makes the search box and the tabs agree with the address.
 * @param {Address} address
 */
export function updateHeader(address) {
  if (searchBox.value !== address.q) searchBox.value = address.q;
  TABS.forEach(([view], at) => {
    const sharesScope = [view, address.view].every((it) => it === "threads" || it === "flame");
    tabLinks[at].href = hrefOf({ view, ...(sharesScope ? scopeOf(address) : {}) });
    tabLinks[at].ariaCurrent = view === (address.view === "thread" ? "threads" : address.view) ? "page" : null;
  });
}

export function footer() {
  const { exported_by, exported_on } = data.process;
  return html(
    "footer",
    {},
    `Exported by ${exported_by}${exported_on ? ` on ${exported_on}` : ""}. This file makes no request. `,
    data.has_requests
      ? html("b", {}, "It holds the data of requests, so mind who gets it.")
      : "It holds no thread-locals, and SQL only up to its first literal.",
  );
}
