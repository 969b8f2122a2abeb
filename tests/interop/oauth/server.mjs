// `mcploop serve` for the length of one test, and bare requests to it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";

import { eventually, setting } from "../client.mjs";
import { Log, privateFile } from "./secrets.mjs";

const CHILD = [process.execPath, join(import.meta.dirname, "../child.mjs"), "dual"];

/** The flags for one child at `/mcp`. Starting one for each client would take most of the time. */
export const ONE_CHILD = ["--shared", "--", ...CHILD];

/** The same child as an entry of a config file. */
export const ENTRY = { command: CHILD[0], args: CHILD.slice(1), mcploop: { share: "everyone" } };

/** @param {object} config */
export const withConfig = (config) => ["--config", privateFile(JSON.stringify(config))];

/** `--public-url` needs the port before the server starts. */
async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Returns its `/mcp` and its log.
 * @param {import("node:test").TestContext} test
 * @param {{url: string} | null} issuer Whose tokens it takes, if they have the scope `mcp`.
 * @param {string[]} flags
 * @param {Record<string, string>} [env]
 */
export async function serve(test, issuer, flags, env) {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const oauth = issuer
    ? ["--public-url", origin, "--oauth-issuer", issuer.url, "--oauth-scope", "mcp"]
    : [];
  const log = new Log(test, "serve");
  const args = ["serve", "-v", "--port", `${port}`, "--audit-log", new Log(test, "audit").path];
  const server = spawn(setting("MCPLOOP"), [...args, ...oauth, ...flags], {
    env: { ...process.env, ...env },
    stdio: ["ignore", log.descriptor, log.descriptor],
  });
  const exit = once(server, "exit");
  test.after(async () => {
    server.kill();
    assert.deepEqual(await exit, [0, null], log.text);
  });
  await eventually(() => server.exitCode ?? fetch(`${origin}/healthz`));
  assert.equal(server.exitCode, null, log.text);
  return { url: `${origin}/mcp`, log };
}

/**
 * @param {string} url
 * @param {string | null} token
 * @param {object | null} message With none, the request is a GET.
 * @param {string | null} [session]
 */
export function send(url, token, message, session) {
  return fetch(url, {
    method: message ? "POST" : "GET",
    headers: {
      Accept: "application/json, text/event-stream",
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(session && { "Mcp-Session-Id": session }),
    },
    body: message && JSON.stringify({ jsonrpc: "2.0", id: 1, ...message }),
    signal: AbortSignal.timeout(30_000),
  });
}

/**
 * Tries to open a session.
 * @param {string} url
 * @param {string | null} token
 */
export async function initialize(url, token) {
  const clientInfo = { name: "bare", version: "1.0.0" };
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };
  const response = await send(url, token, { method: "initialize", params });
  await response.text();
  const { status, headers } = response;
  const challenge = headers.get("WWW-Authenticate") ?? "";
  return { status, challenge, session: headers.get("Mcp-Session-Id") };
}

/** @type {(url: string, token: string | null) => Promise<number>} */
export const statusOf = async (url, token) => (await initialize(url, token)).status;
