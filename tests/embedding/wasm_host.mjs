// Gives the module in ./bare a listening socket, a clock and a seed.
//
//   node wasm_host.mjs MODULE.wasm PORT

import { randomFillSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";

const [path, port] = process.argv.slice(2);

/** @type {Map<bigint, import("node:net").Socket>} */
const sockets = new Map();
/** @type {Buffer} */
let input = Buffer.alloc(0);
/** @type {NodeJS.Timeout | undefined} */
let timer;

/** @type {(data: number, length: number) => Buffer} */
const view = (data, length) => Buffer.from(wasm.memory.buffer, data, length);

const host = {
  /** @type {(data: number, length: number) => void} */
  randomize: (data, length) => void randomFillSync(view(data, length)),
  /** @type {(data: number, length: number) => number} */
  take_input(data, length) {
    const count = input.copy(view(data, length));
    input = input.subarray(count);
    return count;
  },
  /** @type {(connection: bigint, data: number, length: number) => boolean} */
  send(connection, data, length) {
    const socket = sockets.get(connection);
    if (!socket || socket.writableNeedDrain) return false;
    // A copy, since the module may reuse its memory before the socket is done.
    socket.write(Buffer.from(view(data, length)));
    return true;
  },
  /** @type {(connection: bigint) => void} */
  hang_up: (connection) => sockets.get(connection)?.destroySoon(),
};

const { instance } = await WebAssembly.instantiate(readFileSync(path), { host });
const wasm = /** @type {any} */ (instance.exports);
const server = wasm.start();
const now = () => BigInt(Math.round((performance.timeOrigin + performance.now()) * 1000));

function run() {
  const deadline = wasm.run(server, now());
  clearTimeout(timer);
  if (deadline) timer = setTimeout(run, Math.max(0, Number(deadline - now()) / 1000));
}

createServer({ noDelay: true }, (socket) => {
  const connection = wasm.open(server, now());
  sockets.set(connection, socket);
  /** @param {"receive" | "flush" | "close"} name */
  const tell = (name) => {
    wasm[name](server, now(), connection);
    run();
  };
  socket.on("data", (/** @type {Buffer} */ bytes) => {
    input = bytes;
    tell("receive");
  });
  socket.on("drain", () => tell("flush"));
  socket.on("error", () => socket.destroy());
  socket.on("close", () => {
    sockets.delete(connection);
    tell("close");
  });
  run();
}).listen(Number(port), "127.0.0.1");
