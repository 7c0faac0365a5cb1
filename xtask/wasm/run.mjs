// Usage: node run.mjs tl_wasm_demo.wasm [SEED]
// In a browser, `fetch` takes the place of `readFile`.

import { readFile } from "node:fs/promises";

const [path, seed = "0"] = process.argv.slice(2);
const log = (start, len) => {
  const bytes = new Uint8Array(instance.exports.memory.buffer, start, len);
  console.log(new TextDecoder().decode(bytes));
};
const { instance } = await WebAssembly.instantiate(await readFile(path), { host: { log } });
instance.exports.train(Number(seed));
