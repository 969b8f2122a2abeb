// Fills all the board's sockets with the largest requests that it lets in, and then has it serve
// several sessions at once.
//
//   node http_load.mjs URL ROUNDS

import assert from "node:assert/strict";
import { request } from "node:http";
import { text } from "node:stream/consumers";

import { Peer, eventually } from "../interop/client.mjs";

const [url, rounds] = process.argv.slice(2);
const SOCKETS = 8;

/**
 * Posts a stateless call on a connection of its own. Its error quotes `on`, and its id is echoed.
 * @param {string} id
 * @param {string} on
 * @returns {Promise<string>}
 */
function post(id, on) {
  const version = "2026-07-28";
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": version,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const params = { name: "set_led", arguments: { led: 0, on }, _meta };
  const headers = {
    "Content-Type": "application/json",
    "MCP-Protocol-Version": version,
    "Mcp-Method": "tools/call",
    "Mcp-Name": "set_led",
    Padding: "x".repeat(1700),
  };
  return new Promise((resolve, reject) => {
    request(url, { method: "POST", headers, agent: false }, (response) => resolve(text(response)))
      .on("error", reject)
      .end(JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params }));
  });
}

// U+0085 is the text that grows the most in an error.
const long = "\u0085".repeat(1900);
for (let round = 0; round < Number(rounds); round++) {
  const answers = await Promise.all(
    Array.from({ length: SOCKETS }, (_, at) =>
      // A socket refuses a connection until its last one has finished closing.
      eventually(() => (at % 2 ? post(long, "") : post("", long))),
    ),
  );
  for (const answer of answers) assert.match(String(answer), /Invalid arguments|total_bytes/);
  assert.match(answers.join(), /Invalid arguments/);
}
console.log(`ok: ${SOCKETS} of the largest requests at once, ${rounds} times`);

/** @type {Peer[]} */
const peers = [];
for (let count = 0; count < 3; count++) {
  peers.push(await Peer.connect(url, { sdk: 2, era: "session" }));
}
// The first is still waiting when the others are answered.
const controller = new AbortController();
const slow = peers[0].call("flash", { led: 7, ms: 60000 }, { signal: controller.signal });
for (const peer of peers.slice(1)) {
  await eventually(async () => assert.match(await peer.call("status"), /^leds=1/));
}
controller.abort();
await assert.rejects(slow);
await eventually(async () => assert.match(await peers[1].call("status"), /^leds=0/));
await assert.rejects(peers[0].call("set_led", { more: "x".repeat(5000) }), /body_bytes/);
for (const peer of peers) await peer.close();
console.log("ok: three sessions were served at once, and a call was cancelled");
