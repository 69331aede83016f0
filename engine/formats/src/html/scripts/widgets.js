// The small parts that several views share.

import { hrefOfLink } from "./address.js";
import { data, idText, names } from "./data.js";
import { byId, html } from "./dom.js";
import { count } from "./words.js";

/**
 * The text with each of the words marked.
 * @param {string} text
 * @param {string[]} words
 */
export function marked(text, words) {
  if (!words.length) return [text];
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  return text.split(new RegExp(`(${pattern})`, "iu")).map((piece, at) => (at % 2 ? html("mark", {}, piece) : piece));
}

/**
 * A thread's id and name, as the parts of a link or a heading.
 * @param {number} row
 * @param {string[]} words
 */
export function threadLabel(row, words = []) {
  const name = names.get(row);
  const shown = name === null ? html("i", {}, "name left out") : name && html("bdi", {}, marked(name, words));
  return [html("span", { class: "id" }, idText(row)), shown && " ", shown];
}

/**
 * @param {number} row
 * @param {string[]} words
 */
export const threadLink = (row, words = []) =>
  html("a", { class: "thread", href: hrefOfLink({ thread: row }) }, threadLabel(row, words));

/**
 * The state of a group's threads, what else they are, and their parts in the verdict.
 * @param {Group} group
 */
export function badges(group) {
  const roles = [...new Set(group.roles.map(([, role]) => role))];
  return html(
    "span",
    { class: "badges" },
    roles.map((role) => html("span", { class: "badge", "data-role": role }, role)),
    group.state && html("span", { class: "state", "data-state": group.state }, group.state),
    html("span", { class: "trait" }, group.kind),
    group.is_mounted && html("span", { class: "trait" }, "mounted"),
    group.pin && html("span", { class: "badge", "data-role": "pinned" }, "pinned"),
    !group.is_selected && data.filter && html("span", { class: "trait" }, "outside the filter"),
  );
}

/**
 * @param {string} what
 * @param {() => string} text
 */
export function copyButton(what, text) {
  const copy = async () => {
    const status = byId("status");
    try {
      await navigator.clipboard.writeText(text());
      status.replaceChildren(html("span", {}, `Copied the ${what}`));
    } catch {
      status.replaceChildren(
        html("span", {}, `The browser would not copy the ${what}. Select it and copy it yourself.`),
      );
    }
  };
  return html("button", { type: "button", click: copy }, `Copy ${what}`);
}

/**
 * A labelled list of choices. The id lets the focus come back to it once the view has been drawn again.
 * @param {string} id
 * @param {string} label
 * @param {string[][]} options Each is a value and its text.
 * @param {string} value
 * @param {(value: string) => void} choose
 */
export function choice(id, label, options, value, choose) {
  const items = options.map(([it, text]) => html("option", { value: it, selected: it === value }, text));
  const select = html("select", { id, autocomplete: "off" }, items);
  select.addEventListener("change", () => choose(select.value));
  return html("label", { class: "choice" }, label, select);
}

/**
 * Fills `list` a page at a time, and returns the button that adds the next.
 * @template Item
 * @param {HTMLElement} list
 * @param {ArrayLike<Item>} items
 * @param {(item: Item) => HTMLElement} draw
 * @param {number} first How many are shown at first. Each press doubles what is shown.
 */
export function paged(list, items, draw, first) {
  let shown = 0;
  const button = html("button", { type: "button", class: "more" });
  const add = () => {
    const page = Array.from({ length: Math.min(shown || first, items.length - shown) }, (_, at) =>
      draw(items[shown + at]),
    );
    for (const element of page) list.append(element);
    shown += page.length;
    button.textContent = `Show more (${count(items.length - shown)} left)`;
    button.hidden = shown === items.length;
    return page[0];
  };
  add();
  button.addEventListener("click", () => {
    const element = add();
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  });
  return button;
}

/** @param {...(import("./dom.js").Child | import("./dom.js").Child[])} children */
export const notice = (...children) => html("p", { class: "notice" }, ...children);

/**
 * A part of a view, with its heading.
 * @param {string} title
 * @param {...(import("./dom.js").Child | import("./dom.js").Child[])} children
 */
export const section = (title, ...children) => html("section", {}, html("h2", {}, title), ...children);
