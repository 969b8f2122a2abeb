// Three demo replicas behind the shipped proxies. The last two tests stop replicas b and c.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { describeKind, eventually, HEADERS, KINDS, Peer, setting } from "../interop/client.mjs";
import { haproxy, replicas, samples, untilDown, watch, watchCalls } from "./cluster.mjs";

/** @typedef {import("../interop/client.mjs").Kind} Kind */

const url = setting("MCP_URL");
/** @type {Kind} */ const STATELESS = { sdk: 2, era: "stateless" };
/** @type {Kind} */ const SESSION = { sdk: 2, era: "session" };

/**
 * A session on one replica, through the proxies.
 * @param {string} node
 * @param {import("../interop/client.mjs").Options} [options]
 */
async function sessionOn(node, options) {
  for (let attempt = 0; attempt < 20; attempt++) {
    const peer = await Peer.connect(url, SESSION, options);
    if (peer.sessionId?.startsWith(`${node}.`)) return peer;
    await peer.close();
  }
  return assert.fail(`no session went to replica ${node}`);
}

async function newClientsAreServed() {
  for (const kind of KINDS) {
    const peer = await Peer.connect(url, kind);
    try {
      for (const text of ["one", "two", "three"]) {
        assert.equal(await peer.call("echo", { text }), text);
      }
    } finally {
      await peer.close();
    }
  }
}

/** @param {string} token */
const statuses = (token) =>
  Promise.all(
    Object.values(replicas).map(async ({ url }) => {
      const headers = { Authorization: `Bearer ${token}` };
      return (await fetch(new URL("/metrics", url), { headers })).status;
    }),
  );

/**
 * Changes a file of secrets and sends SIGHUP. A new token shows when the reload is done.
 * @param {string} name
 * @param {(old: string) => string} change
 */
async function reload(name, change) {
  const [path, tokens] = [name, "tokens"].map((name) => `${setting("ETC")}/${name}`);
  const marker = randomBytes(32).toString("hex");
  await writeFile(path, change(await readFile(path, "utf8")));
  await writeFile(tokens, `marker ${marker}\n`, { flag: "a" });
  for (const { pid } of Object.values(replicas)) process.kill(pid, "SIGHUP");
  await eventually(async () => assert.deepEqual(await statuses(marker), [200, 200, 200]));
  return marker;
}

test("health is public, MCP needs the token, and metrics are not published", async () => {
  assert.equal((await fetch(new URL("healthz", url))).status, 200);
  const anonymous = await fetch(url, { method: "POST", body: "{}" });
  assert.equal(anonymous.status, 401);
  assert.match(anonymous.headers.get("WWW-Authenticate") ?? "", /^Bearer/);
  for (const path of ["metrics", "metrics/", "%6detrics"]) {
    assert.equal((await fetch(new URL(path, url), { headers: HEADERS })).status, 404);
  }
});

for (const kind of KINDS) {
  test(`${describeKind(kind)}: progress arrives as it is sent, and a cancel gets through`, async (t) => {
    const peer = await Peer.during(t, url, kind);
    const cancel = new AbortController();
    // At this pace, filling even a 4 KiB buffer would take longer than the wait below.
    const call = peer.call("count", { n: 1000, ms: 1000 }, { signal: cancel.signal });
    await eventually(() => assert.equal(peer.progress[0], 1), 15);
    cancel.abort("enough");
    await assert.rejects(call, /enough/);
    await eventually(async () => assert.deepEqual(await samples("calls_in_flight"), [0, 0, 0]));
  });
}

test("no proxy waits for more data before it forwards an event", async (t) => {
  const peer = await Peer.during(t, url, { sdk: 2, era: "sse" });
  // A corked socket holds every reply for 200 ms. A busy machine slows only some of them.
  await eventually(async () => {
    const start = performance.now();
    for (const text of ["one", "two"]) await peer.call("echo", { text });
    assert.ok(performance.now() - start < 150, `took ${performance.now() - start} ms`);
  });
});

