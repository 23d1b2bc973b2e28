// What every page has: preferences, the dialog, menus and messages.

const dialog = document.getElementById("dialog");
const menu = document.getElementById("menu");
const toasts = document.getElementById("toasts");
const TOAST_MILLISECONDS = 7000;
const DOUBLE_PRESS_MILLISECONDS = 600;

function remember(name, value) {
  document.cookie = `headrace_${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

// The service writes the times, so it has to be told the viewer's zone.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const told = () => document.cookie.split("; ").includes(`headrace_zone=${encodeURIComponent(zone)}`);
if (!told()) {
  remember("zone", zone);
  if (told() && zone !== document.body.dataset.zone && document.querySelector(".side")) location.reload();
}

document.addEventListener("change", ({ target }) => {
  const name = target.dataset.preference;
  if (!name) return;
  remember(name, target.value);
  if (name === "theme") document.documentElement.dataset.theme = target.value;
  else location.reload();
});

// A draft may hold a password. Forms store theirs as the page is left, so this comes after that.
document.querySelector("form[action='/logout']")?.addEventListener("submit", () => {
  addEventListener("pagehide", () => sessionStorage.clear());
});

// A button keeps its key until the service has answered, so trying again after a lost answer is safe.
const keys = new Map();
document.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRF-Token"] = document.querySelector("meta[name=csrf-token]").content;
  if (!detail.path.startsWith("/actions/") || detail.formData.has("once")) return;
  const asked = `${detail.path}?${new URLSearchParams(detail.formData)}`;
  if (!keys.has(asked)) keys.set(asked, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  detail.formData.set("once", keys.get(asked));
});
document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr, requestConfig } }) => {
  if (xhr.status >= 500 || xhr.getResponseHeader("HX-Redirect")) return;
  for (const [asked, key] of keys) if (key === requestConfig.formData.get("once")) keys.delete(asked);
});
addEventListener("pagehide", () => keys.clear());

// By the second of two quick presses, the button may be another, or do something else.
const ACTS = "[hx-post], [data-add-row], [data-remove-row], form button:not([type=button])";
let pressed = {};
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button?.matches(ACTS)) return;
  // A key press has no count of clicks.
  const isSecond = event.detail ? event.detail > 1 : button === pressed.button && performance.now() - pressed.at < DOUBLE_PRESS_MILLISECONDS;
  pressed = { button, at: performance.now() };
  if (!isSecond) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);

function fade(toast) {
  if (!toast.matches(".bad")) setTimeout(() => toast.remove(), TOAST_MILLISECONDS);
}
toasts.querySelectorAll(".toast").forEach(fade);

function complain(text) {
  const toast = Object.assign(document.createElement("div"), { className: "toast bad", role: "alert" });
  toast.append(Object.assign(document.createElement("p"), { textContent: text }));
  toasts.append(toast);
  setTimeout(() => toast.remove(), TOAST_MILLISECONDS);
}
document.addEventListener("htmx:sendError", () => complain(document.body.dataset.offline));
document.addEventListener("htmx:responseError", () => complain(document.body.dataset.trouble));

// The fields of a dialog would share their ids with those of the page beneath it.
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  const waiting = dialog.querySelector("form.htmx-request");
  dialog.replaceChildren();
  if (!waiting) return;
  // htmx can show a reply only while the form that asked for it is in the document.
  waiting.replaceChildren();
  waiting.addEventListener("htmx:afterRequest", () => waiting.remove());
  document.body.append(waiting);
});
document.addEventListener("changed", () => {
  dialog.close();
  toasts.replaceChildren();
});
document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target === toasts) toasts.querySelectorAll(".toast").forEach(fade);
  if (target !== dialog) return;
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("[data-select]")?.select();
});

let opener = null;

function showMenu(from, x, y) {
  opener = from;
  htmx.process(menu);
  menu.hidden = false;
  menu.style.left = `${Math.max(8, Math.min(x, innerWidth - menu.offsetWidth - 8))}px`;
  menu.style.top = `${Math.max(8, Math.min(y, innerHeight - menu.offsetHeight - 8))}px`;
  for (const item of menu.querySelectorAll("a, button")) item.setAttribute("role", "menuitem");
  menu.querySelector("a, button")?.focus({ preventScroll: true });
}

function hideMenu() {
  if (menu.hidden) return;
  if (menu.contains(document.activeElement)) opener.focus({ preventScroll: true });
  menu.hidden = true;
}

document.addEventListener("contextmenu", async (event) => {
  const node = event.target.closest("[data-menu]");
  if (!node) return;
  event.preventDefault();
  const box = node.getBoundingClientRect();
  menu.replaceChildren();
  await htmx.ajax("GET", node.dataset.menu, { target: menu });
  if (menu.children.length) showMenu(node, box.left + 24, box.bottom - 6);
});

document.addEventListener("click", ({ target }) => {
  hideMenu();
  const button = target.closest("button");
  if (!button) return;
  if (button.dataset.opens) {
    const box = button.getBoundingClientRect();
    menu.replaceChildren(...document.querySelector(button.dataset.opens).cloneNode(true).children);
    showMenu(button, box.left, box.bottom + 4);
  }
  if ("close" in button.dataset) dialog.close();
  if ("dismiss" in button.dataset) button.parentElement.remove();
  if ("burger" in button.dataset) button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
});
addEventListener("wheel", hideMenu, { passive: true });

document.addEventListener("keydown", (event) => {
  if (!menu.hidden) {
    const items = [...menu.querySelectorAll("a, button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape" || event.key === "Tab") hideMenu();
    if (!step) return;
    event.preventDefault();
    items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
  } else if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector("main input[type=search]")?.focus();
  }
});
