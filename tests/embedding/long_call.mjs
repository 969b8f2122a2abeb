// Checks, with the official client in every era, that a slow tool reports progress and that the
// server goes on serving once that call is cancelled.
//
//   node long_call.mjs URL TOOL SLOW_ARGUMENTS QUICK_ARGUMENTS

import assert from "node:assert/strict";

import { KINDS, Peer, describeKind, eventually, metric } from "../interop/client.mjs";

const [url, tool, slow, quick] = process.argv.slice(2);

for (const kind of KINDS) {
  const peer = await Peer.connect(url, kind);
  try {
    const controller = new AbortController();
    const call = peer.call(tool, JSON.parse(slow), { signal: controller.signal });
    await eventually(() => assert.notEqual(peer.progress.length, 0));
    assert.equal(await metric(url, "calls_in_flight"), 1);
    controller.abort();
    await assert.rejects(call);
    await eventually(async () => assert.equal(await metric(url, "calls_in_flight"), 0));
    await peer.call(tool, JSON.parse(quick));
    console.log(`ok: ${describeKind(kind)}: ${tool} reported progress and was cancelled`);
  } finally {
    await peer.close();
  }
}
