// Marks the lessons that have been begun or solved.

import { element } from "./elements.js";
import { progressOf } from "./progress.js";

function mark() {
  for (const item of document.querySelectorAll("li[data-lesson]")) {
    const { text, isSolved } = progressOf(item.dataset.lesson);
    const [look, words] = isSolved ? ["good", " ✓ solved"] : ["unsure", " begun"];
    item.querySelector(".progress")?.remove();
    if (isSolved || text) item.append(element("b", { className: `progress ${look}` }, words));
  }
}

// Going back may show the page as it was left.
addEventListener("pageshow", mark);
mark();
