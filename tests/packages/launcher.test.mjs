// What passes through the npm launcher. $NODE_FOLDER has the node and the npx to run it with.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";

import { eventually, KINDS, Peer, setting } from "../interop/client.mjs";
import { FROM_REGISTRY, install } from "./install.mjs";

/** @typedef {import("node:test").TestContext} TestContext */

process.env.PATH = `${setting("NODE_FOLDER")}:${process.env.PATH}`;
const modules = install();
const MCPLOOP = `${modules}/.bin/mcploop`;
const NPX = ["npx", ...FROM_REGISTRY, "--yes"];
// Dash stays between npx and the launcher. Bash, which is the sh of macOS and Fedora, does not.
const NPX_DASH = [...NPX, "--script-shell=/bin/dash", "mcploop"];
const NPX_BASH = [...NPX, "--script-shell=/bin/bash", "mcploop"];

/** @param {number} pid */
function stateOf(pid) {
  try {
    const state = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1][0];
    return state === "Z" ? "gone" : state === "T" ? "stopped" : "running";
  } catch {
    return "gone";
  }
}

/**
 * @param {number} pid
 * @returns {number[]}
 */
function treeOf(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return [pid, ...children.map(Number).flatMap(treeOf)];
}

/**
 * Starts the demo in a process group of its own, as a shell starts a job.
 * @param {TestContext} t
 * @param {string[]} flags
 */
async function demo(t, command = [MCPLOOP], ...flags) {
  const args = [...command.slice(1), "demo", "--port=0", "--drain-timeout=10m", ...flags];
  const job = spawn(command[0], args, { detached: true });
  const pid = job.pid ?? assert.fail("it did not start");
  const ended = once(job, "exit");
  let printed = "";
  for (const stream of [job.stdout, job.stderr]) stream.on("data", (data) => (printed += data));
  let tree = [pid];
  const alive = () => tree.filter((each) => stateOf(each) !== "gone");
  t.after(() => alive().forEach((each) => process.kill(each, "SIGKILL")));

  const url = await eventually(
    () => /http:\/\/127\S+\/mcp/.exec(printed)?.[0] ?? assert.fail(printed),
  );
  tree = treeOf(pid);
  const binary = tree.find((each) => readlinkSync(`/proc/${each}/exe`).endsWith("/mcploop"));
  return {
    pid,
    url: String(url),
    ended,
    binary: binary ?? assert.fail("the binary is not running"),
    leavesNothing: () => eventually(() => assert.deepEqual(alive(), [])),
  };
}

/**
 * Makes a call that lasts until `answer` is called, and so holds up a graceful stop.
 * @param {TestContext} t
 * @param {string} url
 */
async function holdCall(t, url) {
  let answer = () => {};
  const promise = new Promise((resolve) => (answer = () => resolve("still there")));
  const peer = await Peer.connect(url, KINDS[1], { answer: () => promise });
  t.after(() => peer.client.close());
  const result = peer.call("ask").catch(String);
  await eventually(() => assert.equal(peer.questions.length, 1));
  return { result, answer };
}

/**
 * Waits for the stop to begin, and then for long enough that a second signal would have come.
 * @param {string} url
 */
async function drains(url) {
  const health = async () => (await fetch(new URL("/healthz", url))).status;
  await eventually(async () => assert.equal(await health(), 503), 10);
  await delay(700);
  assert.equal(await health(), 503);
}

