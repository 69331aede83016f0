// The pools, peers and locks, with their use, their holders and how many wait for them.

import { hrefOfLink } from "./address.js";
import { data, resources } from "./data.js";
import { html, joined } from "./dom.js";
import { notice, paged, section, threadLink } from "./widgets.js";
import { count, plural, unescaped } from "./words.js";

const NAMED_HOLDERS = 4;
const NAMED_STATEMENTS = 20;

/** @param {Resource} resource */
function useMeter({ in_use, capacity }) {
  if (in_use === null || !capacity) return null;
  const fill = html("span", { class: in_use >= capacity ? "full" : null });
  fill.style.width = `${Math.min(100, (100 * in_use) / capacity)}%`;
  return html(
    "span",
    { class: "meter", role: "img", "aria-label": `${count(in_use)} of ${count(capacity)} in use` },
    fill,
  );
}

/** @param {number} number */
export function resourceItem(number) {
  const resource = resources[number];
  const { name, figures, waiting, holding, holders, holder_count, statements, unheld } = resource;
  const href = hrefOfLink({ resource: number });
  const others = holder_count > NAMED_HOLDERS && html("a", { href }, `${count(holder_count - NAMED_HOLDERS)} more`);
  const named = holders.slice(0, NAMED_HOLDERS).map((row) => threadLink(row));
  return html(
    "li",
    { class: "resource" },
    html("span", { class: waiting ? "tally" : "tally faint" }, html("b", {}, count(waiting)), " waiting"),
    html(
      "div",
      {},
      html("a", { class: "name", href }, unescaped(name)),
      figures && html("p", { class: "use" }, useMeter(resource), figures),
      named.length > 0 && html("p", {}, `${holding} `, joined([...named, others], ", ")),
      statements
        .slice(0, NAMED_STATEMENTS)
        .map(([row, sql]) => html("p", {}, threadLink(row), " runs ", html("code", {}, sql))),
      statements.length > NAMED_STATEMENTS && html("p", {}, "The other holders' statements are with their stacks."),
      unheld
        ? html("p", { class: "alarm" }, `${count(unheld)} in use that no thread holds: leaked, or kept for a callback.`)
        : null,
    ),
  );
}

/** @type {Record<Resource["family"], string>} */
const FAMILY_TITLES = {
  pool: "Pools",
  peer: "Peers, files and processes",
  lock: "Contended locks",
  other: "Other waits",
};

/**
 * The resources of one family, the most awaited first.
 * @param {Resource["family"]} family
 * @param {number} first How many are shown at first.
 */
export function familySection(family, first) {
  const numbers = resources.map((_, at) => at).filter((at) => resources[at].family === family);
  if (!numbers.length) return null;
  numbers.sort((a, b) => resources[b].waiting - resources[a].waiting);
  const list = html("ul", { class: "panel rows" });
  return section(FAMILY_TITLES[family], list, paged(list, numbers, resourceItem, first));
}

export function waitsView() {
  const { outcome, shows_only_locks, resources_left_out } = data.verdict;
  if (!outcome) return [section("Resources", notice("This thread dump doesn't say what threads wait for."))];
  return [
    shows_only_locks && notice("A thread dump shows locks, but neither the use of pools nor the names of peers."),
    !resources.length &&
      section("Resources", html("p", {}, "No thread was seen to wait for a pool, a peer or a lock.")),
    .../** @type {const} */ (["pool", "peer", "lock", "other"]).map((family) => familySection(family, 20)),
    resources_left_out > 0 &&
      notice(`The page lists the most awaited, and leaves out ${plural(resources_left_out, "other")}.`),
    html(
      "p",
      { class: "faint" },
      "Pools that no thread waits for may be missing. A future or a latch with one waiter is shown with that thread.",
    ),
  ];
}
