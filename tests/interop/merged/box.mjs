// What tests/deploy/merged has prepared: the servers, a call to each, and the principals' tokens.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { setting } from "../client.mjs";

/**
 * @typedef {{server: string, tool: string, args: Record<string, unknown>, expected: string}} Call
 * @typedef {import("@modelcontextprotocol/client").Client} Client
 */

export const BOX = setting("BOX");
export const MERGED = setting("MCP_URL");

/** @param {string} name */
export const readJson = (name) => JSON.parse(readFileSync(join(BOX, `${name}.json`), "utf8"));

/** @type {Call[]} */
export const CALLS = readJson("calls");
export const SERVERS = CALLS.map(({ server }) => server);

/** @type {Record<"member" | "reader" | "worker" | "owner", string>} */
export const TOKENS = Object.fromEntries(
  readFileSync(join(setting("ETC"), "tokens"), "utf8")
    .split("\n")
    .map((line) => line.split(" ")),
);

/** @param {{content: any[]}} result */
export const textOf = ({ content }) => content.map((block) => block.text ?? "").join("\n");

/**
 * Checks that a list has tools of every server and of no other, and calls one of each.
 * @param {{name: string}[]} tools
 * @param {(name: string, args: Call["args"]) => Promise<any>} call
 */
export async function callEach(tools, call, calls = CALLS) {
  const names = tools.map(({ name }) => name);
  assert.deepEqual(new Set(names.map((name) => name.split("__")[0])), new Set(SERVERS));
  for (const { server, tool, args, expected } of calls) {
    const name = `${server}__${tool}`;
    assert.ok(names.includes(name), `${name} is not listed`);
    const result = await call(name, args);
    assert.ok(!result.isError && textOf(result).includes(expected), `${name}: ${textOf(result)}`);
  }
}

/**
 * Posts a body as it is, for what no SDK would send.
 * @param {string} url
 * @param {string} token
 * @param {Record<string, string>} headers
 * @param {string} body
 */
export async function post(url, token, headers, body) {
  const response = await fetch(url, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${token}`,
      Accept: "application/json",
      "Content-Type": "application/json",
      ...headers,
    },
    body,
    signal: AbortSignal.timeout(60_000),
  });
  return { status: response.status, headers: response.headers, body: await response.text() };
}

/**
 * The headers and body of a 2026-07-28 request from a client that knows tasks.
 * @param {string} method
 * @param {Record<string, any>} params
 * @returns {[Record<string, string>, string]}
 */
export function stateless(method, params) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {
      extensions: { "io.modelcontextprotocol/tasks": {} },
    },
  };
  const headers = {
    "Mcp-Protocol-Version": "2026-07-28",
    "Mcp-Method": method,
    "Mcp-Name": params.name ?? params.taskId,
  };
  return [headers, JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } })];
}
