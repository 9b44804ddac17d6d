// CodeMirror, with our highlighting and the simulator's marks. Tab leaves it, as it does any field.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Compartment } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

import { extensionOf, languageOf } from "./grammars.js";

// The threads of a litmus test are columns, which wrapping would mix.
const supportOf = (file) => [languageOf(file), extensionOf(file) === "litmus" ? [] : EditorView.lineWrapping];

export class Editor {
  #view;
  #language = new Compartment();

  constructor(parent, file, text, onChange) {
    const extensions = [
      lineNumbers(),
      lintGutter(),
      history(),
      bracketMatching(),
      highlightSpecialChars(),
      indentUnit.of("    "),
      syntaxHighlighting(classHighlighter),
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap, ...lintKeymap]),
      this.#language.of(supportOf(file)),
      EditorView.darkTheme.of(matchMedia("(prefers-color-scheme: dark)").matches),
      EditorView.contentAttributes.of({ "aria-label": "the program" }),
      EditorView.updateListener.of((update) => update.docChanged && onChange()),
    ];
    this.#view = new EditorView({ parent, doc: text, extensions });
  }

  get text() {
    return this.#view.state.doc.toString();
  }

  // It can be undone.
  set text(text) {
    this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert: text } });
  }

  set file(file) {
    this.#view.dispatch({ effects: this.#language.reconfigure(supportOf(file)) });
  }

  set marks(marks) {
    this.#view.dispatch(setDiagnostics(this.#view.state, marks));
  }

  focus() {
    this.#view.focus();
  }
}
