// Clients that stay connected while the operator reloads or restarts the bridge.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";

import { describeKind, eventually, KINDS, Peer } from "./client.mjs";
import { Bridge, child } from "./operating/bridge.mjs";

/**
 * Runs `scenario` with every kind of client at the same time. Each calls `meet` at the same point,
 * and goes on when all have, and `between` is done.
 * @param {import("node:test").TestContext} t
 * @param {import("./client.mjs").Kind[]} kinds
 * @param {() => Promise<void>} between
 * @param {(connect: (url: string) => Promise<Peer>, meet: () => Promise<void>) => Promise<void>} scenario
 */
async function everyKind(t, kinds, between, scenario) {
  /** @type {(() => void)[]} */
  const arrivals = [];
  const met = Promise.all(kinds.map(() => new Promise((arrive) => arrivals.push(() => arrive(0)))));
  const done = met.then(between);
  const outcomes = await Promise.allSettled(
    kinds.map(async (kind, at) => {
      /** @type {Peer[]} */
      const peers = [];
      const connect = async (/** @type {string} */ url) => {
        const peer = await Peer.connect(url, kind);
        peers.push(peer);
        return peer;
      };
      try {
        await scenario(connect, () => (arrivals[at](), done));
      } finally {
        arrivals[at]();
        await Promise.all(peers.map((peer) => peer.client.close()));
      }
    }),
  );
  await done;
  for (const [at, outcome] of outcomes.entries()) {
    await t.test(describeKind(kinds[at]), () => {
      if (outcome.status === "rejected") throw outcome.reason;
    });
  }
}

/** @param {Peer} peer */
async function chooseWhatToHear(peer) {
  await peer.client.setLoggingLevel("error");
  await peer.subscribe("test://before");
  await peer.subscribe("test://after");
}

/**
 * The child logs at `info` and then at `error`, and updates the resource named `text`.
 * @param {Peer} peer
 * @param {string} text
 */
async function hearsWhatItChose(peer, text) {
  assert.equal(await peer.call("stir", { text }), text);
  await eventually(() => assert.deepEqual(peer.logs, [`error: ${text}`]));
  await eventually(() => assert.deepEqual(peer.updates, [`test://${text}`]));
  peer.logs.length = peer.updates.length = 0;
}

/** @param {string} pid */
const exits = (pid) => eventually(() => assert.ok(!existsSync(`/proc/${pid}`), `${pid} runs`));

test("a reload adds, removes and changes servers, and leaves the others alone", async (t) => {
  const kept = child("1");
  const bridge = await Bridge.during(t, { removed: child("1"), changed: child("1"), kept });
  const reload = () => bridge.reload({ added: child("3"), kept, changed: child("2") });

  await everyKind(t, KINDS, reload, async (connect, meet) => {
    const names = ["kept", "changed", "removed"];
    const peers = await Promise.all(names.map((name) => connect(bridge.url(name))));
    const [kept, changed, removed] = peers;
    const [keptPid, ...oldPids] = await Promise.all(peers.map((peer) => peer.call("pid")));
    assert.ok((await changed.toolNames()).includes("since-1"));
    if (changed.era !== "stateless") {
      await chooseWhatToHear(changed);
      await hearsWhatItChose(changed, "before");
    }
    const { sessionId } = changed;

    await meet();

    assert.equal(await kept.call("pid"), keptPid);
    assert.deepEqual(await changed.toolNames(), ["edition", "pid", "since-2", "stir"]);
    assert.equal(await changed.call("edition"), "2");
    assert.equal(changed.sessionId, sessionId);
    if (changed.era !== "stateless") await hearsWhatItChose(changed, "after");
    assert.equal(await (await connect(bridge.url("added"))).call("edition"), "3");
    await assert.rejects(removed.call("pid"), /not found|removed/i);
    await Promise.all(oldPids.map(exits));
    assert.deepEqual([...kept.errors, ...changed.errors], []);
  });
});

test("a session outlives a restart, with its log level and subscriptions", async (t) => {
  const bridge = await Bridge.during(t, { notes: child("1") });
  // An HTTP+SSE session is its connection.
  const kinds = KINDS.filter(({ era }) => era !== "sse");

  await everyKind(
    t,
    kinds,
    () => bridge.restart(),
    async (connect, meet) => {
      const peer = await connect(bridge.url("notes"));
      const pid = await peer.call("pid");
      const { sessionId } = peer;
      if (sessionId) {
        await chooseWhatToHear(peer);
        await hearsWhatItChose(peer, "before");
      }

      await meet();

      assert.notEqual(await peer.call("pid"), pid);
      assert.equal(peer.sessionId, sessionId);
      if (sessionId) {
        // Once its stream is back, it is told that what it watches may have changed meanwhile.
        await eventually(() =>
          assert.deepEqual(peer.updates.toSorted(), ["test://after", "test://before"]),
        );
        peer.updates.length = 0;
        await hearsWhatItChose(peer, "after");
      }
      assert.deepEqual(peer.errors, []);
    },
  );
});

test("a stateful server's client of both eras gets a session, and one child", async (t) => {
  const bridge = await Bridge.during(t, { browser: child("1", { stateful: true }) });
  const peer = new Peer(bridge.url("browser"), { sdk: 2, era: "stateless" }, {});
  t.after(() => peer.client.close());
  await peer.client.connect(/** @type {any} */ (peer.transport));
  assert.equal(peer.version, "2025-11-25");
  assert.ok(peer.sessionId);

  const pids = await Promise.all(Array.from({ length: 8 }, () => peer.call("pid")));
  assert.equal(new Set(pids).size, 1);
  await eventually(async () => {
    const [{ sessions, children }] = await bridge.status();
    assert.deepEqual({ sessions, children }, { sessions: 1, children: 1 });
  });
});
