// The Windows programs in $PROGRAMS that speak on stdio, started by a client. $MCP_URL has
// server-everything.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { describeKind, KINDS, Peer, setting } from "../interop/client.mjs";

/** @type {(program: string, ...args: string[]) => {command: string[]}} */
const wine = (program, ...args) => ({
  command: ["wine64", `${setting("PROGRAMS")}/${program}.exe`, ...args],
});

const text = 'é " \\ \r\n\u001a'.repeat(20_000);

for (const kind of KINDS.filter(({ era }) => era !== "sse")) {
  describe(describeKind(kind), () => {
    test("serve_stdio", async (t) => {
      const peer = await Peer.during(t, "", kind, wine("app_server", "stdio"));
      assert.equal(await peer.call("echo", { text }), text);
    });

    test("connect", async (t) => {
      const peer = await Peer.during(t, "", kind, wine("mcploop", "connect", setting("MCP_URL")));
      assert.equal(await peer.call("echo", { message: text }), `Echo: ${text}`);
    });
  });
}
