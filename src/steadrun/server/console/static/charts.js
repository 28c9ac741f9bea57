// A wait for a person may last days, so no one stretch of time takes more room than this.
const LONGEST_STRETCH_SECONDS = 20;

function waterfall({ spans, earlier_spans, updated_at }) {
  if (!spans.length) return empty("No calls yet.");
  const endOf = (span) => span.end ?? updated_at;
  const times = [...new Set(spans.flatMap((span) => [+new Date(span.start), +new Date(endOf(span))]))].sort((a, b) => a - b);
  const places = new Map();
  let total = 0;
  times.forEach((time, index) => {
    total += Math.min(time - (times[index - 1] ?? time), LONGEST_STRETCH_SECONDS * 1000);
    places.set(time, total);
  });
  const share = (time) => (100 * places.get(+new Date(time))) / (total || 1);
  const row = (span) => {
    const bar = el(`span.bar.${span.kind}.${span.outcome ?? "open"}`);
    bar.style.marginLeft = `${Math.min(share(span.start), 98)}%`;
    bar.style.width = `${Math.max(2, share(endOf(span)) - share(span.start))}%`;
    const took = span.outcome === "lost" ? "lost" : span.end ? duration(between(span.start, span.end)) : "…";
    return el("li", {}, el("span.clip", { title: span.name }, span.name), el("span.track", {}, bar), el("span.muted", {}, took));
  };
  return [earlier_spans > 0 && el("p.muted", {}, `${number(earlier_spans)} earlier calls are left out.`), el("ol.waterfall", { tabIndex: 0 }, spans.map(row))];
}

function budgetMeters({ budget, rounds, seconds, result: { usage } }) {
  const meter = (name, used, limit, shown) => [
    el("span", {}, name),
    limit === null ? el("span") : el("meter", { max: limit || 1, value: used ?? 0, "aria-label": name }),
    el("span.muted", {}, limit === null ? shown(used) : `${shown(used)} of ${shown(limit)}`),
  ];
  return el("div.meters", {},
    meter("Rounds", rounds, budget.rounds, number),
    meter("Time", seconds, budget.seconds, duration),
    meter("Tokens", tokens(usage), budget.tokens, number),
    meter("Cost", usage.cost_usd, budget.usd, money));
}

// Each level is fetched when it is opened.
function childTree({ result, children }) {
  const branch = (child) => {
    const label = [badge(child.status), " ", runLink(child.run_id, children[child.run_id])];
    if (shared) return el("li", {}, label);
    const below = el("div");
    const ontoggle = async () => {
      const view = await api(`${runPath(child.run_id)}/view?before=1`);
      fill(below, view.result.children.length ? childTree(view) : el("p.muted", {}, `${view.agent}: no children of its own.`));
    };
    return el("li", {}, el("details", { ontoggle }, el("summary", {}, label), below));
  };
  return el("ul.tree", {}, result.children.map(branch));
}

function flowGraph(nodes) {
  const svg = (tag, attributes, ...children) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
    return fill(node, children);
  };
  const [width, height, places, filled] = [130, 64, new Map(), []];
  for (const node of nodes) {
    const row = Math.max(-1, ...node.from.map((id) => places.get(id).row)) + 1;
    filled[row] = (filled[row] ?? 0) + 1;
    places.set(node.id, { row, x: (filled[row] - 1) * width, y: row * height });
  }
  const edges = nodes.flatMap((node) => node.from.map((id) => {
    const [from, to] = [places.get(id), places.get(node.id)];
    return svg("path", { d: `M${from.x + 60} ${from.y + 41} L${to.x + 60} ${to.y + 1}` });
  }));
  const boxes = nodes.map(({ id, action }) =>
    svg("g", { transform: `translate(${places.get(id).x + 1} ${places.get(id).y + 1})` },
      svg("title", {}, id), svg("rect", { width: 118, height: 40, rx: 6 }),
      svg("text", { x: 59, y: 17 }, id.slice(0, 16)), svg("text", { x: 59, y: 32, class: "muted" }, action)));
  const size = [Math.max(...filled) * width, filled.length * height - 20];
  return svg("svg", { class: "flow", viewBox: `0 0 ${size.join(" ")}`, width: size[0], role: "img", "aria-label": "The flow's graph" }, edges, boxes);
}
