const [PAGE, INBOX_PAGE] = [50, 200];
const STATUSES = ["queued", "running", "waiting", "success", "blocked", "aborted", "timeout", "error", "unreadable"];

function runsPage(main) {
  let offset = 0;
  const restart = () => ((offset = 0), refresh());
  const search = el("input", { type: "search", maxLength: 200, placeholder: "Search by id, agent or prompt", "aria-label": "Search", oninput: restart });
  const status = el("select", { "aria-label": "Status", onchange: restart },
    el("option", { value: "" }, "Any status"), STATUSES.map((name) => el("option", {}, name)));
  const turn = (by) => () => ((offset += by), refresh());
  const [newer, older] = [button("Newer", turn(-PAGE)), button("Older", turn(PAGE))];
  const list = el("div.card.flush");
  const starter = el("div");
  fill(main, el("h1", {}, "Runs"), starter, el("div.actions", {}, search, status), list, el("div.actions", {}, newer, older));
  api("/agents").then((agents) => agents.length && fill(starter, startForm(agents)), () => {});

  const load = () => {
    const wanted = { q: search.value, limit: PAGE + 1, offset, ...(status.value && { status: status.value }) };
    return api(`/listings?${new URLSearchParams(wanted)}`);
  };
  const refresh = keepShowing(load, (rows) => {
    [newer.hidden, older.hidden] = [offset === 0, rows.length <= PAGE];
    const focused = list.contains(document.activeElement) && document.activeElement.href;
    fill(list, rows.length ? table(["Run", "Status", "Agent", "Prompt", "Started", "Duration", "Cost"], rows.slice(0, PAGE).map(runRow)) : empty("No runs here."));
    [...list.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
  });
}

const runRow = ({ result, agent, prompt, started_at, updated_at }) => [
  runLink(result.run_id),
  badge(result.status),
  agent,
  el("span.clip", {}, prompt),
  when(started_at),
  duration(between(started_at, updated_at)),
  money(result.usage.cost_usd),
];

function startForm(agents) {
  const agent = el("select", { "aria-label": "Agent" }, agents.map(({ name }) => el("option", { value: name }, name)));
  const prompt = el("input", { required: true, placeholder: "Ask an agent", "aria-label": "Prompt" });
  const problem = el("p.problem", { role: "alert" });
  const onsubmit = guarded(problem, async () => {
    const { run_id } = await api("/runs", { agent: agent.value, prompt: prompt.value, stream: true });
    location.assign(inTenant(runPath(run_id)));
  });
  return el("form.card", { onsubmit }, el("div.actions", {}, agent, prompt, el("button.primary", {}, "Start a run")), problem);
}

// A child's calls are also its root's, and are shown once, there.
function inboxPage(main) {
  let pages = 1;
  const list = new PendingList(() => refresh());
  const [count, more] = [el("p.muted", { role: "status" }), button("Show more", () => (pages++, refresh()))];
  more.hidden = true;
  fill(main, el("h1", {}, "Inbox"), count, list.node, more);
  const load = () => Promise.all(Array.from({ length: pages }, (_, page) => api(`/inbox?limit=${INBOX_PAGE}&offset=${page * INBOX_PAGE}`)));
  const refresh = keepShowing(load, (answers) => {
    const calls = answers.flatMap(({ runs }) => runs).flatMap(({ result, agent, prompt, updated_at }) =>
      result.pending.filter((item) => ["approval", "in_doubt", "question"].includes(item.kind)).map((item) => ({
        runId: result.run_id,
        item,
        heading: el("p.muted", {}, `${agent} · `, runLink(result.run_id), ` · ${when(updated_at)}`, el("br"), prompt),
      })));
    const total = answers[0].calls;
    count.textContent = total ? `${number(total)} waiting, oldest first.` : "Nothing is waiting for you.";
    more.hidden = calls.length >= total;
    list.show(calls);
  });
}
