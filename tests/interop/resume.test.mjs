// The demo at $MCP_URL with --poll-after, which ends a session's streams while calls still run.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import { describeKind, eventually, KINDS, Peer, setting } from "./client.mjs";

for (const kind of KINDS.filter(({ era }) => era === "session")) {
  test(`${describeKind(kind)}: nothing is lost or repeated across a resume`, async (t) => {
    let resumes = 0;
    const peer = await Peer.during(t, setting("MCP_URL"), kind, {
      fetch(url, request) {
        resumes += Number(new Headers(request?.headers).has("Last-Event-ID"));
        return fetch(url, request);
      },
      answer: () => delay(500, "slowly"),
    });
    assert.equal(await peer.call("count", { n: 8, ms: 200 }), "counted to 8");
    await eventually(() => assert.deepEqual(peer.progress, [1, 2, 3, 4, 5, 6, 7, 8]));
    assert.equal(await peer.call("ask", { question: "How?" }), "slowly");
    assert.deepEqual(peer.questions, ["How?"]);
    assert.ok(resumes > 0);
  });
}
