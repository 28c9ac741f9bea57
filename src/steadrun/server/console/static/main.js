const PAGES = {
  "/": ["Runs", runsPage],
  "/inbox": ["Inbox", inboxPage],
  "/compare": ["Compare", comparePage],
  "/providers": ["Providers", providersPage],
  "/memory": ["Memory", memoryPage],
  "/tools": ["Tools", toolsPage],
};

function start() {
  const main = document.getElementById("main");
  if (shared) return runPage(main, shared.result.run_id);
  const here = location.pathname;
  const links = Object.entries(PAGES).map(([href, [name]]) => el("a", { href, ...(href === here && { "aria-current": "page" }) }, name));
  const waiting = links[1].appendChild(el("span.count", { hidden: true }));
  fill(document.querySelector("nav"), links);
  const count = () => api("/inbox?limit=1").then(({ calls }) => Object.assign(waiting, { textContent: calls, hidden: !calls }), () => {});
  count();
  setInterval(count, 3000);
  if (!(here in PAGES)) return runPage(main, decodeURIComponent(here.slice("/runs/".length)));
  document.title = `${PAGES[here][0]} · steadrun`;
  return PAGES[here][1](main);
}

start();
