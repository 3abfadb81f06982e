// Tests the JavaScript package under node. REVENANT_WEB is its folder, and REVENANT_GAIN a model that
// adds `gain` times `x` to `total`, and gives that as `y` and `next`. Its ONNX form lies beside it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const { Model, RevenantError, Session } = await import(`${process.env.REVENANT_WEB}/revenant.js`);
const module = new WebAssembly.Module(readFileSync(`${process.env.REVENANT_WEB}/revenant.wasm`));
const gain = readFileSync(process.env.REVENANT_GAIN);
const overdrive = readFileSync(new URL("../../examples/web/overdrive.nam", import.meta.url));

const runningTotal = () => new Model(module, gain).carryState("next", "total").fixInput("gain", 2n);
const stepped = (session, x) => session.step([Float32Array.of(x)])[0];

test("describes a model", () => {
  const model = new Model(module, overdrive);
  assert.deepEqual(model.inputs, [{ name: "input", dtype: "float32", sizes: [null], timeAxis: 0, framesPerHop: 1 }]);
  assert.deepEqual([model.hop, model.latency], [1, 0]);
  assert.equal(Number(model.metadata("sample_rate")), 48000);
  assert.equal(model.metadata("音"), undefined);
  assert.deepEqual(runningTotal().outputs.map(({ name }) => name), ["y"]);
});

test("carries, saves and resets state, and leaves earlier results alone", () => {
  const model = runningTotal();
  const [first, second] = [new Session(model), new Session(model)];
  model.free();
  const results = [1, 2].map((x) => stepped(first, x));
  assert.deepEqual(results, [Float32Array.of(2), Float32Array.of(6)]);
  second.restore(first.save());
  first.reset();
  assert.deepEqual([stepped(first, 1)[0], stepped(second, 1)[0]], [2, 8]);
  assert.ok(first.isFinite);
  stepped(first, NaN);
  assert.ok(!first.isFinite);
});

test("streams blocks of any length, also while its memory grows", () => {
  const session = new Session(new Model(module, overdrive), [[{ upTo: 64 }]]);
  const check = (method, length) => {
    const x = Float32Array.from({ length }, (_, i) => Math.sin(i) / 4);
    const [y] = session[method]([x]);
    assert.equal(y.length, length);
    assert.ok(y.every((value, i) => Math.abs(value - 0.5 * Math.tanh(Math.tanh(8 * x[i]))) < 1e-6));
  };
  for (const length of [64, 0, 7]) check("push", length);
  assert.equal(session.finish()[0].length, 0);
  for (const length of [1, 65, 3_000_000, 5]) check("process", length);
});

test("says what is wrong, and goes on", () => {
  const refuses = (work, status, message) => assert.throws(work, { constructor: RevenantError, status, message });
  refuses(() => new Model(module, gain.subarray(0, 100)), "bad file", /cut off/);
  refuses(() => new Model(module, readFileSync(process.env.REVENANT_GAIN.replace(/rvn$/, "onnx"))), "unsupported", /does not read ONNX/);
  refuses(() => new Model(module, gain).carryState("nëxt", "total"), "bad argument", /'nëxt'/);
  refuses(() => new Session(new Model(module, overdrive), [[{ upTo: 2 ** 33 }]]), "bad argument", /maximum/);
  assert.throws(() => new Session(runningTotal(), [[-1]]), TypeError);
  assert.throws(() => new Model(module, "model.rvn"), TypeError);
  for (const [work, message] of [
    [() => new Model(module, gain).fixInput("gain", null), /value: expected a number/],
    [() => new Model(module, gain).carryState("next"), /input: expected a string/],
    [() => new Model(module, gain).makeStreaming(0, 0), /input: expected a string/],
    [() => new Model(module, gain).makeStreaming("x"), /axis: expected an integer/],
    [() => new Model(module, gain).metadata(), /key: expected a string/],
    [() => new Session({}), /expected a Model/],
    [() => new Session(runningTotal(), [1]), /shape: expected a list/],
    [() => new Session(runningTotal()).outputSizes("y"), /index: expected an integer/],
  ]) {
    assert.throws(work, { name: "TypeError", message });
  }
  const session = new Session(runningTotal());
  refuses(() => session.step([new Float32Array(3)]), "bad size", "input 'x': expected 1 elements, but got 3");
  assert.throws(() => session.step([Float64Array.of(1)]), /expected a Float32Array, but got Float64Array/);
  assert.throws(() => session.step(Float32Array.of(1)), /an array for each input: x/);
  assert.equal(stepped(session, 1)[0], 2);
  session.free();
  session.free();
  refuses(() => session.reset(), "bad argument", /freed/);
});