test("a disconnect cancels a stateless call that has sent nothing yet", async (t) => {
  const peer = await Peer.during(t, url, STATELESS);
  const cancel = new AbortController();
  const call = peer.call("sleep", { ms: 600_000 }, { signal: cancel.signal });
  await eventually(async () => assert.ok((await samples("calls_in_flight")).includes(1)));
  cancel.abort("enough");
  await assert.rejects(call, /enough/);
  // Sooner than the first keep-alive comment, whose write would also reveal the disconnect.
  await eventually(async () => assert.deepEqual(await samples("calls_in_flight"), [0, 0, 0]), 10);
});

test("an elicitation begun on one replica finishes on another", async (t) => {
  const peer = await Peer.during(t, url, STATELESS);
  const [asked, finished] = [await watchCalls("input_required"), await watchCalls("ok")];
  assert.equal(await peer.call("ask", { question: "Where?" }), "re: Where?");
  const [first, second] = [await asked(), await finished()];
  assert.deepEqual([first.length, second.length], [1, 1]);
  assert.notDeepEqual(first, second);
});

test("a task's id leads to its replica", async () => {
  for (const node of ["c", "c", "b", "a"]) {
    const reached = await watch('calls_total{method="tasks/get",outcome="error"}');
    const taskId = `${node}.unknown`;
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": {
        extensions: { "io.modelcontextprotocol/tasks": {} },
      },
    };
    await fetch(url, {
      method: "POST",
      headers: {
        ...HEADERS,
        "Content-Type": "application/json",
        "Mcp-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tasks/get",
        "Mcp-Name": taskId,
      },
      body: JSON.stringify({
        jsonrpc: "2.0",
        id: 1,
        method: "tasks/get",
        params: { taskId, _meta },
      }),
    });
    assert.deepEqual(await reached(), [node]);
  }
});

test("a question survives a new state key, and not the removal of its own", async (t) => {
  const key = `${randomBytes(32).toString("hex")}\n`;
  /** @param {(old: string) => string} change */
  const askAcross = async (change) => {
    const answer = () => reload("state-keys", change).then(() => "rotated");
    return (await Peer.during(t, url, STATELESS, { answer })).call("ask", { question: "Now?" });
  };
  assert.equal(await askAcross((old) => key + old), "rotated");
  await assert.rejects(
    askAcross((keys) => keys.replace(key, "")),
    /requestState is not valid/,
  );
});

test("SIGHUP adds and withdraws tokens", async () => {
  const token = await reload("tokens", (old) => old);
  await reload("tokens", (old) => old.replace(`marker ${token}\n`, ""));
  assert.deepEqual(await statuses(token), [401, 401, 401]);
});

test("a replica that is taken out of rotation keeps its sessions and gets no others", async (t) => {
  const peer = await sessionOn("a");
  t.after(() => peer.close());
  await haproxy("set server replicas/a state drain");
  t.after(() => haproxy("set server replicas/a state ready"));
  const served = await watchCalls("ok");
  await newClientsAreServed();
  assert.deepEqual(await served(), ["b", "c"]);
  assert.equal(await peer.call("echo", { text: "still here" }), "still here");
});

test("when a replica is killed, only its own sessions are lost", async (t) => {
  const [lost, ...kept] = [await sessionOn("c"), await sessionOn("a"), await sessionOn("b")];
  t.after(() => Promise.all([lost.client.close(), ...kept.map((peer) => peer.close())]));
  process.kill(replicas.c.pid, "SIGKILL");
  await eventually(() => assert.rejects(fetch(new URL("/healthz", replicas.c.url))));

  // First while HAProxy still takes it for healthy, then once it knows.
  for (const isKnown of [false, true]) {
    if (isKnown) await untilDown("c");
    await assert.rejects(lost.call("echo", { text: "lost" }), { status: 404 });
    for (const peer of kept) assert.equal(await peer.call("echo", { text: "kept" }), "kept");
    await newClientsAreServed();
  }
});

test("a draining replica fails its check, and still gets its client's answer", async (t) => {
  const answer = async () => {
    process.kill(replicas.b.pid, "SIGTERM");
    await untilDown("b");
    assert.equal((await fetch(new URL("/healthz", replicas.b.url))).status, 503);
    return "in time";
  };
  const peer = await sessionOn("b", { answer });
  t.after(() => peer.client.close());
  assert.equal(await peer.call("ask", { question: "Still there?" }), "in time");
  await newClientsAreServed();
});
