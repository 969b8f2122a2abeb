// A client that comes as soon as the port is open, and ignores `list_changed`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { Peer } from "../client.mjs";
import { MERGED, readJson, SERVERS } from "./box.mjs";

/** @param {Client} client */
async function listsOf(client) {
  const offers = client.getServerCapabilities() ?? {};
  return {
    tools: (await client.listTools()).tools,
    prompts: offers.prompts ? (await client.listPrompts()).prompts : [],
    resources: offers.resources ? (await client.listResources()).resources : [],
  };
}

test("the first lists hold all that each server lists on its own stdio", async (t) => {
  const peer = await Peer.during(t, MERGED, { sdk: 2, era: "session" });
  const first = await listsOf(/** @type {Client} */ (peer.client));

  /** @type {typeof first} */
  const expected = { tools: [], prompts: [], resources: [] };
  for (const server of SERVERS) {
    const entry = readJson("plain").mcpServers[server];
    const env = { ...process.env, ...entry.env };
    const capabilities = { elicitation: { form: {} }, sampling: {} };
    const client = new Client({ name: "direct", version: "1.0.0" }, { capabilities });
    t.after(() => client.close());
    await client.connect(new StdioClientTransport({ ...entry, env, stderr: "ignore" }));
    // A server may add tools when it hears `initialized`, which it has by this answer.
    await client.ping();
    const { tools, prompts, resources } = await listsOf(client);
    expected.tools.push(...tools.map((it) => ({ ...it, name: `${server}__${it.name}` })));
    expected.prompts.push(...prompts.map((it) => ({ ...it, name: `${server}__${it.name}` })));
    expected.resources.push(
      ...resources.map((it) => ({ ...it, uri: `${it.uri}#mcp-server=${server}` })),
    );
    const instructions = client.getInstructions()?.trim();
    if (instructions) assert.ok(peer.client.getInstructions()?.includes(instructions), server);
  }
  const names = (/** @type {typeof first} */ { tools }) => tools.map(({ name }) => name);
  assert.deepEqual(names(first), names(expected));
  assert.deepEqual(first, expected);
});
