// Sends SIGTERM to the example `axum` while official clients of every era have a stream open and a
// call in flight. Each call must finish, and the server must go although no client has left.
//
//   node stop.mjs URL PID

import assert from "node:assert/strict";

import { KINDS, Peer, describeKind, eventually, metric } from "../interop/client.mjs";

const [url, pid] = process.argv.slice(2);

const peers = await Promise.all(KINDS.map((kind) => Peer.connect(url, kind)));
const session = peers.find((peer) => peer.era === "session")?.sessionId ?? assert.fail();
const stream = await fetch(url, {
  headers: { Accept: "text/event-stream", "Mcp-Session-Id": session },
});
assert.equal(stream.status, 200);
const calls = peers.map((peer) => peer.call("count", { to: 40, pause_ms: 100 }));
await eventually(() => assert.ok(peers.every((peer) => peer.progress.length > 0)));
assert.equal(await metric(url, "calls_in_flight"), peers.length);

process.kill(Number(pid), "SIGTERM");
// This throws if the stream is broken off, and not ended.
await stream.text();
for (const [at, text] of (await Promise.all(calls)).entries()) {
  assert.equal(text, "Counted to 40");
  console.log(`ok: ${describeKind(KINDS[at])}: a call in flight finished`);
}
await eventually(() => assert.rejects(fetch(new URL("healthz", url))));
await Promise.all(peers.map((peer) => peer.client.close()));
