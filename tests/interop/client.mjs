// The official TypeScript clients behind one interface, so that a test is written once for every
// SDK and era. A bearer token, if the server needs one, comes from $MCP_TOKEN.

import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as SseV1 } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as StreamableV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

/**
 * @typedef {object} Kind
 * @property {1 | 2} sdk
 * @property {"sse" | "session" | "stateless"} era
 * @property {string} [offer] The one revision to offer in `initialize` (2.x only).
 *
 * @typedef {object} Options
 * @property {typeof fetch} [fetch] Lets a test watch the HTTP requests.
 * @property {(question: string) => string | Promise<string>} [answer] Answers an elicitation.
 * @property {string[]} [urls] Takes the URLs of elicitations, which are then declared and accepted.
 * @property {string} [token] In place of $MCP_TOKEN.
 * @property {string} [root] A root to declare, as a file URL.
 * @property {string[]} [command] A stdio server to start, in place of the URL.
 * @property {Record<string, string>} [env] More variables for that server.
 * @property {number} [stderr] A file descriptor for its stderr.
 * @property {any} [authProvider] Lets the SDK log in.
 */

/** @type {Kind[]} */
export const KINDS = [
  { sdk: 2, era: "stateless" },
  { sdk: 2, era: "session" },
  { sdk: 2, era: "sse" },
  { sdk: 1, era: "session" },
  { sdk: 1, era: "sse" },
];

export const HEADERS = /** @type {Record<string, string>} */ (
  process.env.MCP_TOKEN ? { Authorization: `Bearer ${process.env.MCP_TOKEN}` } : {}
);

/** @param {Kind} kind */
export const describeKind = ({ sdk, era }) => `TypeScript ${sdk}.x, ${era}`;

/** @param {string} name */
export const setting = (name) => process.env[name] ?? assert.fail(`${name} is not set`);

/**
 * Retries `check` until it stops throwing, for at most `seconds`.
 * @param {() => unknown} check
 */
export async function eventually(check, seconds = 30) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await delay(25)) {
    try {
      return await check();
    } catch {
      // Only the last attempt's failure is reported.
    }
  }
  return check();
}

/**
 * One sample of the /metrics beside `url`, or 0 for a counter that has yet to count.
 * @param {string} url
 * @param {string} sample
 */
export async function metric(url, sample) {
  const response = await fetch(new URL("/metrics", url), { headers: HEADERS });
  assert.equal(response.status, 200);
  const lines = (await response.text()).split("\n");
  return Number(lines.find((line) => line.startsWith(`mcploop_${sample} `))?.split(" ")[1] ?? 0);
}

/** A connected client, and what the server has told it. */
export class Peer {
  /** @type {string[]} */ errors = [];
  /** @type {unknown[]} */ logs = [];
  /** @type {number[]} */ progress = [];
  /** @type {string[]} */ questions = [];
  /** @type {string[]} */ updates = [];

  /**
   * @param {string} url The server's `/mcp`. HTTP+SSE uses the `/sse` beside it.
   * @param {Kind} kind
   * @param {Options} [options]
   */
  static async connect(url, kind, options = {}) {
    const peer = new Peer(url, kind, options);
    try {
      await peer.client.connect(/** @type {any} */ (peer.transport));
      const isStateless = peer.version === "2026-07-28";
      assert.equal(isStateless, kind.era === "stateless", `negotiated ${peer.version}`);
    } catch (error) {
      await peer.client.close();
      throw error;
    }
    return peer;
  }

  /**
   * Connects for the length of one test.
   * @param {import("node:test").TestContext} test
   * @param {Parameters<typeof Peer.connect>} rest
   */
  static async during(test, ...rest) {
    const peer = await Peer.connect(...rest);
    test.after(() => peer.close());
    return peer;
  }

