// The demo at $MCP_URL with --sessions-only.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

import { setting } from "./client.mjs";

test("a client of both eras falls back to a session", async (t) => {
  const transport = new StreamableHTTPClientTransport(new URL(setting("MCP_URL")));
  const client = new Client(
    { name: "interop", version: "1.0.0" },
    { versionNegotiation: { mode: "auto" } },
  );
  t.after(() => client.close());
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), "2025-11-25");
  assert.ok(transport.sessionId);
  const { content } = await client.callTool({ name: "echo", arguments: { text: "hi" } });
  assert.deepEqual(content, [{ type: "text", text: "hi" }]);
});
