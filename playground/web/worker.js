// Runs the WebAssembly module. Its first message is the module, and each later one is a request.

let exports;
let panic;

const textAt = (start, length) =>
  new TextDecoder().decode(new Uint8Array(exports.memory.buffer, start >>> 0, length >>> 0));

const host = {
  reply: (start, length) => postMessage(JSON.parse(textAt(start, length))),
  panicked: (start, length) => (panic = textAt(start, length)),
};

onmessage = ({ data }) => {
  try {
    if (data instanceof WebAssembly.Module) {
      ({ exports } = new WebAssembly.Instance(data, { host }));
      return;
    }
    const request = new TextEncoder().encode(JSON.stringify(data));
    const start = exports.reserve_request(request.length) >>> 0;
    new Uint8Array(exports.memory.buffer).set(request, start);
    exports.respond();
  } catch (error) {
    const reason = panic ?? `it ran out of memory or stack (${error.message})`;
    postMessage({ failure: `The check did not finish: ${reason}. The command has more room.` });
  }
};
