// @ts-check
// Arguments: a module, one of its exports, and the bytes of its buffer. For each buffer on standard
// input, calls the export, and writes the seconds that it took (a little-endian f64) and then
// the buffer.

const fs = require("node:fs");

/** @typedef {{ memory: WebAssembly.Memory, allocate(bytes: number): number }} Exports */

const [path, name, bytes] = process.argv.slice(1);
const instance = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(path)));
const { memory, allocate } = /** @type {Exports} */ (instance.exports);
const call = /** @type {() => void} */ (instance.exports[name]);
const address = allocate(Number(bytes));
const buffer = Buffer.from(memory.buffer, address, Number(bytes));

/** @returns {boolean} false at the end of the input */
function fillBuffer() {
    for (let filled = 0; filled < buffer.length; ) {
        const count = fs.readSync(0, buffer, filled, buffer.length - filled, null);
        if (count === 0) return false;
        filled += count;
    }
    return true;
}

const seconds = Buffer.alloc(8);
while (fillBuffer()) {
    const start = performance.now();
    call();
    seconds.writeDoubleLE((performance.now() - start) / 1000);
    fs.writeFileSync(1, seconds);
    fs.writeFileSync(1, buffer);
}
