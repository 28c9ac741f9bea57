// Move to any event, see the run as it stood, and fork from there.
class Travel {
  constructor(runId) {
    this.runId = runId;
    this.slider = el("input", { type: "range", min: 1, "aria-label": "Event", oninput: () => this.show(+this.slider.value) });
    [this.title, this.body, this.fork] = [el("h2"), el("div.stack"), el("div")];
    const close = button("Close", () => (this.node.hidden = true));
    this.node = el("section.card.travel", { hidden: true, "aria-label": "Time travel" },
      el("div.actions", {}, this.title, close), this.slider, this.body, this.fork);
  }

  follow(view) {
    [this.view, this.slider.max] = [view, view.seq];
  }

  open(seq) {
    [this.node.hidden, this.slider.value] = [false, seq];
    this.slider.focus();
    this.node.scrollIntoView({ block: "nearest" });
    return this.show(seq);
  }

  async show(seq) {
    const moment = await api(`${runPath(this.runId)}/at/${seq}`).catch((error) => notice(error.message));
    if (!moment || seq !== +this.slider.value) return;
    const opened = [...this.body.querySelectorAll("details")].map((section) => section.open);
    const section = (title, body, index) => el("details", { open: opened[index] ?? index === 1 }, el("summary", {}, title), body);
    const memory = [moment.recalled, ...moment.working_memory].filter(Boolean).join("\n");
    fill(this.title, `Event ${seq} of ${this.view.seq}: `, el("code", {}, moment.event.kind));
    fill(this.body,
      facts({
        State: `${moment.rounds} rounds, ${number(tokens(moment.usage))} tokens spent, about ${number(moment.context_tokens)} in context`,
        "Open calls": moment.calls.map((call) => `${call.id} ${call.tool} (${call.phase.replace("_", " ")})`).join(", ") || "None",
      }),
      [
        ["The event", code(moment.event.data)],
        [moment.request ? `The request at event ${moment.request_seq}` : "The request", moment.request ? requestNode(moment.request) : empty("No model had been asked yet.")],
        ["Memory", memory ? code(memory) : empty("Nothing was in memory.")],
      ].map(([title, body], index) => section(title, body, index)));
    fill(this.fork, this.view.parent ? el("p.muted", {}, "To fork a child, fork its root.") : this.forkForm(moment.event));
  }

  forkForm(event) {
    const { view } = this;
    const given = { model: view.model, instructions: view.instructions, tool_result: event.data.output };
    const inputs = {
      model: el("input", { value: given.model }),
      instructions: el("textarea", { value: given.instructions, rows: 2 }),
      ...(event.kind === "tool_returned" && { tool_result: el("textarea.mono", { value: given.tool_result, rows: 2 }) }),
    };
    const untouched = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
    const [writes, problem] = [el("input", { type: "checkbox" }), el("p.problem", { role: "alert" })];
    const onsubmit = guarded(problem, async () => {
      const changes = Object.entries(inputs).filter(([name, input]) => input.value !== untouched[name]);
      const body = { at: event.seq, allow_writes: writes.checked, stream: true };
      const fork = await api(`${runPath(this.runId)}/fork`, { ...body, ...Object.fromEntries(changes.map(([name, input]) => [name, input.value])) });
      location.assign(inTenant(runPath(fork.run_id)));
    });
    return el("form.stack", { onsubmit },
      field("Model", inputs.model),
      field("Instructions", inputs.instructions),
      inputs.tool_result && field("Tool result", inputs.tool_result),
      el("div.actions", {}, el("button.primary", {}, "Fork from here"), el("label.inline", {}, writes, "Let it write without asking")),
      problem);
  }
}

function requestNode({ instructions, tools, messages, model, sampling, output_schema }) {
  const said = ({ role, text, call_id, tool, is_error, tool_calls = [], attachments = [], native }) => [
    `[${[role, tool, call_id, is_error && "error"].filter(Boolean).join(" ")}] ${text}`,
    ...tool_calls.map((call) => `  ${call.id}: ${call.name}(${call.arguments})`),
    ...attachments.map((file) => `  attached: ${file.name} (${file.media_type}, ${number(atob(file.data).length)} bytes)`),
    ...(native ? [`  for ${native.vendor} alone: ${stringify(native.data)}`] : []),
  ].join("\n");
  const set = Object.entries(sampling).filter(([, value]) => value !== null);
  const parts = [
    `[model] ${model}`,
    set.length && `[sampling] ${stringify(Object.fromEntries(set))}`,
    instructions && `[system] ${instructions}`,
    ...messages.map(said),
    tools.length && `[tools] ${stringify(tools)}`,
    output_schema && `[output schema] ${stringify(output_schema)}`,
  ];
  const pictures = messages.flatMap((message) => message.attachments ?? []).filter((file) => file.media_type.startsWith("image/"));
  return [code(parts.filter(Boolean).join("\n\n")), pictures.map((file) => el("img", { alt: file.name, src: `data:${file.media_type};base64,${file.data}` }))];
}