describe("signals", { concurrency: 3 }, () => {
  // A terminal signals the whole group, which a negative id stands for.
  /** @type {[string, string[], number, NodeJS.Signals][]} */
  const stops = [
    ["Ctrl-C", [MCPLOOP], -1, "SIGINT"],
    ["SIGINT", [MCPLOOP], 1, "SIGINT"],
    ["SIGTERM", [MCPLOOP], 1, "SIGTERM"],
    ["SIGTERM to the group", [MCPLOOP], -1, "SIGTERM"],
    ["Ctrl-C under npx and dash", NPX_DASH, -1, "SIGINT"],
    ["Ctrl-C under npx and bash", NPX_BASH, -1, "SIGINT"],
    ["SIGTERM to npx with dash", NPX_DASH, 1, "SIGTERM"],
    ["SIGTERM to npx with bash", NPX_BASH, 1, "SIGTERM"],
  ];
  // Several of them that fill npx's cache at once would trip over each other.
  assert.equal(spawnSync(NPX[0], [...NPX.slice(1), "mcploop", "--version"]).status, 0);

  for (const [name, command, sign, signal] of stops) {
    test(`${name} is one graceful stop`, async (t) => {
      const { pid, url, ended, leavesNothing } = await demo(t, command);
      const call = await holdCall(t, url);
      process.kill(sign * pid, signal);
      await drains(url);
      call.answer();
      assert.equal(await call.result, "still there");
      await leavesNothing();
      if (command !== NPX_DASH) assert.deepEqual(await ended, [0, null]);
    });
  }

  test("a second Ctrl-C stops it at once", async (t) => {
    const { pid, url, leavesNothing } = await demo(t);
    await holdCall(t, url);
    process.kill(-pid, "SIGINT");
    await drains(url);
    process.kill(-pid, "SIGINT");
    await leavesNothing();
  });

  test("SIGHUP reloads", async (t) => {
    const [file, token] = [`${modules}/tokens`, "b".repeat(32)];
    writeFileSync(file, `ann ${"a".repeat(32)}\n`, { mode: 0o600 });
    const { pid, url } = await demo(t, [MCPLOOP], "--token-file", file);
    writeFileSync(file, `bob ${token}\n`);
    process.kill(pid, "SIGHUP");
    await eventually(async () => (await Peer.connect(url, KINDS[0], { token })).close());
    assert.equal(stateOf(pid), "running");
  });

  test("Ctrl-Z suspends the binary, and fg resumes it", async (t) => {
    // The kernel drops SIGTSTP in a group with no shell behind it, so this has one.
    const shell = ["/bin/bash", "-c", 'set -m; "$@" & read -r', "bash", MCPLOOP];
    const { pid, binary } = await demo(t, shell);
    const job = treeOf(pid)[1];
    process.kill(-job, "SIGTSTP");
    await eventually(() => assert.deepEqual([job, binary].map(stateOf), ["stopped", "stopped"]));
    process.kill(-job, "SIGCONT");
    await eventually(() => assert.deepEqual([job, binary].map(stateOf), ["running", "running"]));
  });

  for (const signal of ["SIGKILL", "SIGUSR1"]) {
    test(`the binary's death by ${signal} is the launcher's`, async (t) => {
      const { binary, ended, leavesNothing } = await demo(t);
      process.kill(binary, signal);
      assert.deepEqual(await ended, [null, signal]);
      await leavesNothing();
    });
  }

  test("a killed launcher leaves no orphan", async (t) => {
    const { pid, leavesNothing } = await demo(t);
    process.kill(pid, "SIGKILL");
    await leavesNothing();
  });

  test("the launcher gives way to the binary where Node can", async (t) => {
    const hasExecve =
      spawnSync("node", ["-e", "process.exit(process.execve ? 0 : 1)"]).status === 0;
    const { pid, binary } = await demo(t);
    assert.equal(pid === binary, hasExecve);
  });
});

test("stdin and stdout carry the protocol, and the end of stdin ends it", async (t) => {
  const { url } = await demo(t);
  const text = "é\n".repeat(200_000);
  for (const command of [[MCPLOOP], NPX_DASH]) {
    const peer = await Peer.during(t, url, KINDS[1], { command: [...command, "connect", url] });
    assert.equal(await peer.call("echo", { text }), text);
  }
  const { status, stdout, stderr } = spawnSync(MCPLOOP, ["connect", url], { timeout: 60_000 });
  assert.deepEqual([status, String(stdout), String(stderr)], [0, "", ""]);
});

test("arguments and exit codes pass through", () => {
  const word = `a "b" $c * é`;
  const { status, stderr } = spawnSync(MCPLOOP, [word], { encoding: "utf8" });
  assert.deepEqual([status, stderr], [2, `mcploop: unknown command '${word}' (see --help)\n`]);
  assert.equal(spawnSync(MCPLOOP, ["serve", "--config", `${modules}/absent`]).status, 1);
});

test("a config file may be a pipe of the shell's", () => {
  const script = `"$0" serve --check --config <(echo '{"mcpServers":{"piped":{"command":"sh"}}}')`;
  const { status, stdout, stderr } = spawnSync("/bin/bash", ["-c", script, MCPLOOP]);
  assert.equal(status, 0, String(stderr));
  assert.match(String(stdout), /piped/);
});
