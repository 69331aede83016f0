// The view that the page opens with: the verdict, what it could not see, and the threads in figures.

import { hrefOf } from "./address.js";
import { cardElement, lineText } from "./cards.js";
import { cards, crowdOf, data, rowsWhere, STATES, selected, summary, TRAITS } from "./data.js";
import { html } from "./dom.js";
import { omissions, warnings } from "./omissions.js";
import { cardsOf, outcome } from "./outcome.js";
import { familySection } from "./waits_view.js";
import { copyButton, section } from "./widgets.js";
import { count, listed, plural } from "./words.js";

/** The sentence beneath the verdict's title. */
function gist() {
  if (!data.verdict.outcome)
    return "This thread dump has no locks, so it can't show a hang. Its stacks are all that it tells.";
  const [heading] = cardsOf("heading");
  if (heading) return lineText(heading.lines[0]).replace(/^.*?: (.)/, (_, letter) => letter.toUpperCase());
  const tallies = /** @type {const} */ ([
    ["proven", "proven finding"],
    ["suspected", "suspected finding"],
    ["bottleneck", "bottleneck"],
  ]).filter(([kind]) => cardsOf(kind).length);
  const shown = listed(tallies.map(([kind, noun]) => plural(cardsOf(kind).length, noun)));
  if (cardsOf("crash").length)
    return `The process had crashed, or was ending itself on an error.${shown && ` Below are also ${shown}.`}`;
  const meaning =
    data.verdict.outcome === "hung"
      ? `Some work ${cardsOf("proven").length ? "can't" : "seems unable to"} go on by itself.`
      : "No hang is proven, but work waits for something that may or may not come.";
  const more = data.verdict.causes_left_out;
  return `${meaning} Below: ${shown}.${more ? ` The page leaves out ${count(more)} more.` : ""}`;
}

function banner() {
  const isBlind = data.verdict.shows_only_locks && data.verdict.outcome !== "hung";
  return html(
    "div",
    { id: "banner", class: "banner", "data-tone": outcome.tone },
    html(
      "div",
      {},
      html("h2", {}, outcome.title),
      html("p", {}, gist()),
      isBlind &&
        html(
          "p",
          {},
          html("b", {}, "This is no all-clear."),
          " A thread dump shows cycles of locks, and no other kind of hang.",
        ),
      data.verdict.outcome === "clear" &&
        html("p", {}, "This is one instant, so a thread that runs may be in a loop that never ends."),
    ),
    copyButton("verdict", () => summary),
  );
}

function census() {
  const tallies = [...TRAITS].map(([is, test]) => ({ is, threads: rowsWhere(test) })).filter((it) => it.threads);
  const bar = html("div", { class: "states", "aria-hidden": "true" });
  for (const { is, threads } of tallies.filter((it) => STATES.includes(it.is))) {
    const part = html("span", { "data-state": is });
    part.style.flexGrow = `${threads}`;
    bar.append(part);
  }
  const links = tallies.map(({ is, threads }) => {
    const isState = STATES.includes(is);
    const attributes = {
      href: hrefOf({ view: "threads", is }),
      class: isState ? "state" : "trait",
      "data-state": isState && is,
    };
    return html("a", attributes, html("b", {}, count(threads)), ` ${is}`);
  });
  const all = html("a", { href: hrefOf({ view: "threads" }) }, html("b", {}, crowdOf(selected)));
  return html("div", { id: "census", class: "census" }, bar.hasChildNodes() && bar, html("p", {}, all, links));
}

function jvmFacts() {
  const { jvm, uptime, heap } = data.process;
  const known = [
    ["Runtime", jvm],
    ["Uptime", uptime],
    ["Heap in use", heap],
  ].filter(([, value]) => value);
  return section(
    "The JVM",
    html(
      "dl",
      { id: "jvm", class: "sheet" },
      known.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
    ),
  );
}

export function verdictView() {
  const shown = cards.map((_, at) => at).filter((at) => cards[at].kind !== "heading");
  return [
    banner(),
    ...warnings(),
    census(),
    ...omissions(),
    ...shown.map(cardElement),
    html("div", { class: "columns" }, familySection("pool", 5), familySection("peer", 5)),
    jvmFacts(),
  ];
}
