// Runs .rvn and .nam models in WebAssembly: in a page, a worker, an AudioWorklet or node.
import { Engine, RevenantError } from "./engine.js";

export { RevenantError };

// In the order of rvn_dtype. The 16-bit floats are given as their bits.
const DTYPES = /** @type {const} */ ([
  ["float32", Float32Array], ["float64", Float64Array], ["int64", BigInt64Array], ["int32", Int32Array],
  ["bool", Uint8Array], ["float16", Uint16Array], ["bfloat16", Uint16Array], ["int16", Int16Array],
  ["int8", Int8Array], ["uint8", Uint8Array],
]);
// The places of rvn_port's fields, and the size of an rvn_input or rvn_output.
const PORT = { name: 0, shape: 4, dtype: 12, hasShape: 16, timeAxis: 24, framesPerHop: 32 };
const BUFFER_BYTES = 12;

/**
 * Row-major elements.
 * @typedef {Float32Array | Float64Array | BigInt64Array | Int32Array | Int16Array | Uint16Array | Int8Array | Uint8Array} Elements
 */
/**
 * A size, or any size from 0 to a maximum, which each call tells from an array's length.
 * @typedef {number | {upTo: number}} Size
 */
/**
 * An input or output.
 * @typedef {object} Port
 * @property {string} name
 * @property {(typeof DTYPES)[number][0]} dtype
 * @property {(number | null)[] | null} sizes Null for what the model leaves open.
 * @property {number | null} timeAxis Null unless the model streams, and this has an axis of time.
 * @property {number} framesPerHop Along that axis.
 */

/** @type {WeakMap<WebAssembly.Module, Engine>} */
const engines = new WeakMap();
/** @type {WeakMap<Model, {engine: Engine, handle: number}>} */
const opened = new WeakMap();

/**
 * WebAssembly would take a value of any type for a number or an address.
 * @param {string} name
 * @param {unknown} value
 * @param {"a string" | "a number" | "an integer" | "a list"} kind
 */
function expect(name, value, kind) {
  const fits = {
    "a string": typeof value === "string",
    "a number": typeof value === "number" || (typeof value === "bigint" && Number.isSafeInteger(Number(value))),
    "an integer": Number.isInteger(value) && Math.abs(Number(value)) < 2 ** 31,
    "a list": Array.isArray(value),
  };
  if (!fits[kind]) throw new TypeError(`${name}: expected ${kind}, but got ${typeof value} ${String(value)}`);
}

/** @param {Model} model */
function internalsOf(model) {
  if (!(model instanceof Model)) throw new TypeError(`expected a Model, but got ${typeof model}`);
  const found = opened.get(model);
  if (!found) throw new RevenantError("bad argument", "the model has been freed");
  return found;
}

/** @param {ArrayBuffer | ArrayBufferView} bytes */
function viewOf(bytes) {
  if (ArrayBuffer.isView(bytes)) return bytes;
  if (typeof bytes?.byteLength !== "number") throw new TypeError(`expected bytes, but got ${typeof bytes}`);
  return new Uint8Array(bytes);
}

/** @param {Size} size */
function encodeSize(size) {
  const number = typeof size === "number" ? size : size?.upTo;
  if (!Number.isSafeInteger(number) || number < 0) {
    throw new TypeError(`expected a size or {upTo: size}, but got ${JSON.stringify(size)}`);
  }
  return BigInt(typeof size === "number" ? number : -number);
}

/** @param {number[]} sizes */
function product(sizes) {
  return sizes.reduce((a, b) => a * b, 1);
}

/** A model. Once it has a session, it cannot change. */
export class Model {
  /**
   * @param {WebAssembly.Module} module revenant.wasm, compiled.
   * @param {ArrayBuffer | ArrayBufferView} bytes A .rvn or .nam file.
   */
  constructor(module, bytes) {
    const engine = engines.get(module) ?? new Engine(module);
    engines.set(module, engine);
    const file = viewOf(bytes);
    engine.withCopies([file], (at) => engine.call("rvn_model_open_memory", at, file.byteLength, engine.result));
    opened.set(this, { engine, handle: engine.word(engine.result) });
  }

  /** In the order that a call takes them. */
  get inputs() {
    return this.#ports("input");
  }

  get outputs() {
    return this.#ports("output");
  }

  /** The input frames after which the pattern of outputs repeats; 0 unless the model streams. */
  get hop() {
    const { engine, handle } = internalsOf(this);
    return Number(engine.exports.rvn_model_hop(handle));
  }

  /** The input frames for which `process` first gives zeros. */
  get latency() {
    const { engine, handle } = internalsOf(this);
    return Number(engine.exports.rvn_model_latency(handle));
  }

  /**
   * A note that was saved with the model, such as "sample_rate".
   * @param {string} key
   */
  metadata(key) {
    expect("key", key, "a string");
    const { engine, handle } = internalsOf(this);
    const note = engine.withCopies([key], (at) => engine.exports.rvn_model_metadata(handle, at));
    return note === 0 ? undefined : engine.text(note);
  }

