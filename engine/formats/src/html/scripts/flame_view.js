// A flame graph that hangs from its root. Only what is wide enough to see is worked out.

import { go, hrefOf, numbersIn, scopeOf } from "./address.js";
import { bytesOf, crowdOf, groups, isOfTasks } from "./data.js";
import { html } from "./dom.js";
import { callsAt, isUnder, methods } from "./flame_tree.js";
import { nothingFound, scopeBar } from "./scope_bar.js";
import { search } from "./search.js";
import { choice, notice } from "./widgets.js";
import { plural, size } from "./words.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {{path: number[], groups: number[], weight: number, left: number, width: number}} Box */

const NARROWEST = 0.001;
const MOST_BOXES = 3000;
const noun = groups.some(isOfTasks) ? "stack" : "thread";
const hasBytes = bytesOf.some(Boolean);

/**
 * The boxes, a row at a time: the callers of the zoomed frame, itself, and what it calls.
 * @param {number[]} zoom
 * @param {Float64Array} weights
 */
function layOut(zoom, weights) {
  const weighty = groups.map((_, at) => at).filter((at) => weights[at] > 0);
  /** @type {Box[][]} */
  const rows = [];
  for (let depth = 0; depth <= zoom.length; depth++) {
    const path = zoom.slice(0, depth);
    const under = weighty.filter((group) => isUnder(group, path));
    rows.push([{ path, groups: under, weight: under.reduce((sum, it) => sum + weights[it], 0), left: 0, width: 1 }]);
  }
  const whole = rows[zoom.length][0].weight;
  for (let boxes = 0; boxes < MOST_BOXES; boxes += rows[rows.length - 1].length) {
    const row = rows[rows.length - 1].flatMap((caller) => {
      let right = caller.left;
      return callsAt(caller.groups, caller.path.length, weights).flatMap(({ method, groups, weight }) => {
        const [left, width] = [right, weight / whole];
        right += width;
        return width < NARROWEST ? [] : [{ path: [...caller.path, method], groups, weight, left, width }];
      });
    });
    if (!row.length) return { rows, whole, isCut: false };
    rows.push(row);
  }
  return { rows, whole, isCut: true };
}

/**
 * The graph is one stop for Tab. The arrow keys move within it: along a row, up to the caller, down to a callee.
 * @param {HTMLElement} graph
 * @param {Map<HTMLElement, Box>} boxes
 */
function steerByArrows(graph, boxes) {
  graph.addEventListener("keydown", (event) => {
    const here = boxes.get(/** @type {HTMLElement} */ (event.target));
    if (!here || !event.key.startsWith("Arrow") || event.altKey) return;
    const depth = here.path.length + (event.key === "ArrowUp" ? -1 : event.key === "ArrowDown" ? 1 : 0);
    const row = [...boxes].filter(([, box]) => box.path.length === depth);
    const place = row.findIndex(([, box]) => box === here);
    /** @param {Box} box */
    const isInLine = (box) => box.path.every((method, at) => at >= here.path.length || method === here.path[at]);
    const next = place < 0 ? row.find(([, box]) => isInLine(box)) : row[place + (event.key === "ArrowLeft" ? -1 : 1)];
    event.preventDefault();
    next?.[0].focus();
  });
  graph.addEventListener("focusin", (event) => {
    for (const element of boxes.keys()) element.tabIndex = element === event.target ? 0 : -1;
  });
}

/** @param {Address} address */
export function flameView(address) {
  const [found, zoom, byBytes] = [search(address), numbersIn(address.zoom), address.weight === "bytes"];
  const options = [
    ["", `${noun}s`],
    ["bytes", "stack bytes"],
  ];
  const weigh =
    (hasBytes || byBytes) &&
    choice("weight", "Weigh by", options, address.weight, (weight) => go({ ...address, weight }));
  const bar = scopeBar(address, found, [weigh]);
  if (!found.total) return [...bar, nothingFound(address)];
  const { rows, whole, isCut } = layOut(zoom, byBytes ? found.bytes : found.counts);
  /** @param {number} weight */
  const amount = (weight) => (byBytes ? size(weight) : plural(weight, noun));
  const reset =
    zoom.length > 0 &&
    html("a", { id: "reset", class: "button", href: hrefOf({ ...address, zoom: "" }) }, "Reset zoom");
  const unweighed =
    byBytes &&
    html(
      "p",
      { class: "faint" },
      "Only virtual threads have stack bytes here. Memory has the platform threads' stacks.",
    );
  if (!whole)
    return [
      ...bar,
      notice(`No thread that matches has ${byBytes ? "stack bytes" : "frames"} here. `, reset),
      unweighed,
    ];

  const readout = html(
    "p",
    { class: "readout" },
    "Callers are above. Choose a frame to zoom; the arrow keys move between frames.",
  );
  const room = document.body.clientWidth;
  /** @type {Map<HTMLElement, Box>} */
  const boxes = new Map();
  /** @param {Box} box */
  const boxElement = (box) => {
    const { name, isLibrary } = methods[box.path[box.path.length - 1]] ?? { name: "all", isLibrary: true };
    const text = `${name}: ${amount(box.weight)}, ${((100 * box.weight) / rows[0][0].weight).toFixed(1)}%`;
    const isHit = found.words.some((word) => name.toLowerCase().includes(word));
    const pixels = box.width * room;
    const tell = () => readout.replaceChildren(text);
    const element = html(
      "a",
      {
        id: box.path.length === zoom.length ? "zoomed" : null,
        class: `${isHit ? "hit" : isLibrary ? "library" : "own"}${box.path.length < zoom.length ? " caller" : ""}`,
        href: hrefOf({ ...address, zoom: box.path.join(".") }),
        tabindex: box.path.length === zoom.length ? 0 : -1,
        "aria-label": text,
        focus: tell,
        pointerenter: tell,
      },
      pixels > 8 * name.length ? name : pixels > 28 && name.split(".").slice(-2).join("."),
    );
    Object.assign(element.style, { left: `${100 * box.left}%`, width: `${100 * box.width}%` });
    boxes.set(element, box);
    return element;
  };
  const graph = html(
    "div",
    { id: "flame", role: "group", "aria-label": "Flame graph" },
    rows.map((row) => html("div", {}, row.map(boxElement))),
  );
  steerByArrows(graph, boxes);
  // The list keeps the longer of the two paths, since the shorter is a start of it.
  const under = address.zoom.length > address.under.length ? address.zoom : address.under;
  const shown = found.counts.map((rows, group) => (isUnder(group, zoom) ? rows : 0));
  const list = html(
    "a",
    { class: "button", href: hrefOf({ view: "threads", ...scopeOf(address), under }) },
    `List ${crowdOf(shown)}`,
  );
  const key = [
    ["own", "application"],
    ["library", "JDK and libraries"],
    ...(found.words.length ? [["hit", "match"]] : []),
  ];
  return [
    ...bar,
    html(
      "p",
      { class: "actions" },
      list,
      reset,
      key.map(([style, text]) => html("span", { class: `key ${style}` }, text)),
    ),
    html("div", { class: "panel flame" }, readout, graph),
    html(
      "p",
      { class: "faint" },
      `Frames ${isCut ? "that are deeper than these, or " : ""}under ${100 * NARROWEST}% of the width appear when you zoom or search.`,
    ),
    unweighed,
  ];
}
