// Two people use the guide's server for a team, with each official client.
//
//   ANN=TOKEN BOB=TOKEN node team.mjs URL

import assert from "node:assert/strict";

import { KINDS, Peer, describeKind, setting } from "../interop/client.mjs";

const url = process.argv[2];

/** @type {(string | null)[]} */
const challenges = [];

/**
 * @param {string} token
 * @param {import("../interop/client.mjs").Kind} kind
 */
const connect = (token, kind) =>
  Peer.connect(url, kind, {
    fetch: async (target, request) => {
      const headers = new Headers(request?.headers);
      headers.set("Authorization", `Bearer ${token}`);
      const response = await fetch(target, { ...request, headers });
      if (response.status === 403) challenges.push(response.headers.get("WWW-Authenticate"));
      return response;
    },
  });

for (const kind of KINDS) {
  await assert.rejects(connect("guessed", kind), /401|not valid|nauthorized/);
  const [ann, bob] = [await connect(setting("ANN"), kind), await connect(setting("BOB"), kind)];
  try {
    assert.deepEqual(await ann.toolNames(), ["add", "list", "purge"]);
    assert.deepEqual(await bob.toolNames(), ["add", "list"]);

    await Promise.all(["tea", "tea"].map((text) => ann.call("add", { text })));
    assert.deepEqual([await ann.call("list"), await bob.call("list")], ["tea\ntea", ""]);

    await assert.rejects(bob.call("add", { text: "coffee" }), /scope/i);
    // The POST of HTTP+SSE is answered before its call runs.
    const challenge = 'Bearer realm="mcp", error="insufficient_scope", scope="read write"';
    assert.deepEqual(challenges.splice(0), kind.era === "sse" ? [] : [challenge]);

    await assert.rejects(bob.call("purge"), /Unknown tool: purge/);
    assert.equal(await ann.call("purge"), "Deleted 2");
    console.log(`ok: ${describeKind(kind)}`);
  } finally {
    await Promise.all([ann.close(), bob.close()]);
  }
}
