// The verdict in a word or two. It is green only after a whole look that could have seen any hang.

import { cards, data } from "./data.js";

/** @param {CardKind} kind */
export const cardsOf = (kind) => cards.filter((card) => card.kind === kind);

/** @returns {{title: string, tone: "bad" | "notice" | "good" | "plain"}} */
function judge() {
  const { outcome, shows_only_locks } = data.verdict;
  if (outcome === null) return { title: "No verdict", tone: "plain" };
  if (cardsOf("crash").length) return { title: "Crashed", tone: "bad" };
  if (outcome === "hung") return { title: cardsOf("proven").length ? "Hung" : "Probably hung", tone: "bad" };
  if (outcome === "held-up") return { title: cardsOf("bottleneck").length ? "Held up" : "Not clear", tone: "notice" };
  if (shows_only_locks) return { title: "No deadlock found", tone: "plain" };
  // A note may say that something, such as the coroutines, was not looked at.
  return { title: "No hang found", tone: data.warnings.length ? "plain" : "good" };
}

export const outcome = judge();
