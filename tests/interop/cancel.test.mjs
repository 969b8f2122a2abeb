// A client that gives up looks the same whether or not the server heard, so this reads the
// server's metrics. Nothing else may be using $MCP_URL.

import assert from "node:assert/strict";
import { test } from "node:test";

import { describeKind, eventually, KINDS, metric, Peer, setting } from "./client.mjs";

const url = setting("MCP_URL");

/** @param {number} count */
const callsInFlight = (count) =>
  eventually(async () => assert.equal(await metric(url, "calls_in_flight"), count));

for (const kind of KINDS) {
  test(`${describeKind(kind)}: a sleep holds up nothing, and can be cancelled`, async (t) => {
    const peer = await Peer.during(t, url, kind);
    await callsInFlight(0);
    const cancel = new AbortController();
    const sleep = peer.call("sleep", { ms: 600_000 }, { signal: cancel.signal });
    await callsInFlight(1);
    assert.equal(await peer.call("echo", { text: "meanwhile" }), "meanwhile");

    cancel.abort("enough");
    await assert.rejects(sleep, /enough/);
    await callsInFlight(0);
    assert.equal(await peer.call("echo", { text: "after" }), "after");
  });
}
