// Stacks as paths of methods, from the outermost on. A method has a number, by which an address names it.

import { groups, lines, stackOf } from "./data.js";

/** @type {{name: string, isLibrary: boolean}[]} */
export const methods = [];
/** @type {Map<string, number>} */
const methodNumbers = new Map();

/**
 * @param {string} name
 * @param {boolean} isLibrary
 */
function methodNumber(name, isLibrary) {
  const number = methodNumbers.get(name) ?? methods.push({ name, isLibrary }) - 1;
  methodNumbers.set(name, number);
  return number;
}

const [INCOMPLETE, NO_FRAMES, LEFT_OUT] = ["[incomplete]", "[no frames]", "[stack left out]"].map((it) =>
  methodNumber(it, true),
);
const methodOfLine = lines.map((line) => (line.method ? methodNumber(line.method, line.isLibrary) : -1));

/** @param {Stack | null} stack */
function pathOf(stack) {
  if (!stack) return [LEFT_OUT];
  const calls = stack.lines.map((line) => methodOfLine[line]).filter((method) => method >= 0);
  // A method that calls itself takes one row.
  const path = calls.filter((method, at) => method !== calls[at + 1]).reverse();
  if (stack.error) path.unshift(INCOMPLETE);
  return path.length ? path : [NO_FRAMES];
}

/** The path of each group. */
export const paths = groups.map((group) => pathOf(stackOf(group)));

/**
 * Whether a group's stack starts with these calls.
 * @param {number} group
 * @param {number[]} path
 */
export const isUnder = (group, path) => path.every((method, depth) => paths[group][depth] === method);

/**
 * The groups by the method that they call at this depth, the heaviest first.
 * @param {number[]} among
 * @param {number} depth
 * @param {Float64Array} weights
 */
export function callsAt(among, depth, weights) {
  /** @type {Map<number, {method: number, groups: number[], weight: number}>} */
  const calls = new Map();
  for (const group of among.filter((it) => depth < paths[it].length)) {
    const method = paths[group][depth];
    const call = calls.get(method) ?? { method, groups: [], weight: 0 };
    calls.set(method, call);
    call.groups.push(group);
    call.weight += weights[group];
  }
  return [...calls.values()].sort((a, b) => b.weight - a.weight);
}
