// Fields that depend on others, lists to tick, rows to add, and the wizard's steps.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function showWhatApplies(withMistake = false) {
  for (const part of all("[data-when]")) {
    const [name, values] = part.dataset.when.split(":");
    const applies = values.split(" ").includes(part.closest("form").elements[name].value);
    part.hidden = !applies && !(withMistake && part.querySelector("[data-mistake]"));
  }
}

function showStep(wizard, step) {
  const panes = all("[data-pane]", wizard);
  const last = step === panes.length - 1;
  wizard.dataset.wizard = step;
  panes.forEach((pane, index) => (pane.hidden = index !== step));
  all("[data-step]", wizard).forEach((button, index) => {
    if (index === step) button.setAttribute("aria-current", "step");
    else button.removeAttribute("aria-current");
  });
  wizard.querySelector('[data-move="-1"]').hidden = step === 0;
  wizard.querySelector('[data-move="1"]').hidden = last;
  for (const button of all("[data-last]", wizard)) button.hidden = !last;
  return panes[step];
}

function prepare(root) {
  showWhatApplies(true);
  for (const list of all("[data-zones]:empty", root)) {
    list.append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone)));
  }
  const mistake = root.querySelector("[data-mistake]");
  for (const wizard of all("[data-wizard]", root)) {
    showStep(wizard, Math.max(all("[data-pane]", wizard).findIndex((pane) => pane.contains(mistake)), 0));
  }
  requestAnimationFrame(() => mistake?.focus());
}
prepare(document);

// The service never sends a password back, so it is carried over here.
let passwords = [];
document.addEventListener("htmx:beforeSwap", () => {
  passwords = all("form:not([action='/login']) input[type=password]").map(({ id, value }) => [id, value]);
});
document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (!target.matches("main, dialog")) return;
  prepare(target);
  for (const [id, value] of passwords.splice(0)) all(`#${id}`, target).forEach((input) => (input.value = value));
});

// A new schedule's timer is only a suggestion until it is touched, and an event takes its place.
function dropDefaultTiming(field) {
  const isDefault = field.form?.elements.default_timing;
  if (!isDefault?.value) return;
  if (field.name === "event") field.form.elements.period.value = field.value ? "none" : "daily";
  else if (field.name === "period" || field.closest("[data-when^='period:']")) isDefault.value = "";
}

document.addEventListener("input", ({ target }) => {
  dropDefaultTiming(target);
  showWhatApplies();
  if (target.closest("[data-pane]")) document.getElementById("tested").replaceChildren();
  if (!("narrow" in target.dataset)) return;
  const text = target.value.trim().toLowerCase();
  for (const label of all(".choices label", target.closest("[data-picker]"))) {
    label.hidden = !label.textContent.toLowerCase().includes(text);
  }
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const { tick, step, move, addRow, removeRow } = button?.dataset ?? {};
  if (tick) {
    for (const box of all("label:not([hidden]) input", button.closest("[data-picker]"))) box.checked = tick === "all";
    button.dispatchEvent(new Event("input", { bubbles: true }));
  }
  if (step || move) {
    const wizard = button.closest("[data-wizard]");
    const pane = showStep(wizard, step ? Number(step) : Number(wizard.dataset.wizard) + Number(move));
    if (move) pane.querySelector("input")?.focus();
  }
  const rows = all("[data-row]");
  if (addRow !== undefined) {
    const row = rows[0].parentElement.appendChild(rows[0].cloneNode(true));
    for (const input of all("input", row)) input.value = "";
    row.querySelector("input").focus();
  }
  if (removeRow !== undefined) {
    if (rows.length > 1) button.parentElement.remove();
    else for (const input of all("input", rows[0])) input.value = "";
    all("[data-row] input")[0].dispatchEvent(new Event("input", { bubbles: true }));
  }
});

// Enter must not create a schedule before its last step has been seen.
document.addEventListener("keydown", (event) => {
  const wizard = event.target.closest?.("[data-wizard]");
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  if ("narrow" in event.target.dataset) return event.preventDefault();
  if (!wizard?.querySelector("[data-last][hidden]")) return;
  event.preventDefault();
  wizard.querySelector('[data-move="1"]').click();
});