  /**
   * Feeds each step's output to the next step's input, from zeros.
   * @param {string} output
   * @param {string} input
   */
  carryState(output, input) {
    return this.#edit("rvn_model_carry_state", { output, input });
  }

  /**
   * Replaces an input of one element, such as a sample rate, by a number.
   * @param {string} input
   * @param {number | bigint} value
   */
  fixInput(input, value) {
    expect("value", value, "a number");
    return this.#edit("rvn_model_fix_input", { input }, Number(value));
  }

  /**
   * Converts a model of whole signals, so that it takes an axis of an input in blocks.
   * @param {string} input
   * @param {number} axis
   * @param {number} warmUp Frames of silence with which every stream starts.
   */
  makeStreaming(input, axis, warmUp = 0) {
    expect("axis", axis, "an integer");
    expect("warmUp", warmUp, "an integer");
    return this.#edit("rvn_model_make_streaming", { input }, BigInt(axis), BigInt(warmUp));
  }

  /** The garbage collector cannot free its memory. Its sessions go on working. */
  free() {
    const found = opened.get(this);
    opened.delete(this);
    found?.engine.exports.rvn_model_free(found.handle);
  }

  /**
   * @param {string} name
   * @param {Record<string, string>} texts
   * @param {(number | bigint)[]} numbers
   */
  #edit(name, texts, ...numbers) {
    const { engine, handle } = internalsOf(this);
    for (const [role, text] of Object.entries(texts)) expect(role, text, "a string");
    engine.withCopies(Object.values(texts), (...addresses) => engine.call(name, handle, ...addresses, ...numbers));
    return this;
  }

  /**
   * @param {"input" | "output"} kind
   * @returns {Port[]}
   */
  #ports(kind) {
    const { engine, handle } = internalsOf(this);
    return Array.from({ length: engine.exports[`rvn_model_${kind}_count`](handle) }, (_, index) => {
      const at = engine.exports[`rvn_model_${kind}`](handle, index);
      const sizes = engine.shape(at + PORT.shape).map((size) => (size < 0 ? null : Number(size)));
      const timeAxis = Number(engine.view.getBigInt64(at + PORT.timeAxis, true));
      return {
        name: engine.text(engine.word(at + PORT.name)),
        dtype: DTYPES[engine.word(at + PORT.dtype)][0],
        sizes: engine.word(at + PORT.hasShape) ? sizes : null,
        timeAxis: timeAxis < 0 ? null : timeAxis,
        framesPerHop: Number(engine.view.getBigInt64(at + PORT.framesPerHop, true)),
      };
    });
  }
}

/** The engine's memory for one input or output. */
class Slot {
  address = 0;
  capacity = 0;

  /**
   * @param {Engine} engine
   * @param {Port} port
   */
  constructor(engine, port) {
    this.engine = engine;
    this.port = port;
    this.dtype = DTYPES.findIndex(([name]) => name === port.dtype);
    this.type = DTYPES[this.dtype][1];
  }

  /**
   * Makes room, and fills in the rvn_input or rvn_output at an address.
   * @param {number} at
   * @param {number} count
   */
  offer(at, count) {
    if (count > this.capacity) {
      const larger = this.engine.allocate(count * this.type.BYTES_PER_ELEMENT);
      this.engine.exports.free(this.address);
      this.address = larger;
      this.capacity = count;
    }
    this.engine.setWords(at, this.address, count, this.dtype);
  }

  /** @param {number} count */
  elements(count) {
    return new this.type(/** @type {ArrayBuffer} */ (this.engine.view.buffer), this.address, count);
  }
}

/** One stream through a model. A call takes an array for each input, and gives a new one for each output. */
export class Session {
  #engine;
  #handle;
  #inputs;
  #outputs;
  #buffers = 0;
  /** @type {number[]} The most elements of each input and output in a block that was prepared for. */
  #largest = [];

  /**
   * @param {Model} model
   * @param {Size[][]} [shapes] One for each input; by default, those that the model declares.
   */
  constructor(model, shapes = []) {
    const { engine, handle } = internalsOf(model);
    expect("shapes", shapes, "a list");
    for (const shape of shapes) expect("each input's shape", shape, "a list");
    const encoded = shapes.map((shape) => BigInt64Array.from(shape, encodeSize));
    this.#engine = engine;
    this.#inputs = model.inputs.map((port) => new Slot(engine, port));
    this.#outputs = model.outputs.map((port) => new Slot(engine, port));
    engine.call("rvn_session_create", handle, engine.result);
    this.#handle = engine.word(engine.result);
    try {
      engine.withCopies([new Uint32Array(2 * shapes.length), ...encoded], (list, ...sizes) => {
        sizes.forEach((at, i) => engine.setWords(list + 8 * i, at, shapes[i].length));
        engine.call("rvn_session_prepare", this.#handle, list, shapes.length);
      });
      this.#buffers = engine.allocate(BUFFER_BYTES * (this.#inputs.length + this.#outputs.length));
    } catch (error) {
      this.free();
      throw error;
    }
    this.#largest = [
      ...this.#inputs.map(({ port }, i) => Math.abs(product(Array.from(encoded[i] ?? port.sizes, Number)))),
      ...this.#outputs.map((_, i) => product(this.outputSizes(i))),
    ];
  }