  /**
   * @param {string} url
   * @param {Kind} kind
   * @param {Options} options
   */
  constructor(url, kind, options) {
    const { command, fetch, root, token, urls, answer = (question) => `re: ${question}` } = options;
    const { sdk, era, offer } = kind;
    const info = { name: "interop", version: "1.0.0" };
    const elicitation = { form: {}, ...(urls && { url: {} }) };
    const capabilities = { elicitation, sampling: {}, ...(root && { roots: {} }) };
    const headers = token ? { Authorization: `Bearer ${token}` } : HEADERS;
    const settings = { fetch, authProvider: options.authProvider, requestInit: { headers } };
    const Sse = sdk === 1 ? SseV1 : v2.SSEClientTransport;
    const Streamable = sdk === 1 ? StreamableV1 : v2.StreamableHTTPClientTransport;
    const Stdio = sdk === 1 ? StdioV1 : StdioV2;
    this.era = era;
    if (command) {
      const env = /** @type {Record<string, string>} */ ({ ...process.env, ...options.env });
      const { stderr } = options;
      this.transport = new Stdio({ command: command[0], args: command.slice(1), env, stderr });
    } else if (era === "sse") {
      this.transport = new Sse(new URL("sse", url), settings);
    } else {
      this.transport = new Streamable(new URL(url), settings);
    }
    this.client =
      sdk === 1
        ? new ClientV1(info, { capabilities })
        : new v2.Client(info, {
            capabilities,
            versionNegotiation: { mode: era === "stateless" ? "auto" : "legacy" },
            ...(offer && { supportedProtocolVersions: [offer] }),
          });

    this.client.onerror = (error) => this.errors.push(error.message);
    this.#on(types.LoggingMessageNotificationSchema, ({ data }) => this.logs.push(data));
    this.#on(types.ResourceUpdatedNotificationSchema, ({ uri }) => this.updates.push(uri));
    // In place of `onprogress`, which misses a report that arrives in one read with the result.
    this.#on(types.ProgressNotificationSchema, ({ progress }) => this.progress.push(progress));
    this.#on(types.ElicitRequestSchema, async ({ message, requestedSchema, url }) => {
      this.questions.push(message);
      if (url && urls) {
        urls.push(url);
        return { action: "accept" };
      }
      return {
        action: "accept",
        content: { [requestedSchema.required[0]]: await answer(message) },
      };
    });
    this.#on(types.CreateMessageRequestSchema, ({ messages }) => ({
      role: "assistant",
      model: "mirror",
      content: { type: "text", text: `re: ${messages[0].content.text}` },
    }));
    if (root) this.#on(types.ListRootsRequestSchema, () => ({ roots: [{ uri: root }] }));
  }

  /**
   * 1.x names a handler by its schema, and 2.x by its method.
   * @param {{shape: {method: {value: string}}}} schema
   * @param {(params: any) => unknown} handler
   */
  #on(schema, handler) {
    const method = schema.shape.method.value;
    const client = /** @type {any} */ (this.client);
    const set = method.startsWith("notifications/")
      ? "setNotificationHandler"
      : "setRequestHandler";
    client[set](client instanceof ClientV1 ? schema : method, (/** @type {any} */ { params }) =>
      handler(params),
    );
  }

  /** The negotiated revision. 1.x does not tell it, and speaks only the handshake era. */
  get version() {
    return this.client instanceof v2.Client
      ? this.client.getNegotiatedProtocolVersion()
      : undefined;
  }

  get sessionId() {
    return "sessionId" in this.transport ? this.transport.sessionId : undefined;
  }

  async toolNames() {
    return (await this.client.listTools()).tools.map(({ name }) => name);
  }

  /**
   * Calls a tool and returns its text. A tool error is thrown.
   * @param {string} name
   * @param {Record<string, unknown>} args
   * @param {{signal?: AbortSignal, logs?: boolean}} [options] A stateless call must ask for logs.
   */
  async call(name, args = {}, { signal, logs } = {}) {
    const meta = logs && this.era === "stateless" && { _meta: { [v2.LOG_LEVEL_META_KEY]: "info" } };
    const params = { name, arguments: args, ...meta };
    const options = { signal, onprogress: () => {} };
    const result = /** @type {v2.CallToolResult} */ (
      await (this.client instanceof ClientV1
        ? this.client.callTool(params, undefined, options)
        : this.client.callTool(params, options))
    );
    const text = result.content
      .map((block) => (block.type === "text" ? block.text : ""))
      .join("\n");
    if (result.isError) throw new Error(`tool error: ${text}`);
    return text;
  }

  /** @param {string} uri */
  async subscribe(uri) {
    if (this.client instanceof v2.Client && this.era === "stateless") {
      const { honoredFilter } = await this.client.listen({ resourceSubscriptions: [uri] });
      assert.deepEqual(honoredFilter.resourceSubscriptions, [uri]);
    } else {
      await this.client.subscribeResource({ uri });
    }
  }

  /** Ends the session with a DELETE, if there is one, and disconnects. */
  async close() {
    try {
      if ("terminateSession" in this.transport) await this.transport.terminateSession();
    } finally {
      await this.client.close();
    }
  }
}
