// Calls the board over its UART with the official clients, and then with the worst that its limits
// let in. The last line of output is the board's `status`, with the most memory that it has used.
//
//   node lines.mjs PORT ROUNDS

import assert from "node:assert/strict";
import { connect } from "node:net";
import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";

import { eventually } from "../interop/client.mjs";

const [port, rounds] = process.argv.slice(2).map(Number);
const LINE_BYTES = 1024;
const HANG_UP = "\x04";

const info = { name: "firmware-test", version: "1.0.0" };
const adapter = {
  command: "sh",
  args: ["-c", `{ printf '\\004'; cat; } | socat -t 0 - TCP:127.0.0.1:${port},nodelay`],
};

/**
 * @param {string} name
 * @param {any} client
 * @param {unknown} transport
 * @param {string} [version] The one that it must agree on. 1.x does not tell.
 */
async function useTools(name, client, transport, version) {
  /** @type {(name: string, args: object, options?: object) => Promise<[string, boolean]>} */
  const call = async (name, args, options) => {
    const rest = client instanceof ClientV1 ? [undefined, options] : [options];
    const { content, isError = false } = await client.callTool({ name, arguments: args }, ...rest);
    return [content[0].text, isError];
  };
  await client.connect(transport);
  try {
    if (version) assert.equal(client.getNegotiatedProtocolVersion(), version);
    const { tools } = await client.listTools();
    assert.deepEqual(
      tools.map((/** @type {{name: string}} */ tool) => tool.name),
      ["flash", "set_led", "status"],
    );
    assert.deepEqual(await call("set_led", { led: 5, on: true }), ["LED 5 is on", false]);
    assert.match((await call("status", {}))[0], /^leds=00100000 /);
    assert.deepEqual(await call("set_led", { led: 5, on: false }), ["LED 5 is off", false]);
    assert.match((await call("status", {}))[0], /^leds=00000000 /);
    assert.deepEqual(await call("set_led", { led: 8, on: true }), [
      "`led` must be from 0 to 7",
      true,
    ]);
    assert.match((await call("set_led", { led: 1, on: 1 }))[0], /`on`.*expected a boolean/);

    // A call that waits holds up no other, and is undone if its client gives up.
    assert.deepEqual(await call("flash", { led: 1, ms: 30 }), ["LED 1 is off", false]);
    const controller = new AbortController();
    const slow = call("flash", { led: 1, ms: 60000 }, { signal: controller.signal });
    await eventually(async () => assert.match((await call("status", {}))[0], /^leds=00000010 /));
    controller.abort();
    await assert.rejects(slow);
    await eventually(async () => assert.match((await call("status", {}))[0], /^leds=00000000 /));
    console.log(`ok: ${name} switched an LED`);
  } finally {
    await client.close();
  }
}

for (const [mode, version] of /** @type {const} */ ([
  ["auto", "2026-07-28"],
  ["legacy", "2025-11-25"],
])) {
  const client = new Client(info, { versionNegotiation: { mode } });
  await useTools(`TypeScript 2.x, ${version},`, client, new StdioClientTransport(adapter), version);
}
await useTools("TypeScript 1.x", new ClientV1(info), new StdioV1(adapter));

// --- The worst case for memory ---

const uart = connect({ host: "127.0.0.1", port, noDelay: true });
const replies = createInterface(uart)[Symbol.asyncIterator]();
let lastId = 0;

/** @type {(method: string, params?: object) => object} */
const request = (method, params) => ({ jsonrpc: "2.0", id: ++lastId, method, params });
/** @type {(name: string, args: object, _meta?: object) => object} */
const callTool = (name, args, _meta) => request("tools/call", { name, arguments: args, _meta });
const _meta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

/**
 * A line of about `bytes`, with `filler` repeated in place of each `@`.
 * @type {(message: unknown, filler: string, bytes: number) => string}
 */
function padded(message, filler, bytes) {
  const parts = JSON.stringify(message).split("@");
  const room = (bytes - parts.join("").length) / (parts.length - 1);
  return parts.join(filler.repeat(room / Buffer.byteLength(filler)));
}

/**
 * Sends a line, and returns all that the board says to it.
 * @param {string} line
 */
async function exchange(line) {
  uart.write(`${line}\n`);
  // A ping that is read together with the line overtakes it, so it takes two.
  return (await ping()) + (await ping());
}

/** Returns all that the board says before it answers. */
async function ping() {
  const last = `"ping ${++lastId}"`;
  uart.write(`{"jsonrpc":"2.0","id":${last},"method":"ping"}\n`);
  for (let said = ""; ;) {
    const { value, done } = await replies.next();
    assert.ok(!done && !value.startsWith("panic"), `the board has stopped: ${value}`);
    if (value.includes(last)) return said;
    said += value;
  }
}

let state = 1;
/** The same numbers at each run. @param {number} below */
const random = (below) => (state = (state * 48271) % 2147483647) % below;

const deep = JSON.parse(`${"[".repeat(13)}1.5${"]".repeat(13)}`);
const list = (id = "@") => ({ ...request("tools/list"), id });
const notifications = { toolsListChanged: true };
/** @type {[() => unknown, RegExp][]} Each with what the board may say to it. */
const MESSAGES = [
  // These stay until the session ends.
  [() => request("subscriptions/listen", { _meta, notifications, a: "@" }), /acknowledged|limit/],
  [() => callTool("flash", { led: 0, ms: 60000, a: "@" }), /^$|limit/],
  // These need the most for a moment.
  [() => callTool("set_led", { led: 0, on: false, a: "@" }), /is off|limit/],
  [() => callTool("set_led", { led: 0, on: "@" }), /Invalid arguments|limit/],
  [() => callTool("set_led", { "@": deep, led: 1.5 }, _meta), /Invalid arguments|limit/],
  [() => list(), /"tools"|limit/],
  [() => ["1@", "2@", "3@"].map((id) => list(id)), /^\[/],
  [() => ({ ...request("@"), id: "@" }), /Method not found|limit/],
  [() => request("tools/list", { cursor: "@" }), /not a cursor|limit/],
];

for (let round = 0; round < rounds; round++) {
  // The one revision that has batches.
  const clientInfo = { name: "@", version: "1" };
  const opening = { protocolVersion: "2025-03-26", capabilities: {}, clientInfo };
  const initialize = padded(request("initialize", opening), "x", LINE_BYTES);
  assert.match(await exchange(HANG_UP + initialize), /"protocolVersion":"2025-03-26"/);
  assert.match(await exchange("[".repeat(LINE_BYTES)), /Parse error/);
  assert.match(await exchange("[".repeat(LINE_BYTES + 1)), /`line_bytes` \(1024\)/);

  // Each at its longest, and then a mix that leaves holes in the heap. U+0085 is the text that
  // grows the most, since it is escaped in an error and on a line.
  for (const [make, expected] of round === 0 ? MESSAGES : []) {
    assert.match(await exchange(padded(make(), "\u0085", LINE_BYTES)), expected);
  }
  for (let count = 0; count < 20; count++) {
    const [make, expected] = MESSAGES[random(MESSAGES.length)];
    const bytes = LINE_BYTES - random(2) * random(LINE_BYTES / 2);
    assert.match(await exchange(padded(make(), ["x", "\u0085"][random(2)], bytes)), expected);
  }
}
const status = await exchange(HANG_UP + JSON.stringify(callTool("status", {})));
uart.destroy();
console.log(JSON.parse(status).result.content[0].text);
