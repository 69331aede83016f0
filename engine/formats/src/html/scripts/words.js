// How numbers, sizes and untrusted text are spelt.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {number} threads
 * @param {number} tasks
 */
export function crowd(threads, tasks) {
  if (!tasks) return plural(threads, "thread");
  return threads ? `${plural(threads, "thread")} and ${plural(tasks, "task")}` : plural(tasks, "task");
}

/** @param {number | null} bytes */
export function size(bytes) {
  if (bytes === null) return "?";
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {string[]} items
 * @param {"conjunction" | "disjunction"} type
 */
export const listed = (items, type = "conjunction") => new Intl.ListFormat("en-GB", { type }).format(items);

/** @type {Record<string, string>} */
const SHORT_ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/**
 * Escapes control and bidirectional characters as the engine does, so that none hides or reorders its neighbours.
 * @param {string} text
 */
export function inert(text) {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (it) => SHORT_ESCAPES[it] ?? `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * A label without the escapes of its quotes, for a link or a box, whose edge shows where the name ends.
 * @param {string} label
 */
export const unescaped = (label) => label.replace(/\\(["\\])/g, "$1");
