// The controls that choose threads, above the list and the flame graph, and the sentence that says what they found.

import { FIELDS, go, hrefOf, numbersIn } from "./address.js";
import { cardTitle } from "./cards.js";
import { crowdOf, data, groups, resources, rowsWhere, selected, TRAITS } from "./data.js";
import { html, joined } from "./dom.js";
import { methods } from "./flame_tree.js";
import { omissions, warnings } from "./omissions.js";
import { rowsWith } from "./search.js";
import { choice, notice } from "./widgets.js";
import { count, plural, unescaped } from "./words.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./search.js").Found} Found */

/**
 * What narrows the view besides its controls, each as a link that removes it.
 * @param {Address} address
 */
function scopeChips(address) {
  const { card, role, resource, under } = address;
  /** @type {(text: string, removal: import("./address.js").Changes) => HTMLElement} */
  const chip = (text, removal) =>
    html(
      "a",
      { class: "chip", href: hrefOf({ ...address, ...removal, open: "" }), "aria-label": `${text}: remove` },
      text,
    );
  return [
    card && chip(`${cardTitle(Number(card))}${role && `: ${role}`}`, { card: "", role: "" }),
    resource && chip(unescaped(resources[Number(resource)].name), { resource: "" }),
    under && chip(`under ${methods[numbersIn(under).at(-1) ?? 0].name}`, { under: "" }),
  ];
}

/**
 * Says that a word was taken for a state or a kind, and offers the fields that have it as text.
 * @param {Address} address
 * @param {Found} found
 */
function traitHint(address, { traits, words }) {
  if (!traits.length) return null;
  const fields = traits.length === 1 && !words.length ? FIELDS : [];
  const offers = fields
    .filter((field) => rowsWith(traits[0].toLowerCase(), field).includes(1))
    .map((field) => html("a", { href: hrefOf({ ...address, in: field, open: "" }) }, field));
  const offer = offers.length > 0 && [" The word is also in some ", ...joined(offers, " and "), "."];
  return html(
    "span",
    { id: "hint", class: "faint" },
    `“${traits.join(" ")}” is taken as what threads are, and not as text.`,
    offer,
  );
}

/**
 * @param {Address} address
 * @param {Found} found
 * @param {import("./dom.js").Child[]} controls The view's own.
 */
export function scopeBar(address, found, controls) {
  const fields = FIELDS.filter((it) => it !== "requests" || data.has_requests || it === address.in);
  const traits = [...TRAITS].filter(([is, test]) => is === address.is || groups.some(test)).map(([is]) => [is, is]);
  const [all, filled] = [rowsWhere(() => true), found.counts.filter(Boolean).length];
  const passesFilter = rowsWhere((group) => !group.is_selected, found.counts) === 0;
  const mayLack = data.filter !== null && (address.card !== "" || address.resource !== "" || !passesFilter);
  const isPart = found.total < all && !mayLack;
  const tally = isPart ? `${count(found.total)} of ${crowdOf(selected)}` : crowdOf(found.counts);
  return [
    html(
      "div",
      { class: "toolbar" },
      html("h2", { id: "matches" }, found.total ? `${tally} in ${plural(filled, "group")}` : "No thread matches"),
      choice("field", "Search in", [["", "everything"], ...fields.map((it) => [it, it])], address.in, (it) =>
        go({ ...address, in: it, open: "" }),
      ),
      choice("trait", "Only", [["", "any state"], ...traits], address.is, (it) => go({ ...address, is: it, open: "" })),
      controls,
    ),
    html("p", { class: "scope" }, scopeChips(address), traitHint(address, found)),
    mayLack && notice("The export was filtered, so this may be only some of the threads that match."),
    ...omissions(),
  ];
}

/**
 * Why a search may have found nothing, and the way back.
 * @param {Address} address
 */
export function nothingFound(address) {
  const { view, q, is, card, resource, under } = address;
  const isNarrowed = q !== "" && [address.in, is, card, resource, under].some(Boolean);
  const { waiting, holder_count } = resource ? resources[Number(resource)] : {};
  const isUnused = waiting === 0 && holder_count === 0;
  return html(
    "div",
    { class: "panel empty" },
    html(
      "p",
      {},
      isUnused
        ? "No thread was seen to wait for it or to use it. A pool's idle workers are listed only among all threads."
        : "Search for a part of a name, an id such as #31, a state, “pinned”, a frame, or a lock, pool or peer.",
    ),
    data.filter && !isUnused && html("p", {}, "The export was filtered, so the JVM may still have had such a thread."),
    !data.has_requests &&
      !isUnused &&
      html("p", {}, "This page has no requests, so a trace id is found only if it is in a thread's name."),
    warnings(),
    html(
      "a",
      { class: "button", href: hrefOf({ view, q: isNarrowed ? q : "" }) },
      `${isNarrowed ? "Search" : "Show"} all threads`,
    ),
  );
}

/**
 * The control that folds the libraries' frames.
 * @param {Address} address
 */
export function framesChoice(address) {
  const options = [
    ["", "all"],
    ["own", "the application's"],
  ];
  return choice("frames", "Frames", options, address.frames, (frames) => go({ ...address, frames }));
}
