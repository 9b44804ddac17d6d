// Draws the controls that the simulator lists for an input.

import { element } from "./elements.js";

export class Controls {
  #parent;
  #choose;
  #drawn;
  // The titles of the groups that the user has opened.
  #opened = new Set();

  // `choose` is given a key and its value, which is empty for the default.
  constructor(parent, choose) {
    [this.#parent, this.#choose] = [parent, choose];
  }

  show(groups, choices) {
    const description = JSON.stringify(groups);
    if (description !== this.#drawn) {
      const focused = this.#parent.contains(document.activeElement) && document.activeElement.name;
      this.#parent.replaceChildren(...groups.map((group) => this.#group(group)));
      this.#fields().find((field) => field.name === focused)?.focus();
      this.#drawn = description;
    }
    for (const field of this.#fields()) {
      const value = choices.get(field.name) ?? "";
      // A link may hold a value that is not on offer, such as another name for a target.
      const isMissing = field.options && ![...field.options].some((option) => option.value === value);
      if (isMissing) field.append(element("option", { value }, value));
      if (field.value !== value) field.value = value;
      field.parentElement.classList.toggle("chosen", value !== "");
    }
  }

  #fields() {
    return [...this.#parent.querySelectorAll("input, select")];
  }

  #group({ title, is_open, controls }) {
    const fields = element("div", { className: "fields" }, ...controls.map((it) => this.#control(it)));
    if (is_open) return fields;
    const group = element("details", { open: this.#opened.has(title) }, element("summary", {}, title), fields);
    group.ontoggle = () => (group.open ? this.#opened.add(title) : this.#opened.delete(title));
    return group;
  }

  #control({ key, label, default: usual, values }) {
    const option = (value) => element("option", { value }, value || `(${usual})`);
    const field = values.length
      ? element("select", {}, ...["", ...values].map(option))
      : element("input", { placeholder: usual, spellcheck: false, autocapitalize: "off" });
    field.name = key;
    field.oninput = () => this.#choose(key, field.value);
    return element("label", {}, element("span", {}, label), field);
  }
}
