const data = JSON.parse(byId("data").textContent);
const PAGE = 25;

function showHeader() {
  const platform = data.platform_threads ? ` and ${plural(data.platform_threads, "platform thread")}` : "";
  byId("title").textContent = plural(data.virtual_threads, "virtual thread") + platform;
  byId("source").textContent = inert(`${data.source}, ${data.time}`);
  const chip = (number, word, style) => (number ? html("span", { class: `chip ${style}` }, `${count(number)} ${word}`) : null);
  const states = data.states.sort((a, b) => b[1] - a[1]).map(([state, number]) => chip(number, state ?? "UNKNOWN", state));
  fill(byId("states"), {}, [...states, chip(data.mounted, "mounted", ""), chip(data.pinned, "pinned", "notice")]);
  byId("warnings").append(...data.warnings.map((warning) => html("li", {}, warning)));
}

function showVerdict() {
  const place = byId("verdict");
  if (!data.verdict) return place.append(html("p", { class: "faint" }, data.no_verdict));
  const card = (text, proven, drawing) => {
    const [headline, ...rest] = text.split("\n");
    return html("div", { class: proven ? "finding proven" : "finding" },
      html("h3", { class: proven ? "bad" : "notice" }, headline), html("pre", {}, rest.join("\n")), drawing);
  };
  const { findings, bottlenecks, is_clear } = data.verdict;
  if (is_clear) return place.append(html("p", { class: "good" }, "No hang was found."));
  if (!findings.length && !bottlenecks.length) {
    place.append(html("p", { class: "notice" }, "No hang is proven, but the verdict is not clear: see vthreads why."));
  }
  for (const finding of findings) {
    const drawing = finding.nodes.length ? html("div", { class: "scroll" }, waitForGraph(finding)) : null;
    place.append(card(finding.text, finding.proven, drawing));
  }
  place.append(...bottlenecks.map((text) => card(text, false, null)));
  if (data.verdict.left_out) {
    place.append(html("p", { class: "notice" }, `${plural(data.verdict.left_out, "more finding")} not shown: see vthreads why --all.`));
  }
}

function groupRow(group, open) {
  const lines = group.lines.map((line) => data.lines[line]);
  const top = lines.find((line) => !line.library) ?? lines[0];
  const row = html("details", {}, html("summary", {},
    html("b", { class: "number" }, count(group.count)),
    html("span", { class: group.state }, group.state ?? ""),
    html("span", { class: "number faint" }, group.bytes ? size(group.bytes) : ""),
    html("code", {}, group.pinned ? html("b", { class: "notice" }, `${count(group.pinned)} pinned `) : null, top?.text ?? "no frames"),
    html("code", { class: "faint" }, group.samples[0] + (group.count > 1 ? ", …" : ""))));
  const expand = () => {
    if (row.children.length > 1) return;
    const frames = html("pre", {});
    for (let first = 0, end = 0; first < lines.length; first = end) {
      while (lines[end] === lines[first]) end++;
      const repeats = end - first > 1 ? `  × ${count(end - first)}` : "";
      frames.append(html("span", { class: lines[first].library ? "faint" : "" }, `at ${lines[first].text}${repeats}\n`));
    }
    row.append(html("div", {},
      html("p", {}, group.samples.join(", ") + (group.count > group.samples.length ? ", …" : "")),
      frames,
      group.error && html("p", { class: "bad" }, `incomplete: ${group.error}`)));
  };
  row.ontoggle = expand;
  row.open = open;
  if (open) expand();
  return row;
}

function showStacks() {
  const query = byId("search").value.trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(query);
  const lineHas = data.lines.map((line) => has(line.text));
  const weigh = (group) => group[byId("weight").value];
  const groups = data.groups
    .filter((group) => has(group.state ?? "") || group.samples.some(has) || group.lines.some((line) => lineHas[line]))
    .sort((a, b) => weigh(b) - weigh(a));

  const threads = groups.reduce((sum, group) => sum + group.count, 0);
  const leftOut = data.groups_left_out
    ? ` The page leaves out the ${plural(data.groups_left_out, "smallest group")}, with ${plural(data.threads_left_out, "thread")}.`
    : "";
  byId("matches").textContent = `${plural(threads, "thread")} in ${plural(groups.length, "group")}. Click a frame to zoom.${leftOut}`;
  const describe = byId("weight").value === "bytes" ? size : (number) => plural(number, "thread");
  flameGraph(byId("flame"), groups, data.lines, weigh, describe, (name) => query !== "" && has(name));

  const list = byId("groups");
  list.replaceChildren();
  byId("more").onclick = () => {
    list.append(...groups.slice(list.children.length, list.children.length + PAGE).map((group) => groupRow(group, group === groups[0])));
    byId("more").hidden = list.children.length === groups.length;
  };
  byId("more").onclick();
}

function showMemory() {
  const place = byId("memory");
  if (!data.memory) return place.append(html("p", { class: "faint" }, "This source has no figures for stack memory."));
  const { stacks, totals } = data.memory;
  const held = totals.virtual_stacks;
  const notes = [
    held.count === null
      ? "How much memory virtual threads hold is unknown."
      : `Virtual threads hold ${size(held.bytes)} of ${held.in_heap ? "the Java heap" : "native memory"} in ${plural(held.count, "stack")}.`,
    ...totals.pools.map((pool) => `${count(pool.count)} ${pool.name} hold ${size(pool.bytes)}.`),
    ...totals.explanations,
  ];
  const columns = ["reserved", "guard", "committed", "resident", "used", ...(totals.java_stack === null ? [] : ["java_stack"])];
  const row = (cell, labels, figures) => html("tr", {},
    ...labels.map((label) => html(cell, {}, label)),
    ...figures.map((figure) => html(cell, { class: "number" }, figure)));
  const sizes = (record) => columns.map((column) => size(record[column]));
  const table = html("table", {},
    row("th", ["OS thread", "name", "role"], columns.map((column) => column.replace("_", " "))),
    row("th", [`all ${count(totals.threads)}`, "", ""], sizes(totals)));
  const add = (stack) => table.append(row("td", [stack.os_tid, inert(stack.name ?? ""), stack.role], sizes(stack)));
  stacks.slice(0, PAGE).forEach(add);
  const more = html("button", { type: "button" }, `Show all ${count(stacks.length)}`);
  more.hidden = stacks.length <= PAGE;
  more.onclick = () => {
    stacks.slice(PAGE).forEach(add);
    more.hidden = true;
  };
  place.append(...notes.map((note) => html("p", {}, note)), html("div", { class: "scroll" }, table), html("p", {}, more));
}

showHeader();
showVerdict();
showStacks();
showMemory();
byId("weigh").hidden = !data.groups.some((group) => group.bytes);
byId("search").oninput = byId("weight").onchange = showStacks;
