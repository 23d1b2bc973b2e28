// Run the worksheet's SQL in its session, and keep what is shown of that session true.

const LOOK_MILLISECONDS = { idle: 5000, running: 1000 };
// Behind a load balancer, a request may take several tries to reach the node that has the session.
const TRIES = 20;

const form = document.querySelector("[data-worksheet]");

// Storage may be full or forbidden, and the worksheet must work without it.
function stored(name) {
  const key = `headrace ${name} of ${form.dataset.worksheet}`;
  return {
    read() {
      try { return JSON.parse(sessionStorage.getItem(key)); } catch { return null; }
    },
    write(value) {
      try { sessionStorage.setItem(key, JSON.stringify(value)); } catch { /* the text stays on the page */ }
    },
  };
}

// Drafts last as long as the tab. SQL from a link becomes one when it is edited, and replaces none.
function keepDrafts(area) {
  const storage = stored("drafts"), offer = document.querySelector("[data-other-draft]");
  let drafts = [], isLinked = false, isTyped = true;

  function show(text) {
    area.value = text;
    isTyped = false;
    area.dispatchEvent(new Event("input"));
    isTyped = true;
  }
  const others = () => drafts.slice(isLinked ? 0 : 1).filter((text) => text.trim());

  function keep(text, rest) {
    drafts = [text, ...rest.filter((other) => other !== text)];
    isLinked = false;
    storage.write(drafts);
    if (location.search) history.replaceState(null, "", location.pathname); // or a reload would bring the link's SQL back
  }

  area.addEventListener("input", () => {
    if (isTyped) keep(area.value, others());
    offer.hidden = others().every((text) => text === area.value);
    form.querySelector("[data-share]").href = `/worksheet?${new URLSearchParams({ sql: area.value })}`;
  });
  offer.querySelector("button").addEventListener("click", () => {
    const [next, ...rest] = others().filter((text) => text !== area.value);
    keep(next, isLinked ? rest : [...rest, area.value]);
    show(next);
  });

  function load() {
    const linked = new URLSearchParams(location.search).get("sql");
    drafts = storage.read() ?? [];
    isLinked = Boolean(linked);
    show(linked || (drafts[0] ?? area.value));
  }
  load();
  addEventListener("pageshow", ({ persisted }) => persisted && load());
}

// Returns what gives the text to run, and what marks the place of an error in it.
function followEditor(area, results) {
  let wrongAt = -1;

  // A browser hides the selection of a field that has lost the focus, so the button tells of it.
  function nameButton() {
    const selects = area.selectionStart !== area.selectionEnd;
    form.querySelector("[data-all]").hidden = selects;
    form.querySelector("[data-selection]").hidden = !selects;
  }
  for (const type of ["selectionchange", "select", "input", "keyup", "pointerup"]) document.addEventListener(type, nameButton, true);

  // The service counts characters, and JavaScript counts halves of some.
  function offsetOf({ line, column }) {
    const lines = area.value.split("\n", line);
    const before = [...lines.pop()].slice(0, column - 1).join("");
    return [...lines, before].join("\n").length;
  }

  results.addEventListener("click", ({ target }) => {
    if (!target.closest("[data-jump]") || wrongAt < 0) return;
    area.focus();
    area.setSelectionRange(wrongAt, wrongAt);
  });

  return {
    // Blanks stand for what comes before a selection, so that lines and columns are the editor's.
    chosen() {
      const { value, selectionStart: start, selectionEnd: end } = area;
      return start === end ? value : value.slice(0, start).replace(/[^\n]/gu, " ") + value.slice(start, end);
    },
    mark(error) {
      wrongAt = error ? Math.min(offsetOf(error.dataset), area.value.trimEnd().length - 1) : -1;
      area.dispatchEvent(new CustomEvent("mistake", { detail: wrongAt }));
      area.parentElement.querySelector("mark")?.scrollIntoView({ block: "nearest" });
    },
  };
}

