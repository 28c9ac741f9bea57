const isOver = (status) => !["queued", "running", "waiting"].includes(status);

function runPage(main, runId) {
  const travel = shared ? null : new Travel(runId);
  const story = new Story(runId, travel && ((seq) => travel.open(seq)));
  const [head, ending, side, tree, instructions] = [el("div"), el("div"), el("div.stack"), el("div"), el("div")];
  const pending = new PendingList(() => refresh());
  fill(main, head, el("div.columns", {}, el("div.stack", {}, pending.node, travel?.node, instructions, story.node, ending), el("aside.stack", {}, tree, side)));
  document.title = `${runId} · steadrun`;
  let shownHead, shownTree, listening, refresh;

  function draw(view) {
    const { result } = view;
    if (shownHead !== (shownHead = result.status)) fill(head, runHead(view, travel, () => refresh()));
    if (shownTree !== (shownTree = JSON.stringify(result.children))) fill(tree, result.children.length > 0 && card("Children", childTree(view)));
    pending.show(result.pending.map((item) => ({ runId, item })));
    if (shared && view.instructions) fill(instructions, card("Instructions", code(view.instructions)));
    story.add(view.entries);
    const said = view.entries.findLast((entry) => entry.voice === "model")?.text;
    fill(ending, result.output !== null && result.output !== said && card("Output", code(result.output)));
    fill(side, runSide(view));
    if (!travel) return;
    const isFirst = !travel.view;
    travel.follow(view);
    if (isFirst && query.has("at")) travel.open(Math.min(view.seq, +query.get("at") || 1));
    if (isOver(result.status)) listening?.close();
    // The browser reconnects by itself. Only after a refusal is a new stream needed.
    else if (!listening || listening.readyState === EventSource.CLOSED) listen(view);
  }

  function listen(view) {
    let due = false;
    const soon = () => {
      if (!due) setTimeout(() => ((due = false), refresh()), 80);
      due = true;
    };
    // From the last entry, so that a reply which is being written is not missed.
    listening = new EventSource(inTenant(`/v1${runPath(runId)}/events?live=true&after=${view.entries.at(-1)?.seq ?? 0}`));
    listening.onmessage = listening.onopen = soon;
    listening.addEventListener("child", soon);
    listening.addEventListener("text", (event) => {
      const delta = JSON.parse(event.data);
      if (delta.run_id === runId) story.write(delta);
    });
  }

  if (shared) draw(shared);
  else refresh = keepShowing(() => api(`${runPath(runId)}/view`), draw, 4);
}

function runHead(view, travel, refresh) {
  const { run_id, status } = view.result;
  const problem = el("p.problem", { role: "alert" });
  const source = view.entries.findLast((entry) => entry.title === "Forked")?.run_id ?? "";
  const cancel = guarded(problem, async () => {
    if (confirm("End this run, and its children? This cannot be undone.")) await api(`${runPath(run_id)}/cancel`, {}).then(refresh);
  });
  return [
    el("div.actions.heading", {},
      el("h1", {}, run_id, " ", badge(status)),
      travel && [
        button("Time travel", () => travel.open(travel.view.seq)),
        el("a.button", { href: `/compare?${new URLSearchParams({ a: source, b: run_id })}` }, "Compare"),
        !isOver(status) && button("Cancel run", cancel, ".danger"),
      ]),
    el("p.muted", {}, `${view.agent} on ${view.model} · ${when(view.started_at)}`, view.parent && [" · child of ", runLink(view.parent)]),
    problem,
  ];
}

function runSide(view) {
  const { diagnostics, warnings } = view.result;
  const counts = Object.fromEntries(Object.entries(diagnostics).map(([name, times]) => [name.replaceAll("_", " "), times]));
  const troubles = [Object.keys(counts).length > 0 && facts(counts), warnings.map((text) => el("p", {}, text))].flat().filter(Boolean);
  return [
    view.flow && card("Flow", flowGraph(view.flow)),
    card("Budget", budgetMeters(view)),
    card("Calls", waterfall(view)),
    card("Diagnostics", troubles.length ? troubles : el("p.muted", {}, "No retries, errors or crashes.")),
  ];
}
