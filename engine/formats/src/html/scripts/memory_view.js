// The memory that stacks take, as `nmt-stacks` tells it.

import { hrefOf, hrefOfLink } from "./address.js";
import { data, details, groupOf, groups } from "./data.js";
import { html } from "./dom.js";
import { notice, paged, section } from "./widgets.js";
import { count, inert, plural, size } from "./words.js";

/**
 * Each figure, its title and its meaning. All but the first five are shown only if some thread has one.
 * @type {[SizeName, string, string][]}
 */
const FIGURES = [
  ["committed", "Committed", "From the lowest page that was ever touched to the top."],
  ["resident", "Resident", "The pages in RAM."],
  ["used", "Used", "From the stack pointer to the top: what the frames take now."],
  ["reserved", "Reserved", "The stack's range of addresses. It costs no RAM until it is touched."],
  ["guard", "Guard", "The inaccessible pages at its low end."],
  ["swapped", "Swapped", "The pages in swap."],
  ["huge", "Huge", "The part of resident that is in transparent huge pages."],
  ["nmt_committed", "NMT", "What native memory tracking has on record as committed."],
  ["java_stack", "Java stack", "The size of the separate Java stack that OpenJ9 gives a thread."],
  ["java_stack_used", "Java used", "What the frames take of that."],
];

/**
 * @param {OsStack[]} stacks
 * @param {string} sort A column, after a `-` if the largest comes first. Unknown figures come last either way.
 */
function sortedStacks(stacks, sort) {
  const [column, sign] = [/** @type {keyof OsStack} */ (sort.replace("-", "")), sort.startsWith("-") ? -1 : 1];
  const { compare } = new Intl.Collator("en", { numeric: true });
  return stacks.toSorted((a, b) => {
    const [first, second] = [a[column], b[column]];
    if (first === null || second === null) return Number(first === null) - Number(second === null);
    return sign * compare(`${first}`, `${second}`);
  });
}

/**
 * @param {StackMemory} memory
 * @param {typeof FIGURES} figures
 * @param {string} sort
 */
function memoryTable({ stacks, totals }, figures, sort) {
  /** @type {(column: string, title: string, isFigure: boolean) => HTMLElement} */
  const heading = (column, title, isFigure) => {
    const order = sort === column ? "ascending" : sort === `-${column}` ? "descending" : null;
    const next = order === "ascending" || (!order && isFigure) ? `-${column}` : column;
    const link = html("a", { id: `sort-${column}`, href: hrefOf({ view: "memory", sort: next }) }, title);
    return html("th", { scope: "col", class: isFigure ? "number" : null, "aria-sort": order }, link);
  };
  // A mounted virtual thread has its carrier's OS thread, but the stack is the carrier's.
  const owners = [...details.values()].filter((it) => groups[groupOf[it.row]].kind === "platform");
  const rowOfTid = new Map(owners.map((it) => [it.os_tid, it.row]));
  /** @param {Sizes} sizes */
  const cells = (sizes) => figures.map(([name]) => html("td", { class: "number" }, size(sizes[name])));
  /** @param {OsStack} stack */
  const tableRow = (stack) => {
    const [thread, name] = [rowOfTid.get(stack.os_tid), inert(stack.name || "unnamed")];
    const who = thread === undefined ? name : html("a", { href: hrefOfLink({ thread }) }, name);
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, who),
      cells(stack),
      html("td", { class: "tid" }, `${stack.os_tid}`),
      html("td", {}, stack.role),
    );
  };
  const body = html("tbody");
  const more = paged(body, sortedStacks(stacks, sort), tableRow, 50);
  const headings = [
    heading("name", "Name", false),
    ...figures.map(([name, title]) => heading(name, title, true)),
    heading("os_tid", "OS thread", false),
    heading("role", "Role", false),
  ];
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, headings)),
    html(
      "tbody",
      { class: "totals" },
      html(
        "tr",
        {},
        html("th", { scope: "row" }, `All ${count(totals.threads)}`),
        cells(totals),
        html("td", { colspan: 2 }),
      ),
    ),
    body,
  );
  return [
    html(
      "div",
      { id: "memory", class: "panel scroll", tabindex: 0, role: "group", "aria-label": "Stacks of OS threads" },
      table,
    ),
    more,
  ];
}

/** @param {import("./address.js").Address} address */
export function memoryView(address) {
  if (!data.memory) return [section("Stack memory", notice("This source has no figures for stack memory."))];
  const { totals } = data.memory;
  const held = totals.virtual_stacks;
  const notes = [
    held.count === null
      ? "How much memory virtual threads hold is unknown."
      : `Virtual threads hold ${size(held.bytes)} of ${held.in_heap ? "the Java heap" : "native memory"} in ${plural(held.count, "stack")}. The table has the stacks of OS threads.`,
    ...totals.pools.map((pool) => `${count(pool.count)} ${pool.name} hold ${size(pool.bytes)}.`),
    ...totals.explanations,
  ];
  const figures = FIGURES.filter(([name], at) => at < 5 || totals[name]);
  const meanings = [
    ...figures.map(([, title, meaning]) => [title, meaning]),
    ["?", "The source doesn't tell this figure."],
  ];
  const legend = html(
    "dl",
    { id: "legend", class: "sheet" },
    meanings.flatMap(([title, meaning]) => [html("dt", {}, title), html("dd", {}, meaning)]),
  );
  return [
    section(
      "Stack memory",
      notes.map((note) => html("p", {}, note)),
      memoryTable(data.memory, figures, address.sort || "-committed"),
    ),
    section("What the columns mean", legend),
  ];
}
