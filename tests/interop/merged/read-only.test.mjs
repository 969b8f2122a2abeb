// A read-only principal changes no file, on any route. A member's same calls show that they would.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, test } from "node:test";

import { describeKind, KINDS, Peer } from "../client.mjs";
import { BOX, MERGED, post, SERVERS, stateless, TOKENS } from "./box.mjs";

/** @typedef {{server: string, tool: string, args: Record<string, unknown>}} Write */

const id = `t${randomUUID().slice(0, 8)}`;
const FILE = { server: "filesystem", tool: "write_file", args: { path: id, content: "new" } };
const entities = [{ name: id, entityType: "test", observations: [] }];
const edits = [{ oldText: "new", newText: "edited" }];

/** @type {Write[]} */
const WRITES = [
  FILE,
  { server: "filesystem", tool: "edit_file", args: { path: id, edits } },
  { server: "filesystem", tool: "move_file", args: { source: id, destination: `${id}.moved` } },
  { server: "filesystem", tool: "create_directory", args: { path: `${id}.d` } },
  { server: "git", tool: "git_add", args: { repo_path: ".", files: [id] } },
  { server: "memory", tool: "create_entities", args: { entities } },
  { server: "sqlite", tool: "create_table", args: { query: `CREATE TABLE ${id} (a)` } },
  { server: "duckdb", tool: "execute_query", args: { sql: `COPY (SELECT 1) TO '${id}.csv'` } },
].filter(({ server }) => SERVERS.includes(server));

if (SERVERS.includes("git")) writeFileSync(join(BOX, "git", id), id);

/** All that is in the servers' folders. */
const files = () =>
  WRITES.flatMap(({ server }) =>
    readdirSync(join(BOX, server), { recursive: true, withFileTypes: true }).map((entry) => {
      const path = join(entry.parentPath, entry.name);
      return [path, entry.isFile() && readFileSync(path, "base64")];
    }),
  );

/** @type {Record<string, (server: string) => {url: string, prefix: string}>} */
const ROUTES = {
  "the merged route": (server) => ({ url: MERGED, prefix: `${server}__` }),
  "a server's own route": (server) => ({
    url: new URL(`servers/${server}/mcp`, MERGED).href,
    prefix: "",
  }),
};

/**
 * Opens a session of the one revision that has batches, and returns its header.
 * @param {string} url
 * @param {string} token
 */
async function open(url, token) {
  const clientInfo = { name: "raw", version: "1.0.0" };
  const params = { protocolVersion: "2025-03-26", capabilities: {}, clientInfo };
  const request = { jsonrpc: "2.0", id: 0, method: "initialize", params };
  const { headers, body } = await post(url, token, {}, JSON.stringify(request));
  const session = { "Mcp-Session-Id": headers.get("Mcp-Session-Id") ?? assert.fail(body) };
  await post(url, token, session, '{"jsonrpc":"2.0","method":"notifications/initialized"}');
  return session;
}

for (const [title, route] of Object.entries(ROUTES)) {
  describe(title, () => {
    /** @type {unknown} */
    let before;
    beforeEach(() => (before = files()));
    afterEach(() => assert.deepEqual(files(), before));

    for (const kind of KINDS.filter(({ sdk }) => sdk === 2)) {
      test(`${describeKind(kind)}: a tool that writes is unknown`, async (t) => {
        for (const server of new Set(WRITES.map(({ server }) => server))) {
          const { url, prefix } = route(server);
          const peer = await Peer.during(t, url, kind, { token: TOKENS.reader });
          for (const { tool, args } of WRITES.filter((write) => write.server === server)) {
            const message = new RegExp(`Unknown tool: ${prefix}${tool}`);
            await assert.rejects(peer.call(prefix + tool, args), { code: -32602, message });
          }
          for (const { name, annotations } of (await peer.client.listTools()).tools) {
            assert.equal(annotations?.readOnlyHint, true, name);
          }
          if (server !== "filesystem") continue;
          const note = await peer.call(`${prefix}read_text_file`, { path: "note.txt" });
          assert.equal(note, "Hello, team");
        }
      });
    }

    test("no other spelling of the call gets through", async () => {
      const { url, prefix } = route("filesystem");
      const [write, read] = [`"${prefix}write_file"`, `"${prefix}read_text_file"`];
      const args = `"arguments":${JSON.stringify(FILE.args)}`;
      const call = (/** @type {string} */ members, id = '"id":1,') =>
        `{"jsonrpc":"2.0",${id}"method":"tools/call","params":{${members},${args}}}`;
      const harmless = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":${read},"arguments":{"path":"note.txt"}}}`;
      const session = await open(url, TOKENS.reader);
      /** @type {(headers: Record<string, string>, body: string) => Promise<string>} */
      const refused = async (headers, body) => {
        const reply = (await post(url, TOKENS.reader, headers, body)).body;
        assert.match(reply, /"error":/, body);
        return reply;
      };

      assert.match(await refused(session, `[${harmless},${call(`"name":${write}`)}]`), /Hello/);
      for (const members of [
        `"name":${write},"task":{}`,
        `"name":${write.replace("w", "\\u0077")}`,
        `"name":${read},"name":${write}`,
        `"name":${write},"name":${read}`,
        `"name":${read},"n\\u0061me":${write}`,
        `"name":[${write}]`,
        `"name":"${prefix ? "" : "filesystem__"}write_file"`,
      ]) {
        await refused(session, call(members));
      }
      await refused(session, call(`"name":${write}`).replace('"method"', '"method":"ping",$&'));
      await post(url, TOKENS.reader, session, call(`"name":${write}`, ""));

      const [headers, body] = stateless("tools/call", {
        name: JSON.parse(write),
        arguments: FILE.args,
      });
      await refused({ ...headers, "Mcp-Name": JSON.parse(read) }, body);
      await refused({ ...headers, "Mcp-Method": "tools/list" }, body);
      await refused(await open(url, TOKENS.member), call(`"name":${write}`));
      // What has no answer would have reached the child before this.
      assert.match((await post(url, TOKENS.reader, session, harmless)).body, /Hello/);
    });
  });
}

test("each of these calls changes a file when a member makes it", async (t) => {
  const peer = await Peer.during(t, MERGED, { sdk: 2, era: "session" });
  for (const { server, tool, args } of WRITES) {
    const before = files();
    await peer.call(`${server}__${tool}`, args);
    assert.notDeepEqual(files(), before, tool);
  }
});
