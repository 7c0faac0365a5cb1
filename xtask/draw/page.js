// The drawing page. `src/lib.rs` is the other side of `call`.

const PROMPT = "Draw with a mouse or a finger.";
const PEN_WIDTH = 16;
/** If an answer takes more milliseconds than this, it waits for the end of a stroke. */
const LIVE_LIMIT = 60;

const element = (id) => document.getElementById(id);
const pad = element("pad");
const pen = pad.getContext("2d");

function embedded(id) {
  // `Uint8Array.from` takes seconds on megabytes.
  const text = atob(element(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

function say(text, isMessage) {
  element("answer").textContent = text;
  element("answer").classList.toggle("message", isMessage);
}
addEventListener("error", (event) => say(event.message, true));
addEventListener("unhandledrejection", (event) => say(String(event.reason), true));

let replied;
const reply = (start, len) => {
  replied = new TextDecoder().decode(new Uint8Array(wasm.memory.buffer, start, len));
};
const wasm = (await WebAssembly.instantiate(embedded("module"), { host: { reply } })).instance.exports;

function call(name, file) {
  // First, since it may move the memory.
  const start = wasm.request(file.length);
  new Uint8Array(wasm.memory.buffer).set(file, start);
  if (!wasm[name]()) throw new Error(replied);
  return JSON.parse(replied);
}

const { classes, shape: [channels, height, width] } = call("load", embedded("model"));
Object.assign(element("input"), { width, height });
const rows = classes.map((name) => {
  const row = element("classes").insertRow();
  row.innerHTML = '<th></th><td class="track"><div class="bar"></div></td><td></td>';
  row.cells[0].textContent = name;
  return row;
});

/** Shows a reply of `classify`, which is null for a blank drawing. */
function show(result) {
  rows.forEach((row, label) => {
    const percent = 100 * (result?.probabilities[label] ?? 0);
    row.querySelector(".bar").style.width = `${percent}%`;
    row.cells[2].textContent = result ? `${percent.toFixed(1)}%` : "";
  });
  const image = new ImageData(width, height);
  for (let at = 0; result && at < width * height; at++) {
    const colour = [0, 1, 2].map((channel) => result.pixels[(channel % channels) * width * height + at]);
    image.data.set([...colour, 255], 4 * at);
  }
  element("input").getContext("2d").putImageData(image, 0, 0);
  const best = result?.probabilities.indexOf(Math.max(...result.probabilities));
  say(result ? classes[best] : PROMPT, !result);
}

let isBlank = true;
let isStale = false;
let isLive = true;

/** Classifies the drawing until the answer is for its latest state. */
async function update() {
  isStale = true;
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  try {
    while (isStale) {
      isStale = false;
      const png = await new Promise((resolve) => pad.toBlob(resolve));
      const file = new Uint8Array(await png.arrayBuffer());
      const start = performance.now();
      show(isBlank ? null : call("classify", file));
      if (!isBlank) isLive = performance.now() - start < LIVE_LIMIT;
    }
  } finally {
    document.body.ariaBusy = "false";
  }
}

/** The last point of each pointer that is down. */
const strokes = new Map();

function draw(event) {
  const scale = pad.width / pad.clientWidth;
  const point = [event.offsetX * scale, event.offsetY * scale];
  pen.beginPath();
  pen.moveTo(...(strokes.get(event.pointerId) ?? point));
  // A line of no length leaves no dot in some browsers.
  pen.lineTo(point[0] + 0.01, point[1]);
  pen.stroke();
  strokes.set(event.pointerId, point);
  isBlank = false;
  if (isLive) update();
}

function clear() {
  pen.fillRect(0, 0, pad.width, pad.height);
  isBlank = true;
  update();
}

Object.assign(pen, { strokeStyle: "#fff", lineWidth: PEN_WIDTH, lineCap: "round" });
pad.onpointerdown = (event) => {
  if (event.button !== 0) return;
  pad.setPointerCapture(event.pointerId);
  draw(event);
};
pad.onpointermove = (event) => void (strokes.has(event.pointerId) && draw(event));
pad.onpointerup = pad.onpointercancel = (event) => void (strokes.delete(event.pointerId) && update());
element("clear").onclick = clear;
clear();
