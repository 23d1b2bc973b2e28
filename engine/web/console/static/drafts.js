// Keep what was typed into a form through a reload, Back, a change of language and a new login.
// The service draws the form again from it, so the page never holds text that it does not show.

const KEY = `headrace form at ${location.pathname}${location.search}`;
const { user } = document.body.dataset;

/** Have the service send a form back with these fields, saving nothing. */
function redraw(action, fields, reason, isDialog) {
  const values = { redraw: reason };
  for (const [name, value] of fields) (values[name] ??= []).push(value);
  const place = isDialog ? { swap: "none" } : { target: "#main", select: "#main", swap: "outerHTML" };
  return htmx.ajax("POST", action, { values, ...place });
}

function typedInto(form) {
  const secret = [...form.querySelectorAll("input[type=password], [name=csrf]")].map(({ name }) => name);
  return [...new FormData(form)].filter(([name]) => !secret.includes(name));
}

let touched = false, loginEnded = false;

document.addEventListener("input", ({ target }) => (touched ||= Boolean(target.closest("[data-draft]"))));
document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
  loginEnded = Boolean(xhr.getResponseHeader("HX-Refresh"));
  if (!xhr.getResponseHeader("HX-Redirect")) return;
  touched = false;
  sessionStorage.removeItem(KEY);
});

addEventListener("pagehide", () => {
  const form = document.querySelector("dialog[open] [data-draft]") ?? document.querySelector("main [data-draft]");
  if (!form || !touched) return;
  const draft = { user, loginEnded, action: form.getAttribute("action"), fields: typedInto(form), isDialog: Boolean(form.closest("dialog")) };
  sessionStorage.setItem(KEY, JSON.stringify(draft));
});

// Coming by a link starts afresh, unless it was the end of a login that led away.
async function restore() {
  const draft = JSON.parse(sessionStorage.getItem(KEY));
  const isBack = performance.getEntriesByType("navigation")[0].type !== "navigate";
  const isFromLogin = new URL(document.referrer || location).pathname === "/login";
  if (draft?.user === user && (isBack || isFromLogin || draft.loginEnded)) {
    const blank = document.querySelector("main [data-draft]");
    blank?.toggleAttribute("hidden", true);
    await redraw(draft.action, draft.fields, "draft", draft.isDialog).finally(() => blank?.toggleAttribute("hidden", false));
    touched = Boolean(document.querySelector("#restored"));
    if (!touched) return; // it was refused, and is kept for the next try
  }
  sessionStorage.removeItem(KEY);
}
if (user) restore().catch(() => {}); // the page has said that the service cannot be reached

// A form from the browser's cache would measure changes against the object as it once was.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("[data-draft]") && location.reload());

// What the rest of the form shows depends on these fields.
document.addEventListener("input", async ({ target }) => {
  const form = target.closest("[data-redraws]")?.closest("form");
  if (!form || "narrow" in target.dataset) return;
  form.inert = true;
  await redraw(form.getAttribute("action"), typedInto(form), "tick").finally(() => (form.inert = false));
  document.querySelector(`[data-redraws] [value="${CSS.escape(target.value)}"]`)?.focus();
});
