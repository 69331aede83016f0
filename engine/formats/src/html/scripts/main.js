// Draws the view that the address names, whenever that changes.

import { numbersIn, readAddress } from "./address.js";
import { data } from "./data.js";
import { byId, html } from "./dom.js";
import { flameView } from "./flame_view.js";
import { footer, header, processName, searchBox, updateHeader } from "./header.js";
import { memoryView } from "./memory_view.js";
import { outcome } from "./outcome.js";
import { threadView } from "./thread_view.js";
import { threadsView } from "./threads_view.js";
import { verdictView } from "./verdict_view.js";
import { waitsView } from "./waits_view.js";
import { notice } from "./widgets.js";

/** @typedef {import("./address.js").Address} Address */

/** @type {Record<string, (address: Address) => import("./dom.js").Child[]>} */
const VIEWS = {
  "": verdictView,
  threads: threadsView,
  thread: threadView,
  waits: waitsView,
  flame: flameView,
  memory: memoryView,
};

const main = html("main", { id: "view", tabindex: -1 });
const announcer = html("div", { class: "unseen", role: "status" });
/**
 * Which page was drawn last. Another one starts at its top, while a control keeps the reader's place.
 * @type {string | null}
 */
let lastPage = null;

/**
 * What the address points at within its view.
 * @param {Address} address
 */
function pointedAt({ view, card, open }) {
  if (view === "" && card) return document.getElementById(`card-${card}`);
  return view === "threads" && open ? document.getElementById(`group-${numbersIn(open).at(-1)}`) : null;
}

function draw() {
  const { address, isBroken } = readAddress();
  const focused = document.activeElement;
  const wasInView = main.contains(focused) && focused !== main;
  const wasInFlame = focused?.closest("#flame") || focused?.id === "reset";
  updateHeader(address);
  const broken = isBroken && notice("That link doesn't fit this file, so here is the verdict.");
  main.replaceChildren(html("div", {}, broken, VIEWS[address.view](address)));
  announcer.textContent = document.getElementById("matches")?.textContent ?? "";

  // The element that had the focus is gone, so its successor takes it.
  const page = [address.view, address.thread, address.card, address.role, address.resource].join();
  const successor = page === lastPage && document.getElementById(wasInFlame ? "zoomed" : (focused?.id ?? ""));
  const target = page === lastPage ? null : pointedAt(address);
  if (page !== lastPage && !target) scrollTo(0, 0);
  target?.scrollIntoView();
  if (target || wasInView) (target || successor || main).focus({ preventScroll: true });
  lastPage = page;
}

document.title = [outcome.title, processName, data.process.host].filter(Boolean).join(" · ");
byId("plain").replaceWith(header(), main, footer(), html("div", { id: "status", role: "status" }), announcer);
addEventListener("hashchange", draw);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
});
draw();