function holdSession(area, session, results) {
  const stop = form.querySelector("[data-stop]"), go = form.querySelector(".primary");
  const editor = followEditor(area, results), left = stored("session");
  // `unanswered` is the editor's text at the last Run, until that run's results have come.
  let opening = null, isRunning = false, unanswered = null, isLeaving = false;
  // This counts whatever changes the session, so that the answer to an earlier look is not shown.
  let changes = 0, timer = 0;

  const say = (text) => results.replaceChildren(Object.assign(document.createElement("p"), { className: "banner warn", textContent: text }));

  function shown() {
    const fields = [...session.querySelectorAll("input")].map(({ name, value }) => [name, value]);
    return { ...Object.fromEntries(fields), awaited: unanswered === null ? "" : isRunning ? "running" : "failed" };
  }

  function send(path, fields, keepalive = false) {
    const body = new URLSearchParams({ ...fields, csrf: form.elements.csrf.value });
    return fetch(form.action + path, { method: "POST", body, headers: { "HX-Request": "true" }, keepalive });
  }

  async function ask(path, fields) {
    for (let tries = 1; ; tries += 1) {
      const reply = await send(path, { ...fields, is_last_try: tries === TRIES ? "yes" : "" });
      if (reply.headers.has("X-Wrong-Node") && tries < TRIES) continue;
      if (reply.headers.has("HX-Refresh")) { // the login has ended
        isLeaving = true;
        location.reload();
      }
      if (!reply.ok) throw new Error(reply.statusText);
      return new DOMParser().parseFromString(await reply.text(), "text/html");
    }
  }

  function show(answer) {
    const [state, outcome, refusal] = ["#session", "#results", ".toast p"].map((part) => answer.querySelector(part));
    if (refusal) say(refusal.textContent);
    if (!state) return;
    session.classList.remove("unanswered");
    if (state.innerHTML !== session.innerHTML) session.replaceChildren(...state.childNodes);
    if (!outcome) return;
    results.replaceChildren(...outcome.childNodes);
    editor.mark(unanswered === area.value ? results.querySelector("[data-line]") : null);
    unanswered = null;
  }

  function open(earlier) {
    changes += 1;
    opening = ask("/open", earlier).then(
      (answer) => {
        show(answer);
        left.write(null); // or a copy of this tab would end this tab's session
        lookLater();
      },
      () => new Promise((retry) => {
        say(document.body.dataset.offline);
        setTimeout(retry, LOOK_MILLISECONDS.running);
      }).then(() => open(earlier)),
    );
    return opening;
  }

  function lookLater() {
    clearTimeout(timer);
    timer = setTimeout(look, LOOK_MILLISECONDS[unanswered === null ? "idle" : "running"]);
  }

  async function look() {
    const before = changes;
    if (document.hidden || !shown().session) return;
    try {
      const answer = await ask("/look", shown());
      if (before === changes && !(isRunning && answer.querySelector("#results"))) show(answer);
    } catch {
      session.classList.add("unanswered");
    }
    lookLater();
  }
  document.addEventListener("visibilitychange", look);

  function setRunning(running) {
    changes += 1;
    isRunning = go.disabled = running;
    stop.hidden = !running;
    results.setAttribute("aria-busy", running);
    lookLater();
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isRunning) return;
    const sql = editor.chosen(), text = area.value;
    setRunning(true);
    await opening;
    const fields = shown();
    unanswered = text;
    lookLater();
    try {
      show(await ask("", { ...fields, sql }));
    } catch {
      session.classList.add("unanswered");
      say(form.dataset.unanswered);
    }
    setRunning(false);
  });
  stop.addEventListener("click", async () => {
    await opening;
    ask("/stop", shown()).catch(() => say(document.body.dataset.offline));
  });
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  });

  // Leaving ends the session, which frees whatever an open transaction has locked.
  document.querySelector("form[action='/logout']").addEventListener("submit", () => (isLeaving = true));
  addEventListener("beforeunload", (event) => {
    if (!isLeaving && (isRunning || shown().transaction)) event.preventDefault();
  });
  addEventListener("pagehide", () => {
    const fields = shown();
    clearTimeout(timer);
    if (!fields.session) return;
    left.write(fields);
    if (!isLeaving) send("/close", fields, true);
  });
  addEventListener("pageshow", ({ persisted }) => persisted && open(shown()));
  open(left.read() ?? {});
}

if (form) {
  keepDrafts(form.elements.sql);
  holdSession(form.elements.sql, document.getElementById("session"), document.getElementById("results"));
}
