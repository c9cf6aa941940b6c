// Keeps a worker's page current, in place, and says why when it cannot.
(() => {
  const REFRESH_MS = 5000, PATIENCE_MS = 10000, SELECTION_GRACE_MS = 30000, TYPING_MS = 200;
  const REFUSALS = {
    401: "The worker refused the token (401). Reload the page to sign in again.",
    403: "The worker refuses this address (403).",
    404: "The worker does not have this page (404).",
  };
  const view = () => document.getElementById("view");
  let updated = new Date(), pointed, typing;
  let asked = 0, shown = 0; // answers can overtake each other, and an older one is dropped

  // What the reader has opened, typed or zoomed is theirs, and no update undoes it.
  const callbacks = {
    beforeAttributeUpdated: name => name !== "open",
    beforeNodeMorphed(old, fresh) {
      if (old.id !== fresh.id) return true;
      if (old.dataset?.chart) old.dataset.chart = fresh.dataset.chart;
      return !old.dataset?.chart && old.id !== "search";
    },
  };

  // What they look at stays where it is, however much grows above it.
  function update(fresh) {
    const onScreen = node => node.getBoundingClientRect().bottom > 0 && node.getBoundingClientRect().top < innerHeight;
    const middle = scrollY > 0 && document.elementFromPoint(innerWidth / 2, innerHeight / 2);
    const watched = [document.activeElement, pointed, middle].find(node => node && node.closest("main *") && onScreen(node));
    const places = [];
    for (let node = watched; node; node = node.parentElement) places.push([node, node.getBoundingClientRect().top]);
    Idiomorph.morph(view(), fresh, { callbacks });
    document.title = view().dataset.title;
    dispatchEvent(new Event("updated"));
    const [kept, top] = places.find(([node]) => node.isConnected) ?? [];
    if (kept && scrollY > 0) scrollBy(0, kept.getBoundingClientRect().top - top);
  }

  function warn(cause) {
    const warning = document.getElementById("warning");
    const since = updated.toISOString().slice(0, 19).replace("T", " ");
    const text = cause ? `${cause} This page is from ${since} UTC: do not act on its verdicts.` : "";
    if (warning.textContent !== text) warning.textContent = text;
    warning.hidden = !cause;
    document.body.classList.toggle("outdated", Boolean(cause));
  }

  async function refresh() {
    if (document.hidden) return;
    const turn = ++asked;
    let response, text;
    try {
      // Not location.href: fetch refuses an address that holds a password.
      const address = location.origin + location.pathname + location.search;
      response = await fetch(address, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(PATIENCE_MS) });
      text = await response.text();
    } catch (error) {
      return warn(error.name === "TimeoutError" ? "The worker takes too long to answer." : "The worker cannot be reached.");
    }
    if (turn < shown) return;
    shown = turn;
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("view");
    if (!fresh) return warn(REFUSALS[response.status] ?? `The answer (${response.status}) is not a status page.`);
    // A worker that restarts has no report for a while. The reader keeps the last one, and their place in it.
    if (fresh.dataset.notice && !view().dataset.notice) return warn(`The worker says: ${fresh.dataset.notice}`);
    warn(null);
    if (!getSelection().isCollapsed && document.activeElement.id !== "search" && new Date() - updated < SELECTION_GRACE_MS) return;
    updated = new Date();
    update(fresh);
    if (!window.uPlot) loadCharts();
  }

  function loadCharts() {
    const failed = document.getElementById("charts.js");
    failed.replaceWith(Object.assign(document.createElement("script"), { id: failed.id, src: failed.src }));
  }

  function choose(event) {
    const form = event.target.closest("#choices");
    if (!form) return;
    event.preventDefault();
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
    shown = ++asked;
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_MS);
  }

  addEventListener("input", choose);
  addEventListener("submit", choose);
  addEventListener("pointerover", event => { pointed = event.target; });
  document.addEventListener("visibilitychange", refresh);
  setInterval(refresh, REFRESH_MS);
})();
