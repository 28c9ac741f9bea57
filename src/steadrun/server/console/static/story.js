// One thing that was said or done. `travel` opens its moment.
function entryNode(entry, travel) {
  const isData = ["call", "result"].includes(entry.voice);
  const place = `#${entry.seq}`;
  return el(`article.entry.${entry.voice}`, {},
    el("header", {},
      el(entry.voice === "call" ? "code" : "strong", {}, entry.title),
      entry.run_id && runLink(entry.run_id),
      travel
        ? el("button.seq", { type: "button", "aria-label": `Travel to event ${entry.seq}`, onclick: () => travel(entry.seq) }, place)
        : el("span.seq", {}, place)),
    entry.text && (isData ? code(entry.text) : el("p", {}, entry.text)));
}

// Entries are only ever added, at either end, so the reader keeps their place.
class Story {
  constructor(runId, travel) {
    this.travel = travel;
    [this.first, this.last] = [Infinity, 0];
    this.list = el("div.story");
    this.draft = el("p");
    this.writing = el("article.entry.model.writing", { hidden: true }, el("header", {}, el("strong", {}, "Model")), this.draft);
    this.more = button("Show earlier", async () => this.add((await api(`${runPath(runId)}/view?before=${this.first}`)).entries));
    this.node = el("div.stack", {}, this.more, this.list, this.writing);
  }

  add(entries) {
    const nodes = (chosen) => chosen.map((entry) => entryNode(entry, this.travel));
    const newer = entries.filter((entry) => entry.seq > this.last);
    if (this.last) this.list.prepend(...nodes(entries.filter((entry) => entry.seq < this.first)));
    this.list.append(...nodes(newer));
    this.first = Math.min(this.first, entries[0]?.seq ?? Infinity);
    this.last = newer.at(-1)?.seq ?? this.last;
    this.more.hidden = this.first <= 1 || Boolean(shared);
    if (this.last > this.writingFor) this.writing.hidden = true;
  }

  write({ seq, offset, text }) {
    if (seq < this.last) return;
    // Offsets count code points, as Python does.
    this.draft.textContent = [...this.draft.textContent].slice(0, offset).join("") + text;
    [this.writingFor, this.writing.hidden] = [seq, false];
  }
}
