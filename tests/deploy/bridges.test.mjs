// Three `mcploop serve` replicas behind the shipped proxies, each with a handshake-era child.

import assert from "node:assert/strict";
import { test } from "node:test";

import { describeKind, eventually, HEADERS, KINDS, Peer, setting } from "../interop/client.mjs";
import { replicas, watchCalls } from "./cluster.mjs";

const url = setting("MCP_URL");

test("each replica has a status, which the proxies do not publish", async () => {
  for (const replica of Object.values(replicas)) {
    assert.equal((await fetch(new URL("/status", replica.url), { headers: HEADERS })).status, 200);
  }
  for (const path of ["status", "status/", "%73tatus"]) {
    assert.equal((await fetch(new URL(`../../${path}`, url), { headers: HEADERS })).status, 404);
  }
});

for (const kind of KINDS) {
  test(`${describeKind(kind)}: calls, progress and questions cross the bridge`, async (t) => {
    const peer = await Peer.during(t, url, kind);
    for (const text of ["one", "two", "three"]) {
      assert.equal(await peer.call("echo", { text }), text);
    }
    await peer.call("count", { n: 3, ms: 10 });
    await eventually(() => assert.deepEqual(peer.progress, [1, 2, 3]));
    assert.equal(await peer.call("ask", { question: "Who?" }), "re: Who?");
  });
}

test("a stateless client's answer returns to the replica whose child is waiting", async (t) => {
  const peer = await Peer.during(t, url, { sdk: 2, era: "stateless" });
  // The state follows the arguments, so a long question puts it far into the body.
  for (const question of ["Short?", "Long? ".repeat(15_000)]) {
    const asked = await watchCalls("input_required", "child");
    const finished = await watchCalls("ok", "child");
    assert.equal(await peer.call("ask", { question }), `re: ${question}`);
    assert.equal((await asked()).length, 1);
    assert.deepEqual(await finished(), await asked());
  }
});
