// The clients of the team benchmark, made with the official SDK. Each line on stdin is an order of
// team.py, as JSON, and is answered by a line on stdout. Usage: node team_clients.mjs ERA

import assert from "node:assert/strict";
import { createInterface } from "node:readline";

import { Peer } from "../../interop/client.mjs";

const era = /** @type {"session" | "stateless"} */ (process.argv[2]);
const METHOD_NOT_FOUND = -32601;

/** One person's connection to one server. */
class Connection {
  hasStream = false;

  /**
   * Connects, and asks for all that an editor does before its user has typed anything.
   * @param {string} url
   * @param {string} token
   * @param {string[]} prefixes The first list must have a tool with each of these.
   */
  async join(url, token, prefixes) {
    /** @type {typeof fetch} */
    const watched = async (input, init) => {
      const headers = new Headers(init?.headers);
      headers.set("Authorization", `Bearer ${token}`);
      const response = await fetch(input, { ...init, headers });
      if (init?.method === "GET") this.hasStream = response.ok;
      return response;
    };
    this.peer = await Peer.connect(url, { sdk: 2, era }, { fetch: watched });
    const client = /** @type {import("@modelcontextprotocol/client").Client} */ (this.peer.client);
    const { logging, prompts, resources, tools } = client.getServerCapabilities() ?? {};
    const [listed] = await Promise.all([
      client.listTools(),
      prompts && client.listPrompts(),
      resources && client.listResources(),
      // A server with resources need not have this method. Under 2026-07-28 that is a 404, of which
      // the SDK gives only the text.
      resources &&
        client.listResourceTemplates().catch((error) => {
          const isMissing =
            error.code === METHOD_NOT_FOUND || error.message.includes(`"code":${METHOD_NOT_FOUND}`);
          if (!isMissing) throw error;
        }),
      era === "session" && logging && client.setLoggingLevel("info"),
      era === "stateless" && tools?.listChanged && client.listen({ toolsListChanged: true }),
    ]);
    const missing = prefixes.filter((it) => !listed.tools.some(({ name }) => name.startsWith(it)));
    assert.deepEqual(missing, [], `no tool was listed: ${missing}`);
  }

  /** Throws unless it is still served. Neither request needs a child. */
  async check() {
    assert.ok(this.peer, "it never connected");
    if (era === "stateless") {
      await /** @type {import("@modelcontextprotocol/client").Client} */ (
        this.peer.client
      ).discover();
      return;
    }
    assert.ok(this.peer.sessionId, "it has no session");
    assert.ok(this.hasStream, "it has no GET stream");
    await this.peer.client.ping();
  }
}

/** @type {Map<string, Connection>} By `PERSON/SERVER`. */
const connections = new Map();

/** @type {Record<string, (key: string, order: any) => Promise<unknown>>} */
const actions = {
  join(key, { url, token, prefixes }) {
    const connection = new Connection();
    connections.set(key, connection);
    return connection.join(url, token, prefixes);
  },
  async call(key, { tool, args, expected }) {
    const peer = connections.get(key)?.peer ?? assert.fail("it never connected");
    const text = await peer.call(tool, args);
    assert.ok(text.includes(expected), `${tool} gave ${JSON.stringify(text)}`);
  },
  check: async (key) => (connections.get(key) ?? assert.fail("it never joined")).check(),
};

// An order names an action, and the connections that take it at the same time.
for await (const line of createInterface({ input: process.stdin })) {
  const { action, of } = JSON.parse(line);
  /** @type {Record<string, string>} */
  const errors = {};
  const start = performance.now();
  await Promise.all(
    Object.entries(of).map(([key, order]) =>
      actions[action](key, order).catch((error) => (errors[key] = `${action}: ${error}`)),
    ),
  );
  console.log(JSON.stringify({ seconds: (performance.now() - start) / 1000, errors }));
}
process.exit(); // The open streams would keep it running.
