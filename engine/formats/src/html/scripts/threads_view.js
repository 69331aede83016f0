// The threads that an address means, in groups that share a stack, a state and a part in the verdict.

import { hrefOf, numbersIn } from "./address.js";
import {
  groupOf,
  groups,
  idText,
  lines,
  members,
  names,
  nounOf,
  requestOf,
  requests,
  resources,
  stackOf,
  waitOf,
  waitText,
  waitTexts,
} from "./data.js";
import { html, joined } from "./dom.js";
import { areRequestsCut } from "./omissions.js";
import { framesChoice, nothingFound, scopeBar } from "./scope_bar.js";
import { search } from "./search.js";
import { labelText, stackList, stackText } from "./stack.js";
import { resourceItem } from "./waits_view.js";
import { badges, copyButton, marked, notice, paged, threadLabel, threadLink } from "./widgets.js";
import { count, plural, size } from "./words.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./search.js").Found} Found */

const FIRST_GROUPS = 40;
const FIRST_THREADS = 12;

/**
 * The groups that have a match: those with the very name first, then the verdict's causes and crowds, then the largest.
 * @param {Address} address
 * @param {Found} found
 */
function rankGroups(address, { counts, exact }) {
  const first = new Set(exact.map((row) => groupOf[row]));
  const holders = new Set(
    address.resource ? resources[Number(address.resource)].holders.map((row) => groupOf[row]) : [],
  );
  const ranked = groups.flatMap((group, at) => {
    if (!counts[at]) return [];
    const [card, role] = group.roles[0] ?? [Number.MAX_SAFE_INTEGER, ""];
    return [{ at, key: [+!first.has(at), +!holders.has(at), card, +(role === "held up"), -counts[at]] }];
  });
  ranked.sort((a, b) => a.key.map((it, at) => it - b.key[at]).find(Boolean) ?? 0);
  return ranked.map((it) => it.at);
}

/**
 * A group's rows that match, those with the very name first.
 * @param {number} group
 * @param {Found} found
 */
function matchingRows(group, { marks, counts, exact }) {
  const [all, rows] = [members[group], new Int32Array(counts[group])];
  const first = exact.filter((row) => groupOf[row] === group);
  rows.set(first);
  for (let at = 0, next = first.length; next < rows.length; at++) {
    if (marks[all[at]] && !(first.length && first.includes(all[at]))) rows[next++] = all[at];
  }
  return rows;
}

/**
 * What the most of these rows wait for, and how many wait for something else.
 * @param {Int32Array} rows
 */
function commonWait(rows) {
  if (rows.every((row) => waitOf[row] === waitOf[rows[0]])) return { text: waitText(rows[0]), others: 0 };
  const tallies = new Int32Array(waitTexts.length);
  let most = rows[0];
  for (const row of rows) if (++tallies[waitOf[row]] > tallies[waitOf[most]]) most = row;
  return { text: waitText(most), others: rows.length - tallies[waitOf[most]] };
}

/**
 * @param {number} group
 * @param {string} what
 * @param {number} length The rows that the column has.
 */
function cutNotice(group, what, length) {
  const first = members[group].findIndex((row) => row >= length);
  const missing = plural(members[group].length - first, nounOf(groups[group]));
  return (
    first >= 0 &&
    notice(`The ${what} of ${missing} of this group are left out, from ${idText(members[group][first])} on.`)
  );
}

/**
 * @param {number} number
 * @param {Int32Array} rows
 * @param {Address} address
 * @param {Found} found
 */
function groupBody(number, rows, address, { words }) {
  const [group, wait, list] = [groups[number], commonWait(rows), html("ul", { class: "members" })];
  /** @param {number} row */
  const member = (row) => {
    const facts = [wait.others ? waitText(row) : "", ...requestOf(row)].filter(Boolean);
    return html(
      "li",
      {},
      threadLink(row, words),
      facts.map((fact) => html("small", {}, marked(fact, words))),
    );
  };
  const who =
    rows.length === 1 ? labelText(rows[0]) : `${plural(rows.length, nounOf(group))}, such as ${labelText(rows[0])},`;
  return html(
    "div",
    { class: "split" },
    html(
      "div",
      {},
      group.pin && html("p", { class: "alarm" }, group.pin),
      stackList(group, words, address.frames === "own"),
    ),
    html(
      "div",
      {},
      html(
        "p",
        { class: "actions" },
        copyButton("stack", () => stackText(group, who, wait.others ? [] : [wait.text])),
      ),
      cutNotice(number, "names", names.length),
      areRequestsCut && cutNotice(number, "requests", requests.length),
      list,
      paged(list, rows, member, FIRST_THREADS),
    ),
  );
}

/**
 * @param {number} number
 * @param {Int32Array} rows
 * @param {Found} found
 */
function groupSummary(number, rows, { words, bytes }) {
  const [group, wait] = [groups[number], commonWait(rows)];
  const stack = stackOf(group);
  const top = stack?.top == null ? null : lines[stack.top];
  const samples = Array.from(rows.slice(0, 3), (row) => html("span", {}, threadLabel(row, words)));
  const share =
    wait.others > 0 &&
    html(
      "span",
      { class: "faint" },
      ` (${count(rows.length - wait.others)} of ${count(rows.length)}; the other waits differ)`,
    );
  return [
    html("b", { class: "tally" }, count(rows.length)),
    html(
      "span",
      { class: "gist" },
      html(
        "code",
        { class: top && !top.isLibrary ? "own" : "library" },
        top ? marked(top.text, words) : stack ? "no Java frames" : "stack left out",
      ),
      wait.text && html("span", { class: "doing" }, marked(wait.text, words), share),
      html("span", { class: "samples" }, joined([...samples, rows.length > 3 && "…"], ", ")),
    ),
    html("span", { class: "side" }, badges(group), bytes[number] > 0 && html("small", {}, size(bytes[number]))),
  ];
}

/** @param {Address} address */
export function threadsView(address) {
  const found = search(address);
  const bar = scopeBar(address, found, [framesChoice(address)]);
  const resource = address.resource && html("ul", { class: "panel rows" }, resourceItem(Number(address.resource)));
  if (!found.total) return [...bar, resource, nothingFound(address)];
  const ranked = rankGroups(address, found);
  const open = new Set(address.open === "none" ? [] : address.open ? numbersIn(address.open) : ranked.slice(0, 1));
  /** @param {number} number */
  const groupItem = (number) => {
    const rows = matchingRows(number, found);
    const after = open.has(number) ? [...open].filter((it) => it !== number) : [...open, number];
    const href = hrefOf({ ...address, open: after.join(".") || "none" });
    const summary = html(
      "a",
      { id: `group-${number}`, class: "summary", href, "aria-expanded": `${open.has(number)}` },
      groupSummary(number, rows, found),
    );
    return html("li", { class: "group" }, summary, open.has(number) && groupBody(number, rows, address, found));
  };
  const list = html("ul", { id: "groups", class: "panel rows" });
  const more = paged(
    list,
    ranked,
    groupItem,
    Math.max(FIRST_GROUPS, ranked.findLastIndex((it) => open.has(it)) + FIRST_GROUPS / 2),
  );
  const exact =
    found.exact.length > 0 &&
    html(
      "p",
      { id: "exact" },
      "Exactly that: ",
      joined(
        found.exact.map((row) => threadLink(row)),
        ", ",
      ),
    );
  return [...bar, resource, exact, list, more];
}
