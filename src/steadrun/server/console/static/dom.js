// Elements are built from nodes and text alone, so nothing in a run is ever read as markup.
function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") node.setAttribute(key, value);
    else node[key] = key === "href" ? inTenant(value) : value;
  }
  if (name === "form" && !properties.onsubmit && query.has("tenant")) children.push(el("input", { type: "hidden", name: "tenant", value: query.get("tenant") }));
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(9).filter((child) => child || child === 0));
  return node;
}

// JavaScript would round a long integer, such as an id. Those are kept as their digits.
class Digits {
  static MARK = `digits-${crypto.getRandomValues(new Uint32Array(2)).join("")}:`;
  constructor(text) { this.text = text; }
  toJSON() { return Digits.MARK + this.text; }
  toString() { return this.text; }
}
const parse = (json) => JSON.parse(
  json.replace(/"(?:[^"\\]+|\\.)*"|-?\d[\d.eE+-]*/g, (token) => (/^-?\d{16,}$/.test(token) ? `"${Digits.MARK}${token}"` : token)),
  (_, value) => (typeof value === "string" && value.startsWith(Digits.MARK) ? new Digits(value.slice(Digits.MARK.length)) : value));
const stringify = (value, indent) => JSON.stringify(value, null, indent).replace(new RegExp(`"${Digits.MARK}(-?\\d+)"`, "g"), "$1");

const shared = parse(document.getElementById("shared")?.textContent ?? "null");
const query = new URLSearchParams(location.search);
// The administrator's address names the tenant, and so does every address that it leads to.
const inTenant = (path) => (query.has("tenant") && path.startsWith("/") ? `${path}${path.includes("?") ? "&" : "?"}tenant=${encodeURIComponent(query.get("tenant"))}` : path);
const runPath = (id) => `/runs/${encodeURIComponent(id)}`;
const runLink = (id, text = id, at) =>
  shared ? el("span", {}, text) : el("a", { href: runPath(id) + (at ? `?at=${at}` : "") }, text);
const badge = (status) => el(`span.badge.${status}`, {}, status);
const card = (title, ...body) => el("section.card", {}, el("h2", {}, title), body);
const empty = (text) => el("p.empty", {}, text);
const button = (text, onclick, kind = "") => el(`button${kind}`, { type: "button", onclick }, text);
const field = (text, control) => el("label", {}, el("span", {}, text), control);
const code = (value) =>
  el("pre", { tabIndex: 0 }, typeof value === "string" ? value : stringify(value, 2));
const facts = (pairs) =>
  el("dl", {}, Object.entries(pairs).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

const number = (value) => value.toLocaleString("en");
const money = (usd) => (usd === null ? "–" : `$${usd.toFixed(usd < 1 ? 4 : 2)}`);
const tokens = (usage) => usage.input_tokens + usage.output_tokens;
const between = (start, end) => (new Date(end) - new Date(start)) / 1000;
const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

function table(columns, rows) {
  const cells = (row) => row.map((cell, index) => el("td", { "data-name": columns[index] }, cell));
  return el("table", {},
    el("thead", {}, el("tr", {}, columns.map((name) => el("th", { scope: "col" }, name)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, cells(row)))));
}

function notice(text) {
  Object.assign(document.getElementById("notice"), { textContent: text ?? "", hidden: !text });
}

class Unreachable extends Error {}

async function api(path, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: stringify(body) };
  let response, answer;
  try {
    response = await fetch(inTenant(`/v1${path}`), post ?? {});
    answer = parse(await response.text());
  } catch {
    throw new Unreachable("No answer came from the server, so this was not sent, or not confirmed. Try again.");
  }
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
  return answer;
}

// Draws only what has changed, so that focus and half-typed text survive. Returns a way to ask now.
function keepShowing(load, draw, seconds = 2) {
  let shown, timer, turn = 0;
  async function refresh() {
    const mine = ++turn;
    clearTimeout(timer);
    try {
      const data = await load();
      if (mine !== turn) return;
      notice(null);
      if (shown !== (shown = JSON.stringify(data))) draw(data);
    } catch (error) {
      notice(error instanceof Unreachable ? "The server cannot be reached. This page may be out of date." : error.message);
    }
    if (mine === turn) timer = setTimeout(refresh, seconds * 1000);
  }
  refresh();
  return refresh;
}

// Runs an action from a button, and shows a refusal beside it.
function guarded(problem, action) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.target;
    control.disabled = true;
    problem.textContent = "";
    try {
      await action();
    } catch (error) {
      problem.textContent = error.message;
    }
    control.disabled = false;
  };
}
