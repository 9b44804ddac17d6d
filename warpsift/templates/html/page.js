"use strict";
// Every state is already in the page. This only chooses the one that shows.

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
  run.querySelector(".step.now")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function press(run, key) {
  const states = statesOf(run);
  const done = states.findIndex((state) => !state.hidden);
  const next = (done + 1) % states.length;
  const wanted = { ArrowLeft: done - 1, ArrowRight: next, Home: 0, End: states.length }[key];
  if (wanted !== undefined) show(run, wanted);
  return wanted !== undefined;
}

addEventListener("click", ({ target }) => {
  const run = target.closest(".run");
  const { step, key } = target.closest("[data-step], [data-key]")?.dataset ?? {};
  if (step) show(run, Number(step));
  if (key) press(run, key);
});

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  // With nothing in focus, the arrows drive the first bad run that can be seen.
  const isIdle = document.activeElement === document.body && event.key.startsWith("Arrow");
  const visible = () => [...document.querySelectorAll(".reversed")].find((run) => run.checkVisibility());
  const run = isIdle ? visible() : document.activeElement.closest(".run");
  if (run && press(run, event.key)) {
    run.contains(document.activeElement) || run.focus();
    event.preventDefault();
  }
});
