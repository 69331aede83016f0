// One finding's part of the wait-for graph, top to bottom. An edge that closes a cycle runs back up the left side.
function waitForGraph({ nodes, edges }) {
  const [WIDTH, HEIGHT, GAP, STEP, LETTER] = [300, 30, 16, 84, 7.6];
  const leaving = nodes.map((_, node) => edges.filter(([from]) => from === node));
  const [closing, open, order] = [new Set(), new Set(), []];
  const visit = (node) => {
    open.add(node);
    for (const edge of leaving[node]) {
      if (open.has(edge[1])) closing.add(edge);
      else if (!order.includes(edge[1])) visit(edge[1]);
    }
    open.delete(node);
    order.unshift(node);
  };
  nodes.forEach((_, node) => order.includes(node) || visit(node));

  const rank = nodes.map(() => 0);
  for (const edge of order.flatMap((node) => leaving[node])) {
    if (!closing.has(edge)) rank[edge[1]] = Math.max(rank[edge[1]], rank[edge[0]] + 1);
  }
  const rows = [];
  rank.forEach((row, node) => (rows[row] ??= []).push(node));
  const widest = Math.max(...rows.map((row) => row.length));
  const margin = closing.size ? 150 : 2;
  const at = rank.map((row, node) => ({
    x: margin + (rows[row].indexOf(node) + (widest - rows[row].length) / 2) * (WIDTH + GAP) + WIDTH / 2,
    y: row * STEP + HEIGHT / 2 + 2,
  }));

  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }));
  const picture = svg("svg", { width: margin + widest * (WIDTH + GAP), height: (rows.length - 1) * STEP + HEIGHT + 4 }, arrow);
  const verbs = edges.map((edge) => {
    const [from, to] = [at[edge[0]], at[edge[1]]];
    let [d, x, y] = [`M${from.x} ${from.y + HEIGHT / 2}L${to.x} ${to.y - HEIGHT / 2}`, (from.x + to.x) / 2, (from.y + to.y) / 2];
    if (closing.has(edge)) {
      const [start, end] = [from.x - WIDTH / 2, to.x - WIDTH / 2];
      x = margin / 2;
      d = `M${start} ${from.y + 6}H${x}V${to.y - 6}H${end}`;
    }
    picture.append(svg("path", { d, "marker-end": "url(#arrow)" }));
    return svg("text", { x, y, class: "verb" }, inert(edge[2]));
  });
  nodes.forEach(({ label, is_thread }, node) => {
    const [{ x, y }, text, room] = [at[node], inert(label), Math.floor(WIDTH / LETTER) - 1];
    picture.append(svg("g", {},
      svg("title", {}, text),
      svg("rect", { x: x - WIDTH / 2, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: is_thread ? 15 : 3, class: is_thread ? "thread" : "" }),
      svg("text", { x, y }, text.length > room ? `${text.slice(0, 12)}…${text.slice(13 - room)}` : text)));
  });
  return fill(picture, {}, verbs);
}

