// The simulator, in a worker. Only the newest request is answered.

import { XzReadableStream } from "xz-decompress";

// A check that is still running this long after a newer request is ended, with its worker.
const GRACE_MS = 25;

async function compile() {
  const response = await fetch(new URL("warpsift.wasm.xz", import.meta.url));
  if (!response.ok) throw new Error(`the host answered ${response.status}`);
  const module = new Response(new XzReadableStream(response.body));
  return WebAssembly.compile(await module.arrayBuffer());
}

export class Simulator {
  #module;
  #worker;
  #running;
  #waiting;
  #deadline;
  #failure;

  constructor() {
    compile().then(
      (module) => {
        this.#module = module;
        this.#replaceWorker();
      },
      (error) => this.#giveUp(error.message),
    );
  }

  // `listener` gets each reply. The last has `answer`, `examples` or `failure`.
  ask(request, listener) {
    this.#waiting = { request, listener };
    if (this.#running) this.#deadline ??= setTimeout(() => this.#replaceWorker(), GRACE_MS);
    else this.#next();
  }

  stop() {
    this.#waiting = undefined;
    if (this.#running) this.#replaceWorker();
  }

  #replaceWorker() {
    this.#worker?.terminate();
    const worker = (this.#worker = new Worker(new URL("worker.js", import.meta.url)));
    worker.onmessage = ({ data }) => worker === this.#worker && this.#receive(data);
    worker.onerror = () => worker === this.#worker && this.#giveUp("its worker did not start");
    worker.postMessage(this.#module);
    this.#next();
  }

  #receive(reply) {
    const listener = this.#waiting ? undefined : this.#running?.listener;
    if (reply.failure && !this.#running) this.#giveUp(reply.failure);
    else if (reply.failure) this.#replaceWorker();
    else if (reply.answer || reply.examples) this.#next();
    listener?.(reply);
  }

  #giveUp(reason) {
    this.#failure = `The simulator could not be loaded: ${reason}.`;
    this.#waiting ??= this.#running;
    this.#next();
  }

  #next() {
    clearTimeout(this.#deadline);
    this.#deadline = this.#running = undefined;
    if (!this.#waiting || !(this.#worker || this.#failure)) return;
    const job = this.#waiting;
    this.#waiting = undefined;
    if (this.#failure) return job.listener({ failure: this.#failure });
    this.#running = job;
    this.#worker.postMessage(job.request);
  }
}
