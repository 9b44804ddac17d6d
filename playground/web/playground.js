// The playground: keeps the editor, the controls, the address and the report in step.

import { Controls } from "./controls.js";
import { Editor } from "./editor.js";
import { element } from "./elements.js";
import { extensionOf } from "./grammars.js";
import { MOST_BYTES, fragmentOf, stateOf } from "./link.js";
import { Results } from "./results.js";
import { Simulator } from "./simulator.js";

// Browsers refuse to rewrite the address at every key.
const ADDRESS_DELAY_MS = 400;

const find = (id) => document.getElementById(id);
const views = [...document.getElementsByName("view")];

let state = { file: "scenario.sift", view: "check", choices: new Map() };
let examples = [];
let repaired = null;
let addressTimer;
// The part after `#` of the history entry that the editor belongs to.
let ownFragment;

const simulator = new Simulator();
const editor = new Editor(find("editor"), state.file, "", run);
const results = new Results(simulator, editor, find("bar"), find("results"));
const controls = new Controls(find("controls"), (key, value) => {
  value ? state.choices.set(key, value) : state.choices.delete(key);
  run();
});

async function address() {
  return new URL(await fragmentOf({ ...state, text: editor.text }), location).href;
}

async function updateAddress() {
  clearTimeout(addressTimer);
  const before = ownFragment;
  const href = await address();
  // The user may have followed a link or gone back, and that entry must not be overwritten.
  if (location.hash === before) {
    history.replaceState(null, "", href);
    ownFragment = location.hash;
  }
  return href;
}

function run() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(updateAddress, ADDRESS_DELAY_MS);
  find("apply").hidden = true;
  find("copy").textContent = "Copy link";
  find("reset").disabled = state.choices.size === 0;
  const request = { ...state, text: editor.text, choices: Object.fromEntries(state.choices) };
  // An example that has been edited can be picked again.
  find("examples").value = examples.find((it) => it.file === state.file && it.text === request.text)?.file ?? "";
  results.ask({ run: request }, (reply) => {
    if (reply.controls) showControls(reply.controls);
    if (reply.answer) find("apply").hidden = (repaired = reply.answer.repaired) === null;
  });
}

function showControls({ groups, views: offered, view }) {
  controls.show(groups, state.choices);
  for (const button of views) {
    button.parentElement.hidden = !offered.includes(button.value);
    button.checked = button.value === view;
  }
}

function load({ text, ...rest }) {
  state = rest;
  ownFragment = location.hash;
  editor.file = state.file;
  editor.text = text.replace(/^\uFEFF/, "");
  find("language").value = extensionOf(state.file).replace("llir", "ll");
  document.title = `${state.file} – warpsift playground`;
  run();
}

// The browser's Back button leads to what was there before.
async function open(file, text) {
  const next = { file, text, view: state.view, choices: new Map() };
  await updateAddress();
  history.pushState(null, "", await fragmentOf(next));
  load(next);
}

async function followAddress() {
  clearTimeout(addressTimer);
  try {
    load(await stateOf(location.hash, examples));
  } catch (error) {
    ownFragment = location.hash;
    results.fail(`This link cannot be read, and may have been cut short: ${error.message}`);
  }
}

function listExamples() {
  const option = ({ file, title }) => element("option", { value: file }, title);
  for (const label of new Set(examples.map((example) => example.group))) {
    const own = examples.filter((example) => example.group === label);
    find("examples").append(element("optgroup", { label }, ...own.map(option)));
  }
}

find("examples").onchange = ({ target }) => {
  const example = examples.find((it) => it.file === target.value);
  if (example) open(example.file, example.text);
};

find("language").onchange = ({ target }) => {
  const file = `${state.file.replace(/\.[^.]*$/, "")}.${target.value}`;
  load({ ...state, file, text: editor.text, choices: new Map() });
};

find("open").onclick = () => find("file").click();

find("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (file?.size > MOST_BYTES) results.fail(`${file.name} is over 4 MiB. The command takes larger files.`);
  else if (file) await open(file.name, await file.text());
  target.value = "";
};

find("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([editor.text]));
  element("a", { href, download: state.file }).click();
  URL.revokeObjectURL(href);
};

find("copy").onclick = async ({ target }) => {
  const href = await updateAddress();
  // A page from a plain http host has no clipboard.
  const isCopied = await navigator.clipboard?.writeText(href).then(() => true, () => false);
  target.textContent = isCopied ? "Copied" : "Copy it from the address bar";
};

find("reset").onclick = () => {
  state.choices.clear();
  editor.focus();
  run();
};

find("apply").onclick = () => {
  state.view = "check";
  editor.text = repaired;
  editor.focus();
};

for (const button of views) {
  button.onchange = () => {
    state.view = button.value;
    run();
  };
}

find("unloaded").textContent = "Loading the simulator…";
simulator.ask("examples", (reply) => {
  if (reply.failure) return (find("unloaded").textContent = reply.failure);
  examples = reply.examples;
  listExamples();
  find("unloaded").remove();
  find("playground").hidden = false;
  addEventListener("hashchange", followAddress);
  followAddress();
});
