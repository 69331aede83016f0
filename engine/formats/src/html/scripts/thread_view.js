// One thread: what it waits for, what it holds, whom it serves, and its stack.

import { hrefOf, hrefOfLink } from "./address.js";
import { cardTitle } from "./cards.js";
import {
  bytesOf,
  details,
  groupOf,
  groups,
  ids,
  isOfTasks,
  members,
  nounOf,
  parentOf,
  requestOf,
  requests,
  resources,
  rowsWithId,
  waitBehind,
  waitOf,
  waitOn,
  waitText,
} from "./data.js";
import { html, joined } from "./dom.js";
import { areRequestsCut } from "./omissions.js";
import { framesChoice } from "./scope_bar.js";
import { labelText, stackList, stackText } from "./stack.js";
import { resourceItem } from "./waits_view.js";
import { badges, copyButton, notice, threadLabel, threadLink } from "./widgets.js";
import { count, plural, size, unescaped } from "./words.js";

const NAMED_RELATIVES = 10;

/** @param {Peer | null | undefined} peer */
function peerLink(peer) {
  if (!peer) return null;
  const [row] = peer[0] === null ? [] : rowsWithId(peer[0], false);
  return row === undefined ? unescaped(peer[1]) : threadLink(row);
}

/**
 * The text with a link for each thread's id and task's address, except between quotes, where it is a part of some name.
 * @param {string} text
 */
function withThreadLinks(text) {
  return text.split(/("(?:[^"\\]|\\.)*"|#\d+\b|\b0x[\da-f]+\b)/).map((piece) => {
    if (/^#\d+$/.test(piece)) return peerLink([Number(piece.slice(1)), piece]);
    const [thread] = /^0x[\da-f]+$/.test(piece) ? rowsWithId(Number(piece), true) : [];
    return thread === undefined ? piece : html("a", { href: hrefOfLink({ thread }) }, piece);
  });
}

/**
 * The first few as links, and a count of the rest.
 * @param {number[]} rows
 */
function someLinks(rows) {
  const links = rows.slice(0, NAMED_RELATIVES).map((row) => threadLink(row));
  return joined([...links, rows.length > links.length && `and ${count(rows.length - links.length)} more`], ", ");
}

/** @param {number} row */
function childrenOf(row) {
  const rows = [];
  for (let child = parentOf.indexOf(row); child >= 0; child = parentOf.indexOf(row, child + 1)) rows.push(child);
  return rows;
}

/**
 * The tasks that a thread is running.
 * @param {number} row
 */
function tasksRunBy(row) {
  const running = [...details.values()].filter((it) => isOfTasks(groups[groupOf[it.row]]));
  return isOfTasks(groups[groupOf[row]])
    ? []
    : running.filter((it) => it.carrier?.[0] === ids[row]).map((it) => it.row);
}

/**
 * @param {string} title
 * @param {number[]} numbers
 */
function resourceList(title, numbers) {
  return numbers.length ? [html("h3", {}, title), html("ul", { class: "panel rows" }, numbers.map(resourceItem))] : [];
}

/** @param {number} row */
function threadFacts(row) {
  const [group, own, alike] = [groups[groupOf[row]], details.get(row), members[groupOf[row]].length];
  const roles = group.roles.map(([card, role]) => html("a", { href: hrefOf({ card }) }, `${cardTitle(card)}: ${role}`));
  const statements = resources.flatMap((it) => it.statements).filter(([holder]) => holder === row);
  const lookalikes = hrefOf({ view: "threads", open: groupOf[row] });
  /** @type {[string, import("./dom.js").Child[]][]} */
  const facts = [
    ["Doing", withThreadLinks(waitText(row))],
    ["Pinned", [group.pin?.replace("pinned ", "")]],
    ["In the verdict", joined(roles, ", ")],
    ["SQL", statements.map(([, sql]) => html("code", {}, sql))],
    [
      "Request",
      areRequestsCut && row >= requests.length ? ["left out"] : requestOf(row).map((it) => html("code", {}, it)),
    ],
    ["Parent", [parentOf[row] >= 0 && threadLink(parentOf[row])]],
    ["Children", someLinks(childrenOf(row))],
    ["Runs", someLinks(tasksRunBy(row))],
    [isOfTasks(group) ? "Runs on" : "Carrier", [peerLink(own?.carrier)]],
    ["Carries", [peerLink(own?.carries)]],
    ["OS thread", [own?.os_tid?.toString()]],
    ["Stack size", [bytesOf[row] > 0 && size(bytesOf[row])]],
    [
      "Alike",
      [alike > 1 && group.is_selected && html("a", { href: lookalikes }, plural(alike - 1, `other ${nounOf(group)}`))],
    ],
  ];
  const known = facts.filter(([, values]) => values.some(Boolean));
  return html(
    "dl",
    { class: "sheet" },
    known.flatMap(([name, values]) => [html("dt", {}, name), html("dd", {}, values)]),
  );
}

/** @param {import("./address.js").Address} address */
export function threadView(address) {
  const row = Number(address.thread);
  const [group, error] = [groups[groupOf[row]], details.get(row)?.error];
  const awaited = [waitOn[waitOf[row]], waitBehind[waitOf[row]]].filter((it) => it >= 0);
  const held = resources.map((_, at) => at).filter((at) => resources[at].holders.includes(row));
  const text = () =>
    stackText(group, labelText(row), [waitText(row), ...requestOf(row), error ? `incomplete: ${error}` : ""]);
  return [
    html(
      "div",
      { class: "toolbar" },
      html("h2", { class: "who" }, threadLabel(row)),
      framesChoice(address),
      copyButton("stack", text),
    ),
    html("p", {}, badges(group)),
    error && notice(`Part of this thread could not be read: ${error}`),
    html(
      "div",
      { class: "split" },
      html(
        "div",
        {},
        threadFacts(row),
        html("div", { class: "panel" }, stackList(group, [], address.frames === "own")),
      ),
      html(
        "div",
        { class: "related" },
        resourceList("It waits for", awaited),
        resourceList("Others depend on it through", held),
      ),
    ),
  ];
}
