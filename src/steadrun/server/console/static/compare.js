async function comparePage(main) {
  const input = (name) => el("input", { name, required: true, value: query.get(name) ?? "" });
  const body = el("div.stack");
  fill(main, el("h1", {}, "Compare"),
    el("form.actions", {}, field("First run", input("a")), field("Second run", input("b")), el("button.primary", {}, "Compare")), body);
  if (!query.get("a") || !query.get("b")) return;
  keepShowing(() => api(`/diff?${query}`), ({ shared: common, setup, a, b }) => {
    const same = a.parts_at === null && b.parts_at === null;
    fill(body,
      el("p", {},
        same ? (setup.length ? "Their steps agree." : "They said and did the same.") : `They share ${common} steps, and then part.`,
        setup.length > 0 && ` They differ in: ${setup.join(", ")}.`),
      el("div.halves", {}, [a, b].map((side) => compareSide(side, a.instructions !== b.instructions))));
  }, 4);
}

function compareSide({ result, model, instructions, seconds, entries, more }, showInstructions) {
  return el("div.stack", {},
    card([runLink(result.run_id), " ", badge(result.status)],
      facts({
        Model: model,
        "Working time": duration(seconds),
        Tokens: number(tokens(result.usage)),
        Cost: money(result.usage.cost_usd),
        Calls: `${result.usage.model_calls} of the model, ${result.usage.tool_calls} of tools`,
        ...(showInstructions && { Instructions: instructions || "None" }),
      })),
    el("div.story", {}, entries.map((entry) => entryNode(entry))),
    more > 0 && el("p.muted", {}, `And ${number(more)} more.`));
}
