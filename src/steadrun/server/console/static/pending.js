const STEADY_MILLISECONDS = 600;

// Cards of calls that wait. A decision must hit only what its maker saw. So no card ever leaves
// by itself, and one that has just come or moved takes no click.
class PendingList {
  constructor(changed) {
    [this.changed, this.cards, this.node] = [changed, new Map(), el("div.stack")];
  }

  // Each call is { runId, item, heading }.
  show(calls) {
    const wanted = new Map(calls.map((call) => [stringify([call.runId, call.item.id, call.item.kind, call.item.arguments]), call]));
    for (const [key, card] of this.cards) if (!wanted.has(key)) card.close("No longer waiting: it was decided elsewhere, or its run has stopped.");
    const isFirst = !this.shown;
    for (const [key, call] of wanted) {
      if (!this.cards.has(key)) this.node.append(this.cards.set(key, new PendingCard(call, this, isFirst)).get(key).node);
    }
    this.shown = true;
  }
}

// A call that waits for a person, with all that they can do about it.
class PendingCard {
  constructor({ runId, item, heading }, list, steady) {
    Object.assign(this, { runId, item, list });
    const [title, form] = {
      approval: ["needs approval", approvalForm],
      in_doubt: ["is in doubt", doubtForm],
      question: ["asks", questionForm],
      outage: ["is down", () => null],
      timer: ["waits for its time", () => null],
      signal: ["is awaited, as a signal", signalForm],
    }[item.kind];
    this.problem = el("p.problem", { role: "alert" });
    this.node = el("section.card.pending", { "aria-label": `${item.tool} ${title}` },
      heading,
      el("h2", {},
        item.kind === "question" ? "The agent has a question" : [el("code", {}, item.tool), ` ${title}`],
        item.id.includes(".") && [", in ", runLink([runId, ...item.id.split(".").slice(0, -1)].join("~"))]),
      item.reason && el("p", {}, item.reason),
      item.due_at && el("p.muted", {}, `${{ outage: "The next try is", timer: "Goes on" }[item.kind] ?? "Lapses"} on ${when(item.due_at)}.`),
      shared ? code(item.arguments) : form(item, (action, body) => (event) => this.send(event, action, body)),
      this.problem);
    if (!steady) this.hold();
    // Its place changes when a card above it grows, as for an error or an editor.
    new ResizeObserver(() => this.holdThoseBelow()).observe(this.node);
  }

  holdThoseBelow() {
    const height = this.node.offsetHeight;
    const cards = [...this.list.cards.values()];
    if (this.height && height !== this.height) cards.slice(cards.indexOf(this) + 1).forEach((card) => card.hold());
    this.height = height;
  }

  hold() {
    this.enable(false);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.enable(!this.sending), STEADY_MILLISECONDS);
  }

  enable(yes) {
    for (const control of this.node.querySelectorAll("button")) control.disabled = !yes;
  }

  async send(event, action, body) {
    if (event.detail > 1) return;
    [this.sending, this.problem.textContent] = [true, ""];
    this.enable(false);
    try {
      const decision = this.item.kind === "signal" ? {} : { call: this.item.id, stream: true };
      await api(`${runPath(this.runId)}/${action}`, { ...decision, ...body() });
      this.sending = false;
      this.close({ approve: "You approved this call.", reject: "You rejected this call.", resolve: "You settled this call.", answer: "You answered." }[action] ?? "You sent the signal.");
    } catch (error) {
      const why = error instanceof SyntaxError ? "That is not valid JSON." : error.message;
      this.refusal = error.status === 409 && `Your decision had no effect: ${why}.`;
      [this.sending, this.problem.textContent] = [false, this.refusal || why];
      this.enable(true);
      if (this.gone) this.close(this.gone);
    }
    this.list.changed();
  }

  // It keeps its size, so that nothing slides under the pointer.
  close(words) {
    this.gone = words;
    if (this.closed || this.sending) return;
    this.closed = true;
    this.node.style.minHeight = `${this.node.offsetHeight}px`;
    this.node.className = "card decided";
    this.node.ariaLabel = `${this.item.tool} no longer waits`;
    fill(this.node,
      el("h2", {}, el("code", {}, this.item.tool), " in ", runLink(this.runId)),
      code(this.item.arguments),
      this.refusal ? el("p.problem", { role: "alert" }, this.refusal, " It had been decided elsewhere: open the run to see how.") : el("p", { role: "status" }, words));
  }
}

function approvalForm(item, act) {
  const written = stringify(item.arguments, 2);
  const shown = code(written);
  const editor = el("textarea.mono", { value: written, rows: 6, hidden: true, "aria-label": "Arguments, as JSON" });
  const reason = el("input", { placeholder: "Reason, if you reject", "aria-label": "Reason, if you reject" });
  const edit = button("Edit", () => {
    [shown.hidden, editor.hidden, edit.hidden] = [true, false, true];
    editor.focus();
  });
  const edited = () => (editor.value === written ? {} : { arguments: parse(editor.value) });
  return [shown, editor, el("div.actions", {},
    button("Approve", act("approve", edited), ".primary"),
    edit,
    reason,
    button("Reject", act("reject", () => ({ reason: reason.value || null })), ".danger"))];
}

function doubtForm(item, act) {
  const result = el("input", { placeholder: "What it returned", "aria-label": "What it returned" });
  return [
    code(item.arguments),
    facts({
      Known: "The call started with these arguments. No result was recorded, and it has not been run again.",
      "Not known": "Whether it took effect. It may have finished just before its process died, after its timeout, or with its answer lost. Look in the system that it acts on.",
    }),
    el("div.actions", {},
      result,
      button("It took effect", act("resolve", () => ({ result: result.value || "done" })), ".primary"),
      button("It did not: run it again", act("resolve", () => ({ retry: true }))),
      button("Mark as failed", act("resolve", () => ({ fail: true })), ".danger")),
  ];
}

function signalForm(item, act) {
  const payload = el("input.mono", { placeholder: "Its payload, as JSON", "aria-label": "Its payload, as JSON" });
  const body = () => ({ payload: parse(payload.value.trim() || "null") });
  return el("div.actions", {}, payload, button("Send the signal", act(`signals/${encodeURIComponent(item.tool)}`, body), ".primary"));
}

function questionForm(item, act) {
  const inputs = {};
  const rows = item.arguments.questions.map(({ id, question, options }) => {
    inputs[id] = el("input");
    const choices = (options ?? []).map((option) => button(option, () => (inputs[id].value = option)));
    return [field(question, inputs[id]), el("div.actions", {}, choices)];
  });
  const answers = () => ({ answers: Object.fromEntries(Object.entries(inputs).map(([id, input]) => [id, input.value])) });
  return [rows, el("div.actions", {}, button("Answer", act("answer", answers), ".primary"))];
}
