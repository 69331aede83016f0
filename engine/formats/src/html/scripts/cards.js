// A paragraph of the verdict, in the words of `vthreads why`.

import { hrefOf, hrefOfLink } from "./address.js";
import { cards } from "./data.js";
import { html } from "./dom.js";
import { waitGraph } from "./drawing.js";
import { unescaped } from "./words.js";

/** @type {Partial<Record<CardKind, string>>} */
const CARD_TONES = {
  crash: "bad",
  proven: "bad",
  suspected: "bad",
  observation: "notice",
  bottleneck: "notice",
  unexplained: "notice",
};

/** @type {Record<string, string>} */
const ROLE_PHRASES = { cause: "at the cause" };

/** @param {Span[]} spans */
export const lineText = (spans) => spans.map((span) => span.text).join("");

/**
 * A line with its links. Words that open it and end in a colon, such as `Usual cure:`, stand out.
 * @param {Span[]} spans
 */
function linkedLine(spans) {
  const [, lead = "", start] = /^ *([A-Z][a-z ,()JVM-]+:)?(.*)$/s.exec(spans[0].text) ?? [];
  const rest = spans
    .slice(1)
    .map(({ text, link }) => (link ? html("a", { href: hrefOfLink(link) }, unescaped(text)) : text));
  return [lead && html("b", { class: "lead" }, lead), start, ...rest];
}

/** @param {Span[]} spans */
function paragraph(spans) {
  const text = lineText(spans);
  const style = text.startsWith("      ") ? "detail" : text.startsWith("  Usual cure:") ? "cure" : null;
  return html("p", { class: style }, linkedLine(spans));
}

/**
 * What a card is called where it is referred to, as in `Deadlock (proven)`.
 * @param {number} number
 */
export const cardTitle = (number) => lineText(cards[number].lines[0]).split(":")[0];

/** @param {number} number */
export function cardElement(number) {
  const { kind, lines, roles, drawing } = cards[number];
  const isRest = kind === "rest";
  const body =
    kind === "heap"
      ? html("pre", {}, lines.slice(1).map(lineText).join("\n"))
      : lines.slice(isRest ? 0 : 1).map(paragraph);
  const shortcuts = roles.map(([role, who]) =>
    html("a", { class: "button", href: hrefOfLink({ card: number, role }) }, `${who} ${ROLE_PHRASES[role] ?? role}`),
  );
  const own = html("a", { class: "anchor", href: hrefOf({ card: number }) }, "Link to this");
  return html(
    "article",
    { id: `card-${number}`, class: "card panel", "data-tone": CARD_TONES[kind] ?? "plain", tabindex: -1 },
    html(
      "div",
      { class: "account" },
      html("h3", {}, isRest ? "What else goes on" : linkedLine(lines[0])),
      body,
      shortcuts.length > 0 && html("p", { class: "actions" }, shortcuts, own),
    ),
    drawing && waitGraph(drawing),
  );
}
