// Runs a test binary that was built for WASI. Cargo calls this with its path and arguments.

import { readFile } from "node:fs/promises";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const here = process.cwd();
const wasi = new WASI({ version: "preview1", args, env: process.env, preopens: { [here]: here } });
const { instance } = await WebAssembly.instantiate(await readFile(args[0]), wasi.getImportObject());
process.exit(wasi.start(instance));
