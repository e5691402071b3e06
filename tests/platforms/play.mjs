// Runs the wasm32 build: node play.mjs MODULE FILE
import { readFileSync } from "node:fs";

const [code, replay] = process.argv.slice(2).map((path) => readFileSync(path));
const module = new WebAssembly.Module(code);

// Growing the memory replaces its buffer, so a view cannot be kept.
const bytes = (at, length) => new Uint8Array(instance.exports.memory.buffer, at >>> 0, length);
const text = (at, length) => new TextDecoder().decode(bytes(at, length));

const imports = {
  runner: {
    read: (to) => bytes(to, replay.length).set(replay),
    print: (at, length) => console.log(text(at, length)),
    complain: (at, length) => console.error(text(at, length)),
  },
};
// The rest are wasm-bindgen's, for the clock and random numbers. A replay must need neither.
for (const { module: from, name } of WebAssembly.Module.imports(module)) {
  (imports[from] ??= {})[name] ??= () => {
    throw new Error(`playing a replay called ${from}.${name}`);
  };
}

const instance = new WebAssembly.Instance(module, imports);
process.exitCode = instance.exports.run(replay.length);
