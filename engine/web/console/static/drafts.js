// Keep what was typed into a form through a reload, Back, a change of language and a new login.
// The service draws the form again from it, so the page never holds text that it does not show.

const KEY = `headrace form at ${location.pathname}${location.search}`;
const { user } = document.body.dataset;
const UNTYPED = ["csrf", "once"];

/** Have the service send a form back with these fields, saving nothing. */
function redraw(action, fields, reason, isDialog) {
  const values = { redraw: reason };
  for (const [name, value] of fields) (values[name] ??= []).push(value);
  const place = isDialog ? { swap: "none" } : { target: "#main", select: "#main", swap: "outerHTML" };
  return htmx.ajax("POST", action, { values, ...place });
}

function typedInto(form) {
  const secret = [...form.querySelectorAll("input[type=password]")].map(({ name }) => name);
  return [...new FormData(form)].filter(([name]) => !secret.includes(name) && !UNTYPED.includes(name));
}

let touched = false;

document.addEventListener("input", ({ target }) => (touched ||= Boolean(target.closest("[data-draft]"))));
document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
  if (xhr.getResponseHeader("HX-Redirect")) touched = false;
});

addEventListener("pagehide", () => {
  const form = document.querySelector("dialog[open] [data-draft]") ?? document.querySelector("main [data-draft]");
  if (!form || !touched) return;
  const draft = { user, action: form.getAttribute("action"), fields: typedInto(form), isDialog: Boolean(form.closest("dialog")) };
  sessionStorage.setItem(KEY, JSON.stringify(draft));
});

// Coming by a link starts afresh, unless it is the way back from the login page.
async function restore() {
  const draft = JSON.parse(sessionStorage.getItem(KEY));
  sessionStorage.removeItem(KEY);
  const returns = performance.getEntriesByType("navigation")[0].type !== "navigate" || new URL(document.referrer || location).pathname === "/login";
  if (draft?.user !== user || !returns) return;
  touched = true;
  const blank = document.querySelector("main [data-draft]");
  blank?.toggleAttribute("hidden", true);
  await redraw(draft.action, draft.fields, "draft", draft.isDialog).finally(() => blank?.toggleAttribute("hidden", false));
}
if (user) restore();
addEventListener("pageshow", ({ persisted }) => persisted && sessionStorage.removeItem(KEY));

// What the rest of the form shows depends on these fields.
document.addEventListener("input", async ({ target }) => {
  const form = target.closest("[data-redraws]")?.closest("form");
  if (!form || "narrow" in target.dataset) return;
  form.inert = true;
  await redraw(form.getAttribute("action"), typedInto(form), "tick").finally(() => (form.inert = false));
  document.querySelector(`[data-redraws] [value="${CSS.escape(target.value)}"]`)?.focus();
});
