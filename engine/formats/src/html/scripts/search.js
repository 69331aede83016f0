// Which threads an address means.

import { numbersIn } from "./address.js";
import {
  bytesOf,
  details,
  groupOf,
  groups,
  lines,
  names,
  requests,
  resources,
  rowCount,
  rowsWithId,
  stacks,
  TRAITS,
  waitBehind,
  waitOf,
  waitOn,
  waitTexts,
} from "./data.js";
import { isUnder } from "./flame_tree.js";
import { inert } from "./words.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {ReturnType<typeof search>} Found */

/** A name that more threads have than this doesn't single any out. */
const MOST_EXACT = 5;

/**
 * The trait that a word of a search stands for, if any. So WAITING is never a part of TIMED_WAITING.
 * @param {string} word
 * @param {string} field
 */
export const traitOf = (word, field) =>
  field ? undefined : [...TRAITS.keys()].find((it) => it.toLowerCase() === word);

/**
 * Marks the rows whose entry in another table is marked.
 * @param {Uint8Array} marks
 * @param {Int32Array} entryOf
 * @param {Uint8Array} entries
 */
function markThrough(marks, entryOf, entries) {
  if (entries.includes(1)) for (let row = 0; row < rowCount; row++) marks[row] |= entries[entryOf[row]];
  return marks;
}

/**
 * The rows that a number names: `#31` a Java thread, `31` an OS thread too, and `0x1f` an OS thread or a task.
 * @param {string} word
 */
function rowsNumbered(word) {
  if (!/^(#?\d+|0x[\da-f]+)$/.test(word)) return [];
  const number = Number(word.replace("#", ""));
  const rows = rowsWithId(number, word.startsWith("0x"));
  if (word.startsWith("#")) return rows;
  return rows.concat([...details.values()].filter((it) => it.os_tid === number).map((it) => it.row));
}

/**
 * A mark for each row that has `word` in the field, or in any field.
 * @param {string} word
 * @param {string} field
 */
export function rowsWith(word, field) {
  const marks = new Uint8Array(rowCount);
  const trait = TRAITS.get(traitOf(word, field) ?? "");
  if (trait)
    return markThrough(
      marks,
      groupOf,
      Uint8Array.from(groups, (it) => Number(trait(it))),
    );
  const isId = /^#\d+$/.test(word) && (field === "" || field === "names");
  /** @param {string} name */
  const looksIn = (name) => field === name || (field === "" && !isId);
  if (looksIn("names") || isId) {
    names.mark(word, marks);
    for (const row of rowsNumbered(word)) marks[row] = 1;
  }
  if (looksIn("frames")) {
    const lineHas = lines.map((line) => line.method !== "" && line.lower.includes(word));
    const stackHas = stacks.map((stack) => stack.lines.some((line) => lineHas[line]));
    markThrough(
      marks,
      groupOf,
      Uint8Array.from(groups, (it) => Number(it.stack !== null && stackHas[it.stack])),
    );
  }
  if (looksIn("waits")) markThrough(marks, waitOf, waitTexts.mark(word, new Uint8Array(waitTexts.length)));
  if (looksIn("requests")) requests.mark(word, marks);
  return marks;
}

/**
 * The rows that have the whole text or, if none does, those that have each of its words.
 * @param {string} text
 * @param {string} field
 */
function matchText(text, field) {
  if (!text) return { words: [], marks: new Uint8Array(rowCount).fill(1) };
  const marks = rowsWith(text, field);
  // Quotes around a word are those of a label that was pasted from the verdict.
  const words = text.split(/\s+/).map((word) => word.replace(/^"|"$/g, "").replace(/\\(["\\])/g, "$1"));
  if (marks.includes(1) || words[0] === text || !words.some(Boolean)) return { words: [text], marks };
  marks.fill(1);
  for (const word of new Set(words.filter(Boolean))) {
    const found = rowsWith(word, field);
    for (let row = 0; row < rowCount; row++) marks[row] &= found[row];
  }
  return { words: words.filter(Boolean), marks };
}

/**
 * Whether each group is within the address's scope.
 * @param {Address} address
 */
function groupsInScope({ q, is, card, role, resource, under }) {
  const [trait, path] = [TRAITS.get(is), numbersIn(under)];
  // Links and searches lead to the verdict's threads even if they have ended, or the export's filters left them out.
  const takesAll = card !== "" || resource !== "" || q !== "";
  return groups.map(
    (group, at) =>
      (group.is_selected || takesAll) &&
      (!trait || trait(group)) &&
      (!card || group.roles.some((it) => it[0] === Number(card) && (!role || it[1] === role))) &&
      isUnder(at, path),
  );
}

/**
 * A mark for each row that holds the resource, or waits for it or for a task of it.
 * @param {number} resource
 */
function rowsAround(resource) {
  const waits = Uint8Array.from(waitOn, (on, wait) => Number(on === resource || waitBehind[wait] === resource));
  const marks = markThrough(new Uint8Array(rowCount), waitOf, waits);
  for (const row of resources[resource].holders) marks[row] = 1;
  return marks;
}

/** @param {Address} address */
export function search(address) {
  const text = inert(address.q.trim()).toLowerCase();
  const { words, marks } = matchText(text, address.in);
  const [inScope, around] = [groupsInScope(address), address.resource ? rowsAround(Number(address.resource)) : null];
  const [counts, bytes] = [new Float64Array(groups.length), new Float64Array(groups.length)];
  let total = 0;
  for (let row = 0; row < rowCount; row++) {
    const group = groupOf[row];
    if (marks[row] && inScope[group] && (!around || around[row])) {
      counts[group]++;
      bytes[group] += bytesOf[row];
      total++;
    } else marks[row] = 0;
  }
  const isByName = text !== "" && (address.in === "" || address.in === "names");
  const named = isByName ? names.equalTo(text, MOST_EXACT + 1) : [];
  const exact = isByName ? [...rowsNumbered(text), ...(named.length > MOST_EXACT ? [] : named)] : [];
  return {
    marks,
    total,
    /** For each group, of the rows that are marked. */
    counts,
    bytes,
    /** The words that stood for traits, and those that were looked for as text. */
    traits: words.flatMap((word) => traitOf(word, address.in) ?? []),
    words: words.filter((word) => !traitOf(word, address.in)),
    /** The few rows whose whole name or id is the text. */
    exact: [...new Set(exact)].filter((row) => marks[row]).slice(0, MOST_EXACT),
  };
}