  /**
   * Runs a model that does not stream once, and carries its state forward.
   * @param {Elements[]} inputs
   */
  step(inputs) {
    return this.#run("rvn_session_step", inputs);
  }

  /**
   * Gives a streaming model a block, and gets the frames that are ready, which may be none.
   * @param {Elements[]} inputs
   */
  push(inputs) {
    return this.#run("rvn_session_push", inputs);
  }

  /**
   * In place of `push`: takes any number of frames, and gives outputs for as long a time, `latency` frames late.
   * @param {Elements[]} inputs
   */
  process(inputs) {
    const blocks = Math.max(0, ...inputs.map((input, i) => Math.ceil(input?.length / this.#largest[i]) || 0));
    return this.#run("rvn_session_process", inputs, blocks + 1);
  }

  /** Ends a streaming model's signal: gives the frames that waited for that, and resets. */
  finish() {
    this.#engine.call("rvn_session_finish", this.#live(), this.#offerOutputs(1), this.#outputs.length);
    return this.#results();
  }

  /**
   * The sizes of an output of the latest call.
   * @param {number} index
   */
  outputSizes(index) {
    expect("index", index, "an integer");
    this.#engine.call("rvn_session_output_shape", this.#live(), index, this.#engine.result);
    return this.#engine.shape(this.#engine.result).map(Number);
  }

  /** Returns the state to its initial value. */
  reset() {
    this.#engine.exports.rvn_session_reset(this.#live());
  }

  /** False if the state holds a NaN or an infinity, and so needs a reset. */
  get isFinite() {
    return this.#engine.exports.rvn_session_is_finite(this.#live()) !== 0;
  }

  /** The state, which a session of the same model can restore, on any platform. */
  save() {
    const engine = this.#engine;
    engine.call("rvn_session_save", this.#live(), 0, 0, engine.result);
    const bytes = new Uint8Array(engine.word(engine.result));
    engine.withCopies([bytes], (at) => {
      engine.call("rvn_session_save", this.#handle, at, bytes.length, engine.result);
      bytes.set(new Uint8Array(engine.view.buffer, at, bytes.length));
    });
    return bytes;
  }

  /** @param {ArrayBuffer | ArrayBufferView} bytes */
  restore(bytes) {
    const state = viewOf(bytes);
    this.#engine.withCopies([state], (at) => this.#engine.call("rvn_session_restore", this.#live(), at, state.byteLength));
  }

  /** The garbage collector cannot free its memory. */
  free() {
    if (this.#handle === 0) return;
    const { free, rvn_session_free } = this.#engine.exports;
    rvn_session_free(this.#handle);
    for (const { address } of [...this.#inputs, ...this.#outputs]) free(address);
    free(this.#buffers);
    this.#handle = 0;
  }

  #live() {
    if (this.#handle === 0) throw new RevenantError("bad argument", "the session has been freed");
    return this.#handle;
  }

  /**
   * @param {string} name
   * @param {Elements[]} inputs
   */
  #run(name, inputs, blocks = 1) {
    const handle = this.#live();
    if (!Array.isArray(inputs) || inputs.length !== this.#inputs.length) {
      throw new TypeError(`expected a list with an array for each input: ${this.#inputs.map(({ port }) => port.name)}`);
    }
    this.#inputs.forEach((slot, i) => {
      // By name, since an AudioWorklet's arrays may come from another realm.
      const given = inputs[i]?.[Symbol.toStringTag] ?? typeof inputs[i];
      if (given !== slot.type.name) {
        throw new TypeError(`input '${slot.port.name}': expected a ${slot.type.name}, but got ${given}`);
      }
      slot.offer(this.#buffers + BUFFER_BYTES * i, inputs[i].length);
      slot.elements(inputs[i].length).set(/** @type {any} */ (inputs[i]));
    });
    this.#engine.call(name, handle, this.#buffers, inputs.length, this.#offerOutputs(blocks), this.#outputs.length);
    return this.#results();
  }

  /** @param {number} blocks */
  #offerOutputs(blocks) {
    const first = this.#inputs.length;
    this.#outputs.forEach((slot, i) => {
      slot.offer(this.#buffers + BUFFER_BYTES * (first + i), blocks * this.#largest[first + i]);
    });
    return this.#buffers + BUFFER_BYTES * first;
  }

  /** @returns {Elements[]} */
  #results() {
    return this.#outputs.map((slot, i) => slot.elements(product(this.outputSizes(i))).slice());
  }
}
