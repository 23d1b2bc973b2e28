// Keep the page up to date in place, so that focus, scrolling and what is being typed stay put.

const main = () => document.getElementById("main");
const offline = document.getElementById("offline");
const TYPING_MILLISECONDS = 250;

const keep = {
  beforeNodeMorphed: (old, fresh) =>
    !old.isEqualNode(fresh) && !(old.dataset && "keep" in old.dataset && "keep" in fresh.dataset),
  // The viewer opened or zoomed these.
  beforeAttributeUpdated: (name, node) =>
    !(name === "open" || (node.id === "graph-drawing" && (name === "style" || name === "class"))),
};

// The selected text, and where it starts within the nearest element that has an id.
function selected() {
  const selection = getSelection();
  if (selection.isCollapsed || !main().contains(selection.anchorNode)) return null;
  const range = selection.getRangeAt(0), inner = range.commonAncestorContainer;
  const holder = (inner instanceof Element ? inner : inner.parentElement).closest("[id]");
  const before = new Range();
  before.setStart(holder, 0);
  before.setEnd(range.startContainer, range.startOffset);
  return { id: holder.id, start: before.toString().length, text: range.toString() };
}

// An update may move or replace the selection's nodes. Select the same text again, or nothing if it is gone.
function reselect({ id, start, text }) {
  if (selected()?.text === text) return;
  getSelection().removeAllRanges();
  const holder = document.getElementById(id) ?? main(), all = holder.textContent;
  const places = [all.indexOf(text, start), all.lastIndexOf(text, start)].filter((at) => at >= 0);
  const [from] = places.sort((a, b) => Math.abs(a - start) - Math.abs(b - start));
  if (from !== undefined && text) getSelection().setBaseAndExtent(...point(holder, from), ...point(holder, from + text.length));
}

function point(holder, offset) {
  const texts = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
  while (texts.nextNode().length < offset) offset -= texts.currentNode.length;
  return [texts.currentNode, offset];
}

let loading = null;
let rested = 0;

async function load() {
  if (main().querySelector("[data-draft]")) return; // what is typed there would be lost
  loading?.abort();
  const mine = (loading = new AbortController());
  const began = performance.now();
  try {
    const headers = { Accept: "text/html", "X-Refresh": "1" };
    const reply = await fetch(location.href, { headers, signal: mine.signal });
    if (reply.redirected) return location.reload(); // the login has ended
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.getElementById("main");
    offline.hidden = Boolean(fresh) && reply.status < 500;
    if (!offline.hidden) return;
    document.title = page.title;
    const selection = selected();
    Idiomorph.morph(main(), fresh, { callbacks: keep });
    htmx.process(main());
    document.dispatchEvent(new Event("refreshed"));
    if (selection) reselect(selection); // last, since a listener colours the SQL with new nodes
  } catch (error) {
    if (error.name !== "AbortError") offline.hidden = false;
  } finally {
    if (loading === mine) {
      loading = null;
      // A heavy page is drawn less often, which leaves the browser and the service time for the rest.
      rested = performance.now() + 2 * (performance.now() - began);
    }
  }
}

let source = null;
let announced = null;

// A browser has few connections for a site, so a hidden tab gives its own up.
function listen() {
  source?.close();
  source = null;
  if (document.hidden || !main().dataset.stream) return;
  source = new EventSource(main().dataset.stream);
  source.onmessage = ({ data }) => {
    offline.hidden = true;
    announced = data === main().dataset.version ? null : data;
  };
  source.onerror = () => {
    announced = "unknown";
    if (source.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  };
}
listen();
document.addEventListener("visibilitychange", listen);
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", ({ persisted }) => persisted && listen());

let refreshed = performance.now();
document.addEventListener("refreshed", () => (refreshed = performance.now()));

setInterval(() => {
  const now = performance.now();
  const every = Number(main().dataset.every) * 1000;
  const due = announced || (every && now - refreshed >= every);
  if (!due || loading || now < rested || document.hidden) return;
  announced = null;
  refreshed = now;
  load();
}, 100);

document.addEventListener("changed", load);

async function visit(address, method) {
  const before = new URLSearchParams(location.search);
  history[method](null, "", address);
  await load();
  const after = new URLSearchParams(location.search);
  if (after.get("task") !== before.get("task")) document.getElementById("task")?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  else if (after.get("page") !== before.get("page") && !location.pathname.startsWith("/tasks/")) scrollTo(0, 0);
}

let shown = location.search;
document.addEventListener("refreshed", () => (shown = location.search));
addEventListener("popstate", () => location.search === shown || location.reload());

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-refresh]")) return load();
  const link = event.target.closest("a[data-soft]");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"), "pushState");
});

let typing = 0;

function filter(event) {
  const form = event.target.closest("form[data-filter]");
  if (!form || event.isComposing) return;
  if (event.type === "submit") event.preventDefault();
  clearTimeout(typing);
  typing = setTimeout(() => {
    const address = new URL(location.href);
    address.searchParams.delete("page");
    for (const [name, value] of new FormData(form)) {
      if (value) address.searchParams.set(name, value);
      else address.searchParams.delete(name);
    }
    visit(address, "replaceState");
  }, event.target.matches("input") ? TYPING_MILLISECONDS : 0);
}
for (const type of ["input", "compositionend", "submit"]) document.addEventListener(type, filter);
