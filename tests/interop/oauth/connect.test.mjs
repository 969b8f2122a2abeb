// mcploop as the client: `connect` under an official stdio client, `login` and `logout`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { describeKind, eventually, KINDS, Peer, setting } from "../client.mjs";
import { Issuer, MACHINE } from "./issuer.mjs";
import { Log, newFolder, privateFile } from "./secrets.mjs";
import { ENTRY, ONE_CHILD, serve, withConfig } from "./server.mjs";

const STDIO_KINDS = KINDS.filter(({ era }) => era !== "sse");
/** @type {import("../client.mjs").Kind} */
const SESSION = { sdk: 1, era: "session" };

/** One user's machine: its saved logins, and the windows that its browser has opened. */
class Desktop {
  env = { MCPLOOP_LOGIN_DIR: join(newFolder(), "logins"), WINDOWS: privateFile("") };

  get windows() {
    return readFileSync(this.env.WINDOWS, "utf8").split("\n").filter(Boolean);
  }

  /**
   * @param {import("node:test").TestContext} test
   * @param {string[]} args The URL, and flags.
   */
  async connect(test, args, kind = SESSION, log = new Log(test, "connect")) {
    const command = [setting("MCPLOOP"), "connect", "-v", ...args];
    const peer = await Peer.connect("", kind, { command, env: this.env, stderr: log.descriptor });
    test.after(() => peer.close());
    return peer;
  }

  /**
   * Runs a subcommand that must succeed, and returns all that it printed.
   * @param {import("node:test").TestContext} test
   * @param {string[]} args
   */
  async run(test, ...args) {
    const log = new Log(test, args[0]);
    const command = spawn(setting("MCPLOOP"), args, {
      env: { ...process.env, ...this.env },
      stdio: ["ignore", log.descriptor, log.descriptor],
      timeout: 30_000,
    });
    assert.deepEqual(await once(command, "exit"), [0, null], log.text);
    return log.text;
  }
}

/** @param {Peer} peer */
const echoes = async (peer, tool = "echo") =>
  assert.equal(await peer.call(tool, { text: "hi" }), "hi");

/** @type {(log: Log, pattern: RegExp) => number} */
const linesOf = (log, pattern) => log.text.split("\n").filter((line) => pattern.test(line)).length;

/**
 * Keeps the user at the issuer's page until the returned function is called.
 * @param {Issuer} issuer
 */
function holdUser(issuer) {
  let release = () => {};
  issuer.user = new Promise((resolve) => (release = () => resolve(null)));
  return release;
}

