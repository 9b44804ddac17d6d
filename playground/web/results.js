// The line that says how a check stands, the button that stops it, and its report.

import { element } from "./elements.js";

// A quicker check is answered with no sign that it ran.
const QUIET_MS = 150;
const LOOKS = { Clean: "good", Findings: "bad", Inconclusive: "unsure", Error: "broken" };

export class Results {
  #simulator;
  #editor;
  #timer;
  #again;
  #status = element("p", { className: "status" });
  #button = element("button", { hidden: true, onclick: () => this.#press() });
  #report = element("div", { className: "report" });

  constructor(simulator, editor, bar, parent) {
    [this.#simulator, this.#editor] = [simulator, editor];
    this.#status.setAttribute("role", "status");
    bar.append(this.#status, this.#button);
    parent.append(this.#report);
  }

  // `listener` sees each reply too.
  ask(request, listener) {
    this.#again = () => this.ask(request, listener);
    this.#report.setAttribute("aria-busy", true);
    let words = "Checking…";
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#say("busy", words, "Stop"), QUIET_MS);
    this.#simulator.ask(request, (reply) => {
      const { progress, answer, failure } = reply;
      if (progress) words = `Checking ${progress}…`;
      if (progress && this.#isShownBusy()) this.#say("busy", words, "Stop");
      if (failure) this.fail(failure);
      if (answer) this.#finish(answer.is_neutral ? "neutral" : LOOKS[answer.status], answer.summary, answer);
      listener(reply);
    });
  }

  fail(message) {
    this.#simulator.stop();
    this.#finish("broken", message);
  }

  #isShownBusy() {
    return this.#status.classList.contains("busy");
  }

  #press() {
    if (!this.#isShownBusy()) return this.#again();
    this.#simulator.stop();
    this.#finish("unsure", "Stopped, with no verdict.", undefined, "Check again");
  }

  #finish(look, words, answer, action) {
    clearTimeout(this.#timer);
    this.#say(look, words, action);
    // The simulator's templates have escaped all that came from the user.
    this.#report.innerHTML = answer?.html ?? "";
    if (answer?.text) {
      const text = element("pre", { className: "printed" }, answer.text);
      const title = element("summary", {}, "As the command prints it");
      this.#report.append(element("details", { className: "aside" }, title, text));
    }
    this.#editor.marks = answer?.marks ?? [];
    this.#report.setAttribute("aria-busy", false);
  }

  #say(look, words, action) {
    Object.assign(this.#status, { className: `status ${look}`, textContent: words });
    Object.assign(this.#button, { hidden: !action, textContent: action ?? "" });
  }
}
