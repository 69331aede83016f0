// A flame graph that hangs from its root. Only what is wide enough to see is worked out.
function flameGraph(container, groups, lines, weigh, describe, isHit) {
  const [ROW, NARROWEST, DEEPEST] = [20, 0.002, 200];
  const pathOf = (group) => {
    // A method that calls itself takes one row.
    const calls = group.lines.map((line) => lines[line]).filter((line, at, all) => line.method !== all[at + 1]?.method);
    const path = calls.slice(-DEEPEST).reverse();
    if (group.root) path.unshift({ method: group.root, library: true });
    if (calls.length > DEEPEST) path.push({ method: "[deeper frames]", library: true });
    return path;
  };
  const branch = (name, library, parent) => ({ name, library, parent, weight: 0, groups: [] });
  const add = (node, group) => {
    node.groups.push(group);
    node.weight += weigh(group);
  };
  const childrenOf = (node, row) => {
    const children = new Map();
    for (const group of node.groups) {
      const call = (group.path ??= pathOf(group))[row];
      if (!call) continue;
      if (!children.has(call.method)) children.set(call.method, branch(call.method, call.library, node));
      add(children.get(call.method), group);
    }
    return [...children.values()].sort((a, b) => b.weight - a.weight);
  };
  const root = branch("all", true, null);
  groups.forEach((group) => add(root, group));

  const draw = (focus) => {
    const boxes = [];
    let rows = 0;
    const box = (node, row, left, width) => {
      const share = ((100 * node.weight) / root.weight).toFixed(1);
      const element = html("div",
        { class: isHit(node.name) ? "hit" : node.library ? "library" : "", title: `${node.name}\n${describe(node.weight)}, ${share}%` },
        width < 0.02 ? null : width > 0.4 ? node.name : node.name.split(".").slice(-2).join("."));
      Object.assign(element.style, { top: `${row * ROW}px`, left: `${left * 100}%`, width: `${width * 100}%` });
      element.onclick = () => draw(node);
      boxes.push(element);
      rows = Math.max(rows, row + 1);
    };
    const descend = (node, row, left) => {
      box(node, row, left, node.weight / focus.weight);
      for (const child of childrenOf(node, row)) {
        if (child.weight / focus.weight >= NARROWEST) descend(child, row + 1, left);
        left += child.weight / focus.weight;
      }
    };
    const callers = [];
    for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, row) => box(node, row, 0, 1));
    if (focus.weight) descend(focus, callers.length, 0);
    container.replaceChildren();
    boxes.forEach((element) => container.append(element));
    container.style.height = `${rows * ROW}px`;
  };
  draw(root);
}

