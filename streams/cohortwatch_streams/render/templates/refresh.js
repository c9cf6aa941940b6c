// Keeps a live page current, and says so when it cannot.

const REFRESH_MS = 5000;
const SELECTION_GRACE_MS = 30000;
let replaced = Date.now();
let answered = new Date();

function replaceMain(fresh) {
  for (const details of document.querySelectorAll("details[id]")) {
    fresh.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  replaced = Date.now();
  const position = scrollY;
  charts().forEach(chart => Plotly.purge(chart));
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  scrollTo(scrollX, position);
  // Those in view are drawn before the next paint, or they would blink.
  for (const chart of charts()) {
    const { top, bottom } = chart.getBoundingClientRect();
    if (bottom > 0 && top < innerHeight && chart.checkVisibility()) draw(chart);
  }
  watchCharts();
}

async function refresh() {
  if (document.hidden) return;
  const warning = document.getElementById("unreachable");
  try {
    // Not location.href: fetch refuses an address that holds a password.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(2 * REFRESH_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.getElementById("unreachable")) throw new Error("the answer is not a status page");
    // Replacing the page would drop the selection of someone who is copying figures.
    if (getSelection().isCollapsed || Date.now() - replaced > SELECTION_GRACE_MS) replaceMain(fresh);
    answered = new Date();
    warning.hidden = true;
  } catch {
    warning.querySelector("time").textContent = answered.toUTCString();
    warning.hidden = false;
  }
}

setInterval(refresh, REFRESH_MS);
document.addEventListener("visibilitychange", refresh);
