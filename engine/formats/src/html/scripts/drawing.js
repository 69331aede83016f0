// A wait-for graph as one column, so that it fits a phone and no label is cut. An arrow to any node but the next runs
// down or up a lane at the side.

import { hrefOfLink } from "./address.js";
import { html } from "./dom.js";
import { unescaped } from "./words.js";

/**
 * The nodes from top to bottom: each chain from its start, the largest crowd's first.
 * @param {Drawing} drawing
 */
function columnOrder({ nodes, edges }) {
  /** @type {number[]} */
  const order = [];
  /** @param {number} node */
  const visit = (node) => {
    if (order.includes(node)) return;
    order.push(node);
    for (const [from, to] of edges) if (from === node) visit(to);
  };
  const all = nodes.map((_, node) => node);
  const starts = all.filter((node) => !edges.some(([, to]) => to === node));
  const crowds = starts.filter((node) => nodes[node].kind === "crowd");
  const threads = all.filter((node) => nodes[node].kind === "threads");
  for (const node of [...crowds, ...starts, ...threads, ...all]) visit(node);
  return order;
}

/**
 * Gives each span of places the nearest lane in which it touches no other.
 * @param {number[][]} spans
 */
function assignLanes(spans) {
  /** @type {number[]} */
  const lanes = [];
  for (const [top, bottom] of spans) {
    const taken = lanes.filter((_, other) => spans[other][0] <= bottom && top <= spans[other][1]);
    let lane = 0;
    while (taken.includes(lane)) lane++;
    lanes.push(lane);
  }
  return lanes;
}

/** @param {Drawing} drawing */
export function waitGraph(drawing) {
  const { nodes, edges, further_behind } = drawing;
  const order = columnOrder(drawing);
  const arrows = edges.map(([from, to, verb]) => ({ from: order.indexOf(from), to: order.indexOf(to), verb }));
  const far = arrows
    .filter(({ from, to }) => to !== from + 1)
    .sort((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from));
  const spans = far.map(({ from, to }) => [Math.min(from, to), Math.max(from, to)]);
  const lanes = assignLanes(spans);
  const width = Math.max(-1, ...lanes) + 1;

  // A node takes two rows of the grid, so that a lane can start at its middle. The third is for the arrows beneath it.
  const grid = html("div", { class: "graph" });
  grid.style.gridTemplateColumns = `${"14px ".repeat(width)}minmax(0, 1fr)`;
  /** @type {(element: HTMLElement, rows: string, columns?: string) => void} */
  const put = (element, rows, columns = `${width + 1}`) => {
    Object.assign(element.style, { gridRow: rows, gridColumn: columns });
    grid.append(element);
  };
  order.forEach((node, at) => {
    const { kind, label, place, link } = nodes[node];
    put(
      html(
        "a",
        { class: "node", "data-kind": kind, href: hrefOfLink(link) },
        unescaped(label),
        place && html("small", {}, place),
      ),
      `${3 * at + 1} / span 2`,
    );
    const leaving = arrows.filter(({ from }) => from === at);
    const verbs = leaving.map(({ to, verb }) =>
      to === at + 1
        ? html("span", { class: "down" }, verb)
        : html("span", { class: "aside" }, `${verb} `, html("span", {}, unescaped(nodes[order[to]].label))),
    );
    put(html("div", { class: "verbs" }, verbs), `${3 * at + 3}`);
  });
  far.forEach(({ from, to }, at) => {
    const rows = `${3 * spans[at][0] + 2} / ${3 * spans[at][1] + 2}`;
    put(html("div", { class: `lane ${to < from ? "up" : "on"}` }), rows, `${width - lanes[at]} / ${width + 1}`);
  });
  const rest = further_behind && `Not drawn: ${further_behind} held up through other waits.`;
  return html("figure", { "aria-label": "Who waits for what" }, grid, rest && html("figcaption", {}, rest));
}
