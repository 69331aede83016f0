// The view and all of its controls, as the part of the address after `#`. Nothing else says what is shown, so a link,
// a reload and Back all agree with the controls.

import { cards, groups, resources, rowCount, TRAITS } from "./data.js";
import { isUnder } from "./flame_tree.js";

/** @param {string} text A list such as `3.1.4`. */
export const numbersIn = (text) => (text ? text.split(".").map(Number) : []);

/** @param {number} end */
const below = (end) => (/** @type {string} */ text) => /^\d+$/.test(text) && Number(text) < end;
/** @param {...string} words */
const oneOf =
  (...words) =>
  (/** @type {string} */ text) =>
    words.includes(text);
/** @param {string} text */
const isPath = (text) => groups.some((_, group) => isUnder(group, numbersIn(text)));

/** Where a search can look. */
export const FIELDS = ["names", "frames", "waits", "requests"];

/** Each part of an address, with the test of its values. The empty value is its default. */
const PARTS = {
  view: oneOf("threads", "thread", "waits", "flame", "memory"),
  q: () => true,
  in: oneOf(...FIELDS),
  is: oneOf(...TRAITS.keys()),
  card: below(cards.length),
  role: oneOf(...cards.flatMap((card) => card.roles.map(([role]) => role))),
  resource: below(resources.length),
  under: isPath,
  open: (/** @type {string} */ text) => text === "none" || text.split(".").every(below(groups.length)),
  frames: oneOf("own"),
  thread: below(rowCount),
  zoom: isPath,
  weight: oneOf("bytes"),
  sort: (/** @type {string} */ text) =>
    /^-?(name|os_tid|role|reserved|guard|committed|resident|used|swapped|huge|nmt_committed|java_stack(_used)?)$/.test(
      text,
    ),
};

/** @typedef {Record<keyof typeof PARTS, string>} Address */
/** @typedef {Partial<Record<keyof typeof PARTS, string | number>>} Changes */

const DEFAULT_ADDRESS = /** @type {Address} */ (Object.fromEntries(Object.keys(PARTS).map((name) => [name, ""])));

/** The address that the browser has. One that can't be meant for this file is the default, and `isBroken`. */
export function readAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))];
  const tests = new Map(Object.entries(PARTS));
  /** @type {Address} */
  const address = { ...DEFAULT_ADDRESS, ...Object.fromEntries(given) };
  const isBroken =
    !given.every(([name, value]) => tests.get(name)?.(value)) ||
    (address.view === "thread" && !address.thread) ||
    (address.role !== "" && !address.card);
  return { address: isBroken ? DEFAULT_ADDRESS : address, isBroken };
}

/** @param {Changes} parts */
export function hrefOf(parts) {
  const given = Object.entries(parts).filter(([, value]) => value !== "");
  return `#${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/** @param {Link} link */
export const hrefOfLink = (link) => hrefOf({ view: link.thread === undefined ? "threads" : "thread", ...link });

/**
 * The parts that say which threads are meant, which the list and the flame graph share.
 * @param {Address} address
 */
export function scopeOf({ q, in: field, is, card, role, resource, under }) {
  return { q, in: field, is, card, role, resource, under };
}

/**
 * Shows another view.
 * @param {Changes} parts
 * @param {boolean} replaces Whether Back should skip the view that is shown now.
 */
export function go(parts, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](null, "", hrefOf(parts));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