describe("mcploop logs in", { concurrency: true }, () => {
  test("connect goes from a 401 to a tool call, and the next copy needs no window", async (t) => {
    const issuer = await Issuer.during(t, { path: "/realms/team" });
    const { url } = await serve(t, issuer, ONE_CHILD);
    const cases = STDIO_KINDS.map((kind) => ({ kind, url }));
    cases.push({ kind: SESSION, url: new URL("sse", url).href });
    for (const { kind, url } of cases) {
      const desktop = new Desktop();
      const log = new Log(t, "connect");
      await echoes(await desktop.connect(t, [url], kind, log));
      await echoes(await desktop.connect(t, [url], kind));
      assert.equal(desktop.windows.length, 1, `${describeKind(kind)} to ${url}`);
      if (kind.era !== "stateless") assert.ok(log.text.includes(desktop.windows[0]), log.text);

      const folder = desktop.env.MCPLOOP_LOGIN_DIR;
      const files = readdirSync(folder);
      assert.notDeepEqual(files, []);
      for (const file of [".", ...files]) {
        assert.equal(statSync(join(folder, file)).mode & 0o077, 0, `${file} is not private`);
      }
    }
  });

  test("copies that start at once open one window, and refresh without losing sessions", async (t) => {
    const issuer = await Issuer.during(t, { lifetime: 3 });
    const { url, log } = await serve(t, issuer, ["--oauth-leeway", "0", ...ONE_CHILD]);
    const desktop = new Desktop();
    const release = holdUser(issuer);
    const starting = Promise.all([1, 2, 3, 4].map(() => desktop.connect(t, [url])));
    await Promise.race([starting, eventually(() => assert.ok(linesOf(log, /unauthorized/) >= 4))]);
    release();
    const peers = await starting;
    await Promise.all(peers.map((peer) => echoes(peer)));

    const sessions = linesOf(log, /session opened/);
    assert.ok(sessions >= peers.length, log.text);
    const refreshes = () => issuer.grants.filter((grant) => grant === "refresh_token").length;
    // Two rounds, since a refresh token that was used twice shows only in the next.
    for (const enough = refreshes() + 2, deadline = Date.now() + 20_000; refreshes() < enough;) {
      assert.ok(Date.now() < deadline, `${refreshes()} refreshes`);
      await Promise.all(peers.map((peer) => peer.call("sleep", { ms: 200 })));
    }
    await Promise.all(peers.map((peer) => echoes(peer)));
    assert.deepEqual(issuer.refusals, []);
    assert.equal(desktop.windows.length, 1);
    assert.equal(linesOf(log, /session opened/), sessions);
    assert.deepEqual(
      peers.flatMap(({ errors }) => errors),
      [],
    );
  });

  test("a copy takes over from one that is killed in mid-login", async (t) => {
    const issuer = await Issuer.during(t);
    const { url, log } = await serve(t, issuer, ONE_CHILD);
    const desktop = new Desktop();
    const release = holdUser(issuer);
    const command = [setting("MCPLOOP"), "connect", url];
    const first = new Peer("", SESSION, {
      command,
      env: desktop.env,
      stderr: new Log(t, "killed").descriptor,
    });
    t.after(() => first.close());
    const transport = /** @type {any} */ (first.transport);
    const cut = assert.rejects(first.client.connect(transport), /closed/i);
    await eventually(() => assert.equal(desktop.windows.length, 1));

    const refused = linesOf(log, /unauthorized/);
    const second = desktop.connect(t, [url]);
    await Promise.race([
      second,
      eventually(() => assert.ok(linesOf(log, /unauthorized/) > refused)),
    ]);
    process.kill(transport.pid, "SIGKILL");
    await cut;
    release();
    await echoes(await second);
  });

  test("a url entry uses what login saved, until logout", async (t) => {
    const issuer = await Issuer.during(t);
    const { url } = await serve(t, issuer, ONE_CHILD);
    const desktop = new Desktop();
    const printed = await desktop.run(t, "login", url);
    assert.ok(printed.includes(desktop.windows[0]), printed);

    const config = withConfig({ mcpServers: { far: { url } } });
    const front = await serve(t, null, config, desktop.env);
    for (const kind of STDIO_KINDS) {
      const peer = await Peer.connect(front.url, kind);
      await echoes(peer, "far__echo").finally(() => peer.close());
    }

    await desktop.run(t, "logout", url);
    assert.ok(issuer.requests.includes("/token/revocation"));
    const later = new URL("servers/far/mcp", (await serve(t, null, config, desktop.env)).url).href;
    await assert.rejects(async () => echoes(await Peer.during(t, later, SESSION)), /mcploop login/);
    assert.equal(desktop.windows.length, 1, "a server opened a browser");
  });

  test("client credentials need no window, and are used again when the token expires", async (t) => {
    const issuer = await Issuer.during(t, { lifetime: 3 });
    const { url, log } = await serve(t, issuer, ["--oauth-leeway", "0", ...ONE_CHILD]);
    const desktop = new Desktop();
    const flags = [url, "--client-credentials", "--client-id", MACHINE.id, "--client-secret-file"];
    await assert.rejects(
      async () => echoes(await desktop.connect(t, [...flags, privateFile("wrong\n")])),
      /invalid_client/,
    );
    const peer = await desktop.connect(t, [...flags, privateFile(`${MACHINE.secret}\n`)]);
    // The second call begins after the first token has expired.
    for (const ms of [3000, 0]) assert.equal(await peer.call("sleep", { ms }), `Slept ${ms} ms`);
    assert.deepEqual(new Set(issuer.grants), new Set(["client_credentials"]));
    assert.match(log.text, /principal=oauth:machine/);
    assert.deepEqual(desktop.windows, []);
  });

  test("--scope asks for more than the server names", async (t) => {
    const issuer = await Issuer.during(t);
    const principals = { "scope:admin": { allow: ["*"] }, "*": { allow: ["child__echo"] } };
    const { url } = await serve(
      t,
      issuer,
      withConfig({ mcpServers: { child: ENTRY }, mcploop: { principals } }),
    );
    assert.deepEqual(await (await new Desktop().connect(t, [url])).toolNames(), ["child__echo"]);
    const admin = await new Desktop().connect(t, [url, "--scope", "mcp", "--scope", "admin"]);
    assert.equal(await admin.call("child__sleep", { ms: 0 }), "Slept 0 ms");
  });
});
