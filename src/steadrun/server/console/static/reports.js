function providersPage(main) {
  const list = el("div.card.flush");
  fill(main, el("h1", {}, "Providers"), list);
  const row = (one) => [
    el("code", {}, one.name),
    one.host,
    `${one.in_flight} of ${one.concurrency}`,
    one.queued,
    one.cooldown_seconds ? duration(one.cooldown_seconds) : "None",
    badge(one.breaker),
  ];
  keepShowing(() => api("/providers"), (all) =>
    fill(list, all.length ? table(["Provider", "Host", "In flight", "Queued", "Cooldown", "Breaker"], all.map(row)) : empty("This server has called no model yet.")), 1);
}

function memoryPage(main) {
  const oninput = () => refresh();
  const search = el("input", { type: "search", maxLength: 200, placeholder: "Search memory", "aria-label": "Search memory", oninput });
  const namespace = el("input.short", { maxLength: 200, placeholder: "Namespace", "aria-label": "Namespace", oninput });
  const list = el("div.card.flush");
  fill(main, el("h1", {}, "Memory"), el("div.actions", {}, search, namespace), list);
  const row = (entry) => [entry.content, entry.type, entry.importance, entry.events.map(({ run_id, seq }) => el("div", {}, runLink(run_id, `${run_id} #${seq}`, seq)))];
  const load = () => api(`/memory?${new URLSearchParams({ q: search.value, namespace: namespace.value.trim() })}`);
  const refresh = keepShowing(load, (entries) =>
    fill(list, entries.length ? table(["Entry", "Type", "Importance", "From"], entries.map(row)) : empty("Nothing is remembered here.")), 5);
}

function toolsPage(main) {
  const list = el("div.stack");
  fill(main, el("h1", {}, "Authored tools"), list);
  const grant = ({ target, allow, until }) => el("li", {}, `${allow === false ? "Denied" : "Allowed"}: `, el("code", {}, target), until ? ` until ${when(until)}` : "");
  const revision = (one) =>
    el("details", { open: one.current },
      el("summary", {}, el("code", {}, one.revision.slice(0, 12)), ` ${when(one.installed_at)} `, one.current && badge("current")),
      code(one.code),
      one.grants.length ? el("ul", {}, one.grants.map(grant)) : el("p.muted", {}, "No grants."));
  keepShowing(() => api("/tools"), (tools) =>
    fill(list, tools.length
      ? tools.map((tool) => card(tool.name, el("p", {}, tool.description), tool.revisions.toReversed().map(revision)))
      : empty("No tool has been installed.")), 5);
}
