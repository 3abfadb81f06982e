// Connects a sound file or the microphone to the worklet, and draws what the model gives.
import { Model } from "./revenant/revenant.js";

const element = (id) => document.getElementById(id);
const say = (message) => (element("status").textContent = message);

/** Each column of the plot, as the lowest and the highest output of some milliseconds. */
let columns = [];
let peak = 0;
let context;
let microphone;

async function download(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: ${response.status} ${response.statusText}`);
  return response.arrayBuffer();
}

function draw() {
  const { width, height } = element("plot");
  const pen = element("plot").getContext("2d");
  const row = (value) => (height / 2) * (1 - value / Math.max(peak, 1));
  columns = columns.slice(-width);
  pen.clearRect(0, 0, width, height);
  pen.fillStyle = "#2a6fdb";
  columns.forEach(([low, high], x) => pen.fillRect(x, row(high), 1, Math.max(row(low) - row(high), 1)));
}

function receive({ data }) {
  if (data.error) return stop(data.error);
  columns.push(data.range);
  peak = Math.max(peak, ...data.range.map(Math.abs));
  say(`Running. The largest output is ${peak.toFixed(4)}.`);
  draw();
}

async function stop(message) {
  microphone?.getTracks().forEach((track) => track.stop());
  const closing = context?.close();
  context = microphone = undefined;
  await closing;
  say(message);
}

/** Runs the model on the node that `makeSource` gives. */
async function start(makeSource, isHeard) {
  await stop("Starting.");
  columns = [];
  peak = 0;
  const wasm = await download("revenant/revenant.wasm");
  const bytes = await (element("model").files[0]?.arrayBuffer() ?? download("overdrive.nam"));
  // A model is trained for one rate, to which the browser then converts the sound.
  const model = new Model(await WebAssembly.compile(wasm), bytes);
  const rate = Number(model.metadata("sample_rate"));
  model.free();
  context = new AudioContext(rate > 0 ? { sampleRate: rate } : {});
  await context.audioWorklet.addModule("worklet.js");
  const node = new AudioWorkletNode(context, "revenant", {
    channelCount: 1,
    channelCountMode: "explicit",
    processorOptions: { wasm, bytes, isHeard },
  });
  const own = context;
  node.port.onmessage = (message) => own === context && receive(message);
  try {
    (await makeSource(own)).connect(node).connect(own.destination);
  } catch (error) {
    // If the worklet has refused the model meanwhile, its reason stands.
    if (own === context) throw error;
  }
}

async function soundFile(own) {
  const [file] = element("sound").files;
  if (!file) throw new Error("Choose a sound first.");
  const source = new AudioBufferSourceNode(own, { buffer: await own.decodeAudioData(await file.arrayBuffer()) });
  source.onended = () => own === context && stop(`Finished. The largest output was ${peak.toFixed(4)}.`);
  source.start();
  return source;
}

async function liveSound(own) {
  const granted = await navigator.mediaDevices.getUserMedia({ audio: true });
  if (own === context) microphone = granted;
  else granted.getTracks().forEach((track) => track.stop());
  return own.createMediaStreamSource(granted);
}

const report = (error) => stop(error.message);
element("play").onclick = () => start(soundFile, true).catch(report);
// Playing the microphone back would make the speakers howl.
element("microphone").onclick = () => start(liveSound, false).catch(report);
element("stop").onclick = () => stop("Stopped.");
