// A call that waits for a person, with all that they can do about it.
function pendingCard(runId, item, done, heading) {
  const problem = el("p.problem", { role: "alert" });
  const act = (action, body) =>
    guarded(problem, async () => {
      await api(`${runPath(runId)}/${action}`, { call: item.id, stream: true, ...body() });
      done();
    });
  const [title, form] = {
    approval: ["needs approval", approvalForm],
    in_doubt: ["is in doubt", doubtForm],
    question: ["asks", questionForm],
  }[item.kind];
  return el("section.card.pending", { "aria-label": `${item.tool} ${title}` },
    heading,
    el("h2", {},
      item.kind === "question" ? "The agent has a question" : [el("code", {}, item.tool), ` ${title}`],
      item.id.includes(".") && [", in ", runLink([runId, ...item.id.split(".").slice(0, -1)].join("~"))]),
    item.reason && el("p", {}, item.reason),
    shared ? code(item.arguments) : form(item, act),
    problem);
}

function approvalForm(item, act) {
  const written = JSON.stringify(item.arguments, null, 2);
  const shown = code(written);
  const editor = el("textarea.mono", { value: written, rows: 6, hidden: true, "aria-label": "Arguments, as JSON" });
  const reason = el("input", { placeholder: "Reason, if you reject", "aria-label": "Reason, if you reject" });
  const edit = button("Edit", () => {
    [shown.hidden, editor.hidden, edit.hidden] = [true, false, true];
    editor.focus();
  });
  const edited = () => (editor.value === written ? {} : { arguments: JSON.parse(editor.value) });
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
      "Not known": "Whether it took effect. It may have finished just before its process died, or after its timeout. Look in the system that it acts on.",
    }),
    el("div.actions", {},
      result,
      button("It took effect", act("resolve", () => ({ result: result.value || "done" })), ".primary"),
      button("It did not: run it again", act("resolve", () => ({ retry: true }))),
      button("Mark as failed", act("resolve", () => ({ fail: true })), ".danger")),
  ];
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
