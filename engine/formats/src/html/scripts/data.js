// The page's data, unpacked. A row is one thread.

import { byId } from "./dom.js";
import { TextColumn } from "./text_column.js";

/** @type {PageData} */
export const data = JSON.parse(byId("data").textContent);
export const { cards, resources } = data.verdict;
/** The process, the verdict and the warnings as text. */
export const summary = byId("summary").textContent;

/** @param {Packed} packed */
function unpack(packed) {
  const letters = atob(packed);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** @param {Packed} packed */
async function unpackNumbers(packed) {
  const numbers = new Float64Array(await unpack(packed).json());
  for (let at = 1; at < numbers.length; at++) numbers[at] += numbers[at - 1];
  return numbers;
}

/** @param {Packed} packed */
const unpackIndexes = async (packed) => new Int32Array(await unpackNumbers(packed));

/** @param {Packed} packed */
const unpackTexts = async (packed) => new TextColumn(await unpack(packed).text());

const { columns } = data;
export const [
  stacks,
  groups,
  detailList,
  groupOf,
  ids,
  bytesOf,
  names,
  requests,
  waitOf,
  waitTexts,
  waitOn,
  waitBehind,
] = await Promise.all([
  /** @type {Promise<Stack[]>} */ (unpack(columns.stacks).json()),
  /** @type {Promise<Group[]>} */ (unpack(columns.groups).json()),
  /** @type {Promise<Details[]>} */ (unpack(columns.details).json()),
  unpackIndexes(columns.group),
  unpackNumbers(columns.id),
  unpackNumbers(columns.bytes),
  unpackTexts(columns.name),
  unpackTexts(columns.request),
  unpackIndexes(columns.wait),
  unpackTexts(columns.wait_text),
  unpackIndexes(columns.wait_on),
  unpackIndexes(columns.wait_behind),
]);

export const rowCount = groupOf.length;
export const details = new Map(detailList.map((it) => [it.row, it]));

export const lines = data.lines.map(([text, length, isLibrary]) => ({
  text,
  lower: text.toLowerCase(),
  /** Empty for the line that counts a recursion. */
  method: text.slice(0, length),
  isLibrary,
}));

function sortIntoGroups() {
  const sizes = new Int32Array(groups.length);
  for (let row = 0; row < rowCount; row++) sizes[groupOf[row]]++;
  const members = Array.from(sizes, (it) => new Int32Array(it));
  for (let row = rowCount - 1; row >= 0; row--) members[groupOf[row]][--sizes[groupOf[row]]] = row;
  return members;
}

/** The rows of each group. */
export const members = sortIntoGroups();

/**
 * How many of the threads that passed the export's filters are in such groups.
 * @param {(group: Group) => boolean} test
 */
export function threadsWhere(test) {
  return groups.reduce((sum, group, at) => sum + (group.is_selected && test(group) ? members[at].length : 0), 0);
}

/** @param {number} row */
export const idText = (row) => `#${ids[row] < 0 ? "?" : ids[row]}`;

/** @param {number} row */
export const waitText = (row) => waitTexts.get(waitOf[row]) ?? "";

/** @param {number} row */
export const requestOf = (row) => (requests.get(row) ?? "").split("\t").filter(Boolean);

/** @param {Group} group */
export const stackOf = (group) => (group.stack === null ? null : stacks[group.stack]);

/** The states that threads have, in Java's order. */
export const STATES = ["NEW", "RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "TERMINATED"];

/**
 * What a thread can be, by the word that finds it.
 * @type {Map<string, (group: Group) => boolean>}
 */
export const TRAITS = new Map();
for (const state of STATES) TRAITS.set(state, (group) => group.state === state);
TRAITS.set("pinned", (group) => group.pin !== null);
TRAITS.set("mounted", (group) => group.is_mounted);
for (const kind of ["virtual", "platform"]) TRAITS.set(kind, (group) => group.kind === kind);
