// Highlighting from TextMate grammars that have only `match` rules, as the one in editors/ does.

import { StreamLanguage } from "@codemirror/language";

import sift from "../../editors/sift.tmLanguage.json";

// The first that a scope starts with gives its style.
const STYLES = [
  ["comment", "comment"],
  ["string", "string"],
  ["keyword.operator", "operator"],
  ["keyword", "keyword"],
  ["storage.type", "typeName"],
  ["storage", "keyword"],
  ["entity", "labelName"],
  ["constant.numeric", "number"],
  ["", "atom"],
];

const assembly = (comment, keyword) => ({
  patterns: [
    { name: "comment", match: comment },
    { name: "string", match: '"[^"]*"' },
    { name: "entity", match: "[%@][\\w.$]+" },
    { name: "keyword", match: keyword },
    { name: "constant.numeric", match: "\\b\\d\\w*" },
  ],
});

const ptx = assembly("//.*", "(?<![\\w$])(\\.\\w+|[a-z]+(\\.[\\w:]+)+|ret|exit|bra|exists|forall)\\b");
const llvm = assembly(";.*", "(?<=^\\s*|= )[a-z]+\\b");
const GRAMMARS = { sift, ptx, litmus: ptx, ll: llvm, llir: llvm };

const styleOf = (scope) => STYLES.find(([start]) => scope.startsWith(start))[1];

function language({ patterns }) {
  const rules = patterns.map((rule) => ({ ...rule, expression: new RegExp(rule.match, "dy") }));
  function match(line, at) {
    for (const { expression, name, captures } of rules) {
      expression.lastIndex = at;
      const found = expression.exec(line);
      if (!found?.[0]) continue;
      return Object.entries(captures ?? { 0: { name } }).map(([group, { name }]) => {
        const [from, to] = found.indices[group];
        return { from, to, style: styleOf(name) };
      });
    }
    return [];
  }
  return StreamLanguage.define({
    startState: () => ({ tokens: [] }),
    token(stream, state) {
      if (stream.sol() || state.tokens.length === 0) state.tokens = match(stream.string, stream.pos);
      const [next] = state.tokens;
      if (next?.from === stream.pos) {
        stream.pos = state.tokens.shift().to;
        return next.style;
      }
      if (next) stream.pos = next.from;
      else stream.match(/^\w+/) || stream.next();
      return null;
    },
  });
}

export const extensionOf = (file) => file.slice(file.lastIndexOf(".") + 1).toLowerCase();

export function languageOf(file) {
  const extension = extensionOf(file);
  return Object.hasOwn(GRAMMARS, extension) ? language(GRAMMARS[extension]) : [];
}
