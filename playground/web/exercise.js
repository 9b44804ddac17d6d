// Turns a lesson's exercise into an editor whose text is judged as it is typed.

import { Editor } from "./editor.js";
import { element } from "./elements.js";
import { fragmentOf } from "./link.js";
import { keepProgress, progressOf } from "./progress.js";
import { Results } from "./results.js";
import { Simulator } from "./simulator.js";

const exercise = document.getElementById("exercise");
const { lesson, given } = exercise.dataset;
const file = `${lesson}.sift`;

const [frame, bar] = [element("div", { className: "editor" }), element("div", { className: "bar" })];
const unsaved = element("span", { className: "unsure", hidden: true }, "This browser does not let your answer be kept.");
const restart = element("button", { onclick: () => (editor.text = given) }, "Start again");
const explore = element("button", { onclick: openPlayground }, "Open in the playground");
const tools = element("div", { className: "tools" }, restart, explore, unsaved);
exercise.replaceChildren(element("div", { className: "prose" }, frame, tools, bar));

const editor = new Editor(frame, file, progressOf(lesson).text ?? given, () => {
  unsaved.hidden = keepProgress(lesson, { text: editor.text });
  judge();
});
const results = new Results(new Simulator(), editor, bar, exercise);

function judge() {
  results.ask({ judge: { lesson, text: editor.text } }, ({ answer }) => {
    if (answer?.status === "Clean") keepProgress(lesson, { isSolved: true });
  });
}

async function openPlayground() {
  location = `playground.html${await fragmentOf({ file, text: editor.text, view: "check", choices: [] })}`;
}

judge();
