// What could not be read, and what the page had no room for. A search can't find it, so the reader must be told.

import { columns, data, members, names, requests, rowCount, rowsWhere } from "./data.js";
import { html } from "./dom.js";
import { notice } from "./widgets.js";
import { count, plural } from "./words.js";

/**
 * A column ends early, so the rows that it lacks are the last of the largest groups.
 * @param {string} what
 * @param {number} length
 */
function cutColumn(what, length) {
  const groups = members.filter((rows) => rows[rows.length - 1] >= length).length;
  const where = groups === 1 ? "the largest group" : `the ${count(groups)} largest groups`;
  return `the ${what} of ${plural(rowCount - length, "thread")}: the last by id in ${where}, whose list says from which id on`;
}

/** Whether the column of requests ends early. It is empty if no thread has one. */
export const areRequestsCut = requests.length > 0 && requests.length < rowCount;

export function omissions() {
  const stackless = rowsWhere((group) => group.stack === null);
  const { waits_left_out } = columns;
  const parts = [
    names.length < rowCount && cutColumn("names", names.length),
    areRequestsCut && cutColumn("requests", requests.length),
    stackless > 0 && `the rarest stacks, of ${plural(stackless, "thread")}`,
    waits_left_out > 0 && `which object each of ${plural(waits_left_out, "thread")} waits for`,
  ];
  return parts
    .filter(Boolean)
    .map((part) => notice(`To stay small, the page leaves out ${part}. A search misses what is left out.`));
}

/** The export's gaps, and then its notes. */
export function warnings() {
  return [true, false].map((areGaps) => {
    const items = data.warnings.filter((it) => it.is_gap === areGaps).map((it) => html("li", {}, it.text));
    const [id, title] = areGaps ? ["gaps", "This page may miss something:"] : ["notes", "Bear in mind:"];
    return (
      items.length > 0 &&
      html("div", { id, class: "notice" }, html("b", {}, title), html("ul", { class: "warnings" }, items))
    );
  });
}
