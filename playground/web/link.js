// The playground's state as the part of an address after `#`, which no host is sent.
//
// It is a query: `file`, `view`, each choice, and `text`, deflated and in URL-safe base64.
// `example=NAME` stands for the file and the text of a built-in example.

// As much as a scenario may have. A short link could otherwise unpack to gigabytes.
export const MOST_BYTES = 4 << 20;

async function through(bytes, transform) {
  const reader = new Blob([bytes]).stream().pipeThrough(transform).getReader();
  const chunks = [];
  for (let size = 0, next; !(next = await reader.read()).done; ) {
    size += next.value.length;
    if (size > MOST_BYTES) throw new Error("its text is over 4 MiB");
    chunks.push(next.value);
  }
  return new Blob(chunks);
}

async function pack(text) {
  const bytes = new Uint8Array(await (await through(text, new CompressionStream("deflate"))).arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

async function unpack(packed) {
  const binary = atob(packed.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
  return (await through(bytes, new DecompressionStream("deflate"))).text();
}

export async function fragmentOf({ file, text, view, choices }) {
  const fields = [["file", file], ["view", view], ...choices, ["text", await pack(text)]];
  return `#${new URLSearchParams(fields)}`;
}

export async function stateOf(fragment, examples) {
  const choices = new Map(new URLSearchParams(fragment.slice(1)));
  const [name, file, view, packed] = ["example", "file", "view", "text"].map((key) => {
    const value = choices.get(key);
    choices.delete(key);
    return value;
  });
  const state = { view: view ?? "check", choices };
  if (packed !== undefined) return { ...state, file: file ?? "scenario.sift", text: await unpack(packed) };
  if (file !== undefined) throw new Error("it has no text");
  const isNamed = (example) => name === undefined || [name, `${name}.sift`].includes(example.file);
  const example = examples.find(isNamed);
  if (!example) throw new Error(`there is no example called ${name}`);
  return { ...state, file: example.file, text: example.text };
}
