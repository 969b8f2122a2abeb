// For each revision, an official TypeScript SDK whose newest revision it is. Each checks what it is
// sent against its own idea of the protocol, and knows nothing of later revisions.

import assert from "node:assert/strict";
import { after, before, describe } from "node:test";

import * as v2 from "@modelcontextprotocol/client";

import { HEADERS, setting } from "../client.mjs";

/** @typedef {"sse" | "session" | "stateless"} Era */

/** @type {[revision: string, sdk: string, eras: Era[]][]} */
const SDKS = [
  ["2024-11-05", "sdk-2024-11-05", ["sse"]],
  ["2025-03-26", "sdk-2025-03-26", ["session", "sse"]],
  ["2025-06-18", "sdk-2025-06-18", ["session", "sse"]],
  ["2025-11-25", "@modelcontextprotocol/sdk", ["session", "sse"]],
  ["2026-07-28", "@modelcontextprotocol/client", ["stateless"]],
];

const NOTIFICATIONS = {
  "notifications/message": "LoggingMessageNotificationSchema",
  "notifications/progress": "ProgressNotificationSchema",
  "notifications/prompts/list_changed": "PromptListChangedNotificationSchema",
  "notifications/resources/list_changed": "ResourceListChangedNotificationSchema",
  "notifications/resources/updated": "ResourceUpdatedNotificationSchema",
  "notifications/tools/list_changed": "ToolListChangedNotificationSchema",
};

/**
 * Defines a suite for each revision and transport. It fails if its SDK has reported any error.
 * @param {(peer: RevisionPeer) => void} defineTests
 */
export function forEachRevision(defineTests) {
  for (const [revision, sdk, eras] of SDKS) {
    for (const era of eras) {
      describe(`${revision}, ${era}`, () => {
        const peer = new RevisionPeer(revision, era);
        before(() => peer.connect(sdk, new URL(setting("MCP_URL"))));
        defineTests(peer);
        after(() => peer.close());
      });
    }
  }
}

export class RevisionPeer {
  /** @type {any} */ client;
  /** @type {any} */ #transport;
  /** @type {string[]} */ #errors = [];
  /** @type {{method: string, params: any}[]} */ #received = [];

  /**
   * @param {string} revision
   * @param {Era} era
   */
  constructor(revision, era) {
    this.revision = revision;
    this.era = era;
  }

  /** @param {string} revision */
  knows = (revision) => this.revision >= revision;

  /**
   * @param {string} sdk
   * @param {URL} url
   */
  async connect(sdk, url) {
    const info = { name: "revisions", version: "1.0.0" };
    /** @type {Record<string, Record<string, {}>>} */
    const capabilities = this.knows("2025-11-25")
      ? { roots: {}, sampling: { tools: {} }, elicitation: { form: {}, url: {} } }
      : { roots: {}, sampling: {}, ...(this.knows("2025-06-18") && { elicitation: {} }) };
    const settings = {
      requestInit: { headers: HEADERS },
      // The oldest SDKs do not send those with the GET of HTTP+SSE.
      eventSourceInit: {
        fetch: (/** @type {URL} */ url, /** @type {RequestInit} */ init) =>
          fetch(url, { ...init, headers: { Accept: "text/event-stream", ...HEADERS } }),
      },
    };
    let types, negotiated;
    if (this.era === "stateless") {
      this.client = new v2.Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
      this.#transport = new v2.StreamableHTTPClientTransport(url, settings);
    } else {
      types = await import(`${sdk}/types.js`);
      assert.equal(types.LATEST_PROTOCOL_VERSION, this.revision);
      this.client = new (await import(`${sdk}/client/index.js`)).Client(info, { capabilities });
      this.#transport =
        this.era === "sse"
          ? new (await import(`${sdk}/client/sse.js`)).SSEClientTransport(
              new URL("sse", url),
              settings,
            )
          : new (await import(`${sdk}/client/streamableHttp.js`)).StreamableHTTPClientTransport(
              url,
              settings,
            );
      // 1.x does not tell what was agreed.
      const request = this.client.request.bind(this.client);
      this.client.request = async (/** @type {any} */ message, /** @type {any[]} */ ...rest) => {
        const result = await request(message, ...rest);
        if (message.method === "initialize") negotiated = result.protocolVersion;
        return result;
      };
    }
    this.#setHandlers(types);
    this.client.onerror = (/** @type {Error} */ error) => this.#errors.push(error.message);
    await this.client.connect(this.#transport);
    assert.equal(negotiated ?? this.client.getNegotiatedProtocolVersion(), this.revision);
  }

  /** @param {any} types 1.x names a handler by its schema in these, and 2.x by its method. */
  #setHandlers(types) {
    for (const [method, schema] of Object.entries(NOTIFICATIONS)) {
      this.client.setNotificationHandler(types?.[schema] ?? method, (/** @type {any} */ note) => {
        this.#received.push(note);
      });
    }
    /** @type {(method: string, schema: string, answer: (params: any) => object) => void} */
    const answer = (method, schema, answer) =>
      this.client.setRequestHandler(types?.[schema] ?? method, (/** @type {any} */ request) => {
        this.#received.push(request);
        return answer(request.params);
      });
    answer("roots/list", "ListRootsRequestSchema", () => ({ roots: [{ uri: "file:///root" }] }));
    answer("sampling/createMessage", "CreateMessageRequestSchema", () => ({
      role: "assistant",
      model: "fixed",
      content: { type: "text", text: "sampled" },
    }));
    if (this.knows("2025-06-18")) answer("elicitation/create", "ElicitRequestSchema", fillIn);
  }

  /**
   * The parameters of each request or notification of one method that the SDK has accepted.
   * @param {string} method
   */
  received(method) {
    return this.#received.filter((it) => it.method === method).map(({ params }) => params);
  }

  /**
   * Calls a tool, and asks for its progress and logs.
   * @param {string} name
   * @returns {Promise<any>}
   */
  call(name, args = {}) {
    const options = { onprogress: () => {}, timeout: 30_000 };
    const params = { name, arguments: args };
    return this.era === "stateless"
      ? this.client.callTool({ ...params, _meta: { [v2.LOG_LEVEL_META_KEY]: "info" } }, options)
      : this.client.callTool(params, undefined, options);
  }

  async close() {
    const errors = [...this.#errors];
    try {
      await this.#transport?.terminateSession?.();
    } finally {
      await this.client?.close();
    }
    assert.deepEqual(errors, []);
  }
}

/**
 * Accepts an elicitation, with the first choice or a fixed value in each field.
 * @param {any} params
 */
function fillIn({ requestedSchema }) {
  if (!requestedSchema) return { action: "accept" };
  /** @type {(field: any) => unknown} */
  const valueOf = (field) => {
    if (field.type === "array") return [valueOf(field.items)];
    const choice = field.enum?.[0] ?? (field.oneOf ?? field.anyOf)?.[0].const;
    return choice ?? { string: "typed", boolean: true }[String(field.type)] ?? 1;
  };
  const fields = Object.entries(requestedSchema.properties);
  const content = Object.fromEntries(fields.map(([name, field]) => [name, valueOf(field)]));
  return { action: "accept", content };
}
