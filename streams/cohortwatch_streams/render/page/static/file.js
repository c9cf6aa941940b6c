// Moves between the views of an evidence file. Each is packed under its address, which follows "#?".
(() => {
  const view = () => document.getElementById("view");
  const overview = view();

  // A search and an order are applied to a view, and are no part of its name.
  function nameOf(address) {
    const query = new URLSearchParams(address.match(/^#\?([^#]*)/)?.[1]);
    query.delete("q");
    query.delete("sort");
    query.sort();
    return String(query);
  }

  const packed = new Map(Object.entries(JSON.parse(document.getElementById("packed").textContent)).map(
    ([address, bytes]) => [nameOf(address), bytes]));
  let current = "";

  async function unpacked(name) {
    const bytes = Uint8Array.from(atob(packed.get(name)), letter => letter.charCodeAt(0));
    const html = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
    return new DOMParser().parseFromString(html, "text/html").getElementById("view");
  }

  function searchAndSort(query) {
    const form = document.getElementById("choices"), body = document.querySelector("#listing tbody");
    if (!form || !body) return;
    const words = (query.get("q") ?? "").toLowerCase().split(/\s+/), sort = query.get("sort"), rows = [...body.rows];
    if (form.q.value !== (query.get("q") ?? "")) form.q.value = query.get("q") ?? "";
    for (const row of rows) row.hidden = !words.every(word => row.dataset.search.includes(word));
    if (sort && form.sort && sort !== (body.dataset.sort ?? "concern")) {
      form.sort.value = body.dataset.sort = sort;
      body.append(...rows.sort((a, b) => a.dataset[sort] - b.dataset[sort]));
    }
    const matches = document.getElementById("matches"), count = rows.filter(row => !row.hidden).length;
    matches.textContent = `${count.toLocaleString("en")} ${matches.dataset.noun}${count === 1 ? "" : "s"}`;
  }

  async function show(address, { choosing = false } = {}) {
    const name = nameOf(address), [, query = "", anchor] = address.match(/^(?:#\?([^#]*))?(?:#(.*))?$/);
    const warning = document.getElementById("warning");
    warning.hidden = !name || packed.has(name);
    warning.textContent = warning.hidden ? "" : "This file had no room for that view. Its figures are in the report's JSON.";
    if (!warning.hidden) return;
    if (name !== current) {
      current = name;
      const fresh = name ? await unpacked(name) : overview, focused = document.activeElement.id;
      if (name !== current) return;
      view().replaceWith(fresh);
      document.title = fresh.dataset.title;
      dispatchEvent(new Event("updated"));
      if (choosing) document.getElementById(focused)?.focus();
      else scrollTo(0, 0);
    }
    searchAndSort(new URLSearchParams(query));
    if (anchor) document.getElementById(decodeURIComponent(anchor))?.scrollIntoView();
  }

  // In a notebook's frame, a link to "#…" would load the notebook's own address.
  addEventListener("click", event => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (address.startsWith("#?")) location.hash = address;
    else document.getElementById(address.slice(1))?.scrollIntoView();
  });
  const addressOf = form => `#?${new URLSearchParams(new FormData(form))}`;
  addEventListener("input", event => {
    const form = event.target.closest("#choices");
    if (!form) return;
    show(addressOf(form), { choosing: true });
    if (location.protocol !== "about:") history.replaceState(null, "", addressOf(form));
  });
  addEventListener("submit", event => {
    event.preventDefault();
    location.hash = addressOf(event.target);
  });
  addEventListener("hashchange", () => show(location.hash));
  show(location.hash);
})();
