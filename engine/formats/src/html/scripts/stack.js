// A stack, on the page and as text to copy.

import { idText, isOfTasks, lines, names, stackOf } from "./data.js";
import { html } from "./dom.js";
import { marked, notice } from "./widgets.js";
import { plural } from "./words.js";

const STACK_LEFT_OUT = "The page had no room for this stack.";

/**
 * @param {number} line
 * @param {string[]} words
 */
function frameItem(line, words) {
  const { text, method, isLibrary } = lines[line];
  if (!method) return html("li", { class: "folded" }, text);
  return html("li", { class: isLibrary ? "library" : "own" }, marked(text, words));
}

/**
 * @param {Group} group
 * @param {string[]} words
 * @param {boolean} foldsLibraries Whether to count the libraries' frames, but for those that have one of the words.
 */
export function stackList(group, words, foldsLibraries) {
  const stack = stackOf(group);
  if (!stack) return notice(STACK_LEFT_OUT);
  /** @param {number} line */
  const isFolded = (line) =>
    foldsLibraries && lines[line].isLibrary && !words.some((it) => lines[line].lower.includes(it));
  const list = html("ol", { class: "frames", "aria-label": "Frames, innermost first" });
  for (let at = 0; at < stack.lines.length; ) {
    let end = at;
    while (end < stack.lines.length && lines[stack.lines[end]].method && isFolded(stack.lines[end])) end++;
    if (end > at) list.append(html("li", { class: "folded" }, `… ${plural(end - at, "library frame")}`));
    else list.append(frameItem(stack.lines[end++], words));
    at = end;
  }
  return html(
    "div",
    { class: "stack" },
    stack.lines.length ? list : html("p", { class: "faint" }, "No Java frames."),
    stack.error && notice(`Incomplete: ${stack.error}`),
  );
}

/**
 * A thread's id and name, with the name in quotes as Java writes a string.
 * @param {number} row
 */
export function labelText(row) {
  const name = names.get(row);
  return name ? `${idText(row)} "${name.replaceAll('"', '\\"')}"` : idText(row);
}

/**
 * The whole stack, whatever is folded.
 * @param {Group} group
 * @param {string} who
 * @param {string[]} facts
 */
export function stackText(group, who, facts) {
  const stack = stackOf(group);
  const frames = stack?.lines.map((it) => `${lines[it].method ? "at" : "  "} ${lines[it].text}`) ?? [STACK_LEFT_OUT];
  const rest = [...facts, group.pin, ...frames, stack?.error && `incomplete: ${stack.error}`].filter(Boolean);
  return [
    [who, !isOfTasks(group) && group.kind, group.state].filter(Boolean).join(" "),
    ...rest.map((it) => `    ${it}`),
    "",
  ].join("\n");
}
