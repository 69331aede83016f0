// The page's data, unpacked. A row is one thread, or one task: a coroutine, a chain of futures or a bare continuation.

import { byId } from "./dom.js";
import { TextColumn } from "./text_column.js";
import { crowd } from "./words.js";

/** @type {Columns} */
export const columns = JSON.parse(byId("data").textContent);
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

export const [
  data,
  stacks,
  groups,
  detailList,
  groupOf,
  ids,
  parentOf,
  bytesOf,
  names,
  requests,
  waitOf,
  waitTexts,
  waitOn,
  waitBehind,
] = await Promise.all([
  /** @type {Promise<PageData>} */ (unpack(columns.data).json()),
  /** @type {Promise<Stack[]>} */ (unpack(columns.stacks).json()),
  /** @type {Promise<Group[]>} */ (unpack(columns.groups).json()),
  /** @type {Promise<Details[]>} */ (unpack(columns.details).json()),
  unpackIndexes(columns.group),
  unpackNumbers(columns.id),
  unpackIndexes(columns.parent),
  unpackNumbers(columns.bytes),
  unpackTexts(columns.name),
  unpackTexts(columns.request),
  unpackIndexes(columns.wait),
  unpackTexts(columns.wait_text),
  unpackIndexes(columns.wait_on),
  unpackIndexes(columns.wait_behind),
]);

export const { cards, resources } = data.verdict;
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

const TASK_KINDS = ["coroutine", "future", "subscription", "continuation"];

/** @param {Group} group */
export const isOfTasks = (group) => TASK_KINDS.includes(group.kind);

/** @param {Group} group */
export const nounOf = (group) => (isOfTasks(group) ? "task" : "thread");

/** For each group, how many of its rows passed the export's filters. */
export const selected = Float64Array.from(groups, (group, at) => (group.is_selected ? members[at].length : 0));

/**
 * How many of those are in such groups.
 * @param {(group: Group) => boolean} test
 * @param {Float64Array} counts Another number for each group.
 */
export function rowsWhere(test, counts = selected) {
  return groups.reduce((sum, group, at) => sum + (test(group) ? counts[at] : 0), 0);
}

/**
 * As in `3 threads and 40 tasks`.
 * @param {Float64Array} counts For each group.
 */
export function crowdOf(counts) {
  return crowd(
    rowsWhere((group) => !isOfTasks(group), counts),
    rowsWhere(isOfTasks, counts),
  );
}

/**
 * As in `#31` or `coroutine 0x7f3a10`.
 * @param {number} row
 */
export function idText(row) {
  const [group, id] = [groups[groupOf[row]], ids[row]];
  if (isOfTasks(group)) return `${group.kind} ${id < 0 ? "?" : `0x${id.toString(16)}`}`;
  return `#${id < 0 ? "?" : id}`;
}

/**
 * The rows of the threads with this id, or of the tasks at this address.
 * @param {number} id
 * @param {boolean} areTasks
 */
export function rowsWithId(id, areTasks) {
  const rows = [];
  for (let row = ids.indexOf(id); row >= 0; row = ids.indexOf(id, row + 1)) rows.push(row);
  return rows.filter((row) => isOfTasks(groups[groupOf[row]]) === areTasks);
}

/** @param {number} row */
export const waitText = (row) => waitTexts.get(waitOf[row]) ?? "";

/** @param {number} row */
export const requestOf = (row) => (requests.get(row) ?? "").split("\t").filter(Boolean);

/** @param {Group} group */
export const stackOf = (group) => (group.stack === null ? null : stacks[group.stack]);

/** @param {string} word */
const isInPage = (word) => groups.some((group) => group.state === word || group.kind === word);

/** Java's states in its order, and those that the page's tasks have. */
export const STATES = [
  ...["NEW", "RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "TERMINATED"],
  ...["RUNNING", "SUSPENDED", "DONE"].filter(isInPage),
];

/**
 * What a thread can be, by the word that finds it.
 * @type {Map<string, (group: Group) => boolean>}
 */
export const TRAITS = new Map();
for (const state of STATES) TRAITS.set(state, (group) => group.state === state);
TRAITS.set("pinned", (group) => group.pin !== null);
TRAITS.set("mounted", (group) => group.is_mounted);
for (const kind of ["virtual", "platform", ...TASK_KINDS.filter(isInPage)])
  TRAITS.set(kind, (group) => group.kind === kind);
