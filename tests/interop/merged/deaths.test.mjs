// Servers that keep state, and children that die under a merged session. mcploop is $BRIDGE_PID.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readlinkSync } from "node:fs";
import { basename } from "node:path";
import { test } from "node:test";

import * as v2 from "@modelcontextprotocol/client";

import { describeKind, eventually, KINDS, Peer, setting } from "../client.mjs";
import { CALLS, MERGED, SERVERS, TOKENS } from "./box.mjs";

/** @type {import("../client.mjs").Kind} */
const SESSION = { sdk: 2, era: "session" };
const owner = { token: TOKENS.owner };

/**
 * Kills every child of one server, each with its process group.
 * @param {string} server It runs in a folder of this name.
 */
async function kill(server) {
  const children = execFileSync("pgrep", ["-P", setting("BRIDGE_PID")], { encoding: "utf8" });
  const killed = [];
  for (const pid of children.trim().split("\n").map(Number)) {
    try {
      if (basename(readlinkSync(`/proc/${pid}/cwd`)) !== server) continue;
      process.kill(-pid, "SIGKILL");
      killed.push(pid);
    } catch (error) {
      // It has just stopped.
      assert.match(String(error), /ENOENT|ESRCH/);
    }
  }
  assert.ok(killed.length > 0, `${server} has no child`);
  for (const pid of killed) await eventually(() => assert.ok(!existsSync(`/proc/${pid}`)));
}

/** @param {Peer} peer */
const readNote = async (peer) =>
  assert.equal(await peer.call("filesystem__read_text_file", { path: "note.txt" }), "Hello, team");

for (const kind of KINDS.filter(({ sdk }) => sdk === 2)) {
  test(`${describeKind(kind)}: a child's death costs only the call that it had`, async (t) => {
    const peer = await Peer.during(t, MERGED, kind);
    const tools = await peer.toolNames();
    const call = peer.call("everything__trigger-long-running-operation", {
      duration: 60,
      steps: 600,
    });
    await eventually(() => assert.ok(peer.progress.length > 0));
    await Promise.all([assert.rejects(call, { code: -32603 }), kill("everything")]);
    await readNote(peer);
    assert.deepEqual(await peer.toolNames(), tools);
    assert.match(await peer.call("everything__get-sum", { a: 2, b: 40 }), /is 42/);
  });
}

test("a client of both eras gets a session if it may use a stateful server", async (t) => {
  const versionNegotiation = /** @type {const} */ ({ mode: "auto" });
  const client = new v2.Client({ name: "both", version: "1.0.0" }, { versionNegotiation });
  t.after(() => client.close());
  const requestInit = { headers: { Authorization: `Bearer ${TOKENS.owner}` } };
  await client.connect(new v2.StreamableHTTPClientTransport(new URL(MERGED), { requestInit }));
  assert.equal(client.getNegotiatedProtocolVersion(), "2025-11-25");
  assert.ok((await client.listTools()).tools.some(({ name }) => name === "notes__echo"));
});

test("two servers with one URI keep their own, and a loss of state is told once", async (t) => {
  const peer = await Peer.during(t, MERGED, SESSION, owner);
  const uri = (/** @type {string} */ server) => `demo://resource/session/a#mcp-server=${server}`;
  const read = async (/** @type {string} */ server) =>
    /** @type {any} */ (await peer.client.readResource({ uri: uri(server) })).contents[0].blob;
  for (const server of ["notes", "everything"]) {
    await peer.call(`${server}__gzip-file-as-resource`, { name: "a", data: `data:,${server}` });
  }
  const [ofNotes, ofEverything] = [await read("notes"), await read("everything")];
  assert.notEqual(ofNotes, ofEverything);

  await kill("notes");
  assert.equal(await read("everything"), ofEverything);
  await assert.rejects(peer.call("notes__echo", { message: "hi" }), /what it kept .* is gone/);
  assert.equal(await peer.call("notes__echo", { message: "hi" }), "Echo: hi");
  await assert.rejects(read("notes"), /not found/);
});

if (SERVERS.includes("playwright")) {
  test("each client keeps its own browser, and hears when that is gone", async (t) => {
    const page = CALLS.find(({ server }) => server === "playwright")?.args;
    /** @type {(peer: Peer, code: string) => Promise<string>} */
    const run = (peer, code) =>
      peer.call("browser__browser_evaluate", { function: `() => ${code}` });
    const peers = [];
    for (const number of [1, 2]) {
      const peer = await Peer.during(t, MERGED, SESSION, owner);
      await peer.call("browser__browser_navigate", page);
      await run(peer, `window.kept = ${number}`);
      peers.push(peer);
    }
    const [first, second] = peers;
    assert.match(await run(first, '"kept " + window.kept'), /"kept 1"/);
    assert.match(await run(second, '"kept " + window.kept'), /"kept 2"/);

    await kill("browser");
    await readNote(first);
    await assert.rejects(run(first, "window.kept"), /what it kept .* is gone/);
    assert.match(await run(first, "location.href"), /about:blank/);
  });
}
