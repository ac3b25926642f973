// The export's graphs. Each is fetched and compiled when a text first needs it.

import { env, InferenceSession, Tensor } from "./vendor/onnxruntime.js";

env.wasm.numThreads = 1; // more would need the page to be cross-origin isolated

/** Fetch one of the export's files; `bytes` is its size, where that is known. */
export async function download({ file, bytes }, options = {}) {
  try {
    const response = await fetch(new URL(file, import.meta.url), options);
    if (!response.ok) throw new Error(`status ${response.status}`);
    const data = new Uint8Array(await response.arrayBuffer());
    if (bytes && data.length !== bytes) throw new Error(`${data.length} bytes of ${bytes}`);
    return data;
  } catch (error) {
    throw new Error(`${file} cannot be fetched (${error.message}). Try again, or reload the page.`);
  }
}

export class Stage {
  #part;
  #session = null;

  constructor(part, blocks) {
    this.#part = part;
    this.figures = { blocks, bytes: part.bytes, fetchMs: null, compileMs: null, runs: 0 };
  }

  /** Run one text's sequences, going on from the result of the stage before, if there is one. */
  async run(sequences, before) {
    this.#session ??= await this.#open();
    this.figures.runs += 1;
    const width = this.#session.outputMetadata.find(({ name }) => name === "features").shape[1];
    let outputs = { features: new Tensor("float32", [], [0, width]) };
    const states = [];
    // A call for each sequence needs no padding. The last has read them all, so its logits count.
    for (const [place, tokens] of sequences.entries()) {
      const index = sequences.map((_, each) => Math.min(each, place));
      const inputs = {
        ...layout(tokens.length),
        index: integers(index).reshape([1, index.length]),
        known_features: outputs.features,
      };
      if (before) Object.assign(inputs, { states: before.states[place], earlier: before.logits });
      else inputs.tokens = integers(tokens);
      outputs = await this.#session.run(inputs);
      states.push(outputs.next_states);
    }
    return { states, logits: outputs.logits, strangeness: outputs.strangeness };
  }

  async #open() {
    const began = performance.now();
    const [graph, runtime] = await Promise.all([
      download(this.#part),
      // Fetched here, as the runtime would never recover from a failed fetch of its own.
      env.wasm.wasmBinary ?? download({ file: "vendor/onnxruntime.wasm" }),
    ]);
    env.wasm.wasmBinary = runtime;
    const fetched = performance.now();
    const session = await InferenceSession.create(graph);
    this.figures.fetchMs = fetched - began;
    this.figures.compileMs = performance.now() - fetched;
    return session;
  }
}

/** One sequence fills its grid, so its mask hides nothing. */
function layout(length) {
  const places = integers(Array(length).keys());
  const mask = new Tensor("float32", new Float32Array(length * length), [1, 1, length, length]);
  return { grid: places.reshape([1, length]), places, mask };
}

function integers(numbers) {
  return new Tensor("int64", BigInt64Array.from(numbers, BigInt));
}
