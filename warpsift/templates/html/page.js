"use strict";
// Every state and case is already in the page. This only chooses those that show.

const statesOf = (run) => [...run.querySelectorAll(".state")];

function show(run, wanted) {
  const states = statesOf(run);
  const done = Math.max(0, Math.min(wanted, states.length - 1));
  states.forEach((state, index) => (state.hidden = index !== done));
  for (const part of run.querySelectorAll("[data-from]")) {
    part.classList.toggle("later", Number(part.dataset.from) > done);
    part.classList.toggle("now", Number(part.dataset.step) === done);
  }
  for (const line of run.closest(".finding").querySelectorAll(".code")) {
    line.classList.toggle("now", line.dataset.place === states[done].dataset.place);
  }
}

function press(run, key) {
  const states = statesOf(run);
  const done = states.findIndex((state) => !state.hidden);
  const wanted = { ArrowLeft: done - 1, ArrowRight: done + 1, Home: 0, End: states.length }[key];
  if (wanted !== undefined) show(run, wanted);
  return wanted !== undefined;
}

function filter(totals) {
  const tag = totals.querySelector('[aria-pressed="true"]')?.dataset.tag;
  const words = totals.querySelector("input").value.toLowerCase();
  totals.classList.toggle("filtering", Boolean(tag || words));
  for (const one of totals.parentElement.querySelectorAll(".case")) {
    const hasTag = !tag || one.dataset.tags.split(" ").includes(tag);
    one.hidden = !hasTag || !one.firstElementChild.textContent.toLowerCase().includes(words);
  }
}

function chooseTag(button) {
  const wasOn = button.getAttribute("aria-pressed") === "true";
  for (const other of button.parentElement.querySelectorAll("button")) {
    other.setAttribute("aria-pressed", other === button && !wasOn);
  }
  filter(button.parentElement);
}

function explain(link) {
  const entries = link.closest("main").querySelectorAll(`[id="${link.hash.slice(1)}"]`);
  const entry = [...entries].find((it) => link.compareDocumentPosition(it) & Node.DOCUMENT_POSITION_FOLLOWING);
  entry.open = true;
  entry.firstElementChild.focus();
  entry.scrollIntoView({ block: "nearest" });
}

// What was last clicked, for browsers that give no focus to a button or a summary.
let clicked = null;

// The run in focus, or else the bad run of the finding or the case that the user was last in.
function drivenRun(key) {
  const hasFocus = document.activeElement !== document.body;
  const at = hasFocus ? document.activeElement : clicked;
  if (hasFocus && at.closest("input, select, textarea, [contenteditable], .scroll, pre")) return null;
  if (at?.closest(".run")) return at.closest(".run");
  if (!key.startsWith("Arrow")) return null;
  const within = at?.closest(".finding, details") ?? document;
  return [...within.querySelectorAll(".reversed")].find((run) => !run.closest("details:not([open]), [hidden]"));
}

addEventListener("click", (event) => {
  clicked = event.target;
  const run = clicked.closest(".run");
  const { step, key, tag } = clicked.closest("[data-step], [data-key], [data-tag]")?.dataset ?? {};
  if (step) show(run, Number(step));
  if (key) press(run, key);
  if (tag) chooseTag(clicked);
  // The playground keeps its state in the address, so the link is not followed.
  if (clicked.matches('a[href^="#about-"]')) {
    explain(clicked);
    event.preventDefault();
  }
});

addEventListener("input", ({ target }) => target.closest(".totals") && filter(target.parentElement));

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const run = drivenRun(event.key);
  if (run && press(run, event.key)) {
    run.contains(document.activeElement) || run.focus();
    event.preventDefault();
  }
});
