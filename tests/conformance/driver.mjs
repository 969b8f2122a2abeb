// driver.mjs REVISION URL: makes the calls of one client scenario, as a stdio client of that
// revision, through `$MCPLOOP connect URL`. All that is about HTTP is left to the bridge.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { StdioClient } from "./stdio.mjs";

const [revision, url] = process.argv.slice(2);
const { MCPLOOP = "mcploop", MCP_CONFORMANCE_SCENARIO = "" } = process.env;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const folder = mkdtempSync(join(process.env.SCRATCH ?? assert.fail("no $SCRATCH"), "driver-"));
process.env.MCPLOOP_LOGIN_DIR = join(folder, "logins");
// The suite's issuer sends the browser straight back.
process.env.BROWSER = "curl --silent --location --noproxy * --max-time 20";
const client = new StdioClient(revision, [MCPLOOP, "connect", url, ...loginFlags()]);

/** What the user of such a server would have been told. */
function loginFlags() {
  /** @type {(flag: string, text: string) => string[]} */
  const inFile = (flag, text) => {
    writeFileSync(join(folder, "secret"), text);
    return [flag, join(folder, "secret")];
  };
  const flags = [];
  if (context.client_id) flags.push("--client-id", context.client_id);
  if (context.client_secret) flags.push(...inFile("--client-secret-file", context.client_secret));
  if (context.private_key_pem) flags.push(...inFile("--client-key-file", context.private_key_pem));
  if (MCP_CONFORMANCE_SCENARIO.includes("client-credentials")) flags.push("--client-credentials");
  if (MCP_CONFORMANCE_SCENARIO === "auth/basic-cimd")
    flags.push("--client-metadata-url", "https://conformance-test.local/client-metadata.json");
  return flags;
}

/** @returns {Promise<{name: string, inputSchema: object}[]>} */
const listTools = async () => (await client.request("tools/list")).tools;

/** @param {object} [args] */
async function callEveryTool(args) {
  const texts = [];
  for (const { name } of await listTools()) texts.push(await client.call(name, args));
  return texts;
}

/** Checking a skill is a host's duty. For that, the bridge must pass its entry and files intact. */
async function loadSkill() {
  const [{ frontmatter, resources }] = (await client.request("skills/list")).skills;
  for (const [at, { uri, digest, size }] of resources.entries()) {
    const [{ text }] = (await client.request("resources/read", { uri })).contents;
    if (Buffer.byteLength(text) !== size) return "wrong size";
    if (`sha256:${createHash("sha256").update(text).digest("hex")}` !== digest)
      return "wrong digest";
    const lines = Object.entries(frontmatter).map(([key, value]) => `${key}: ${value}\n`);
    if (at === 0 && !text.startsWith(`---\n${lines.join("")}---`)) return "wrong frontmatter";
  }
  return "loaded";
}

/** @type {Record<string, () => Promise<unknown>>} */
const SCENARIOS = {
  initialize: listTools,
  "request-metadata": listTools,
  "json-schema-ref-no-deref": listTools,
  "elicitation-sep1034-client-defaults": callEveryTool,
  "http-invalid-tool-headers": () => callEveryTool({ region: "us-west1" }),

  async tools_call() {
    assert.deepEqual(await callEveryTool({ a: 2, b: 3 }), ["The sum of 2 and 3 is 5"]);
  },

  async "sse-retry"() {
    assert.deepEqual(await callEveryTool(), ["Reconnection test completed successfully"]);
  },

  async "sep-2322-client-request-state"() {
    await listTools();
    const unrelated = () => client.call("test_mrtr_unrelated");
    assert.equal(await client.call("test_mrtr_echo_state", {}, unrelated), "echo-state-ok");
    assert.equal(await client.call("test_mrtr_no_state"), "no-state-ok");
    assert.equal(await client.call("test_mrtr_no_result_type"), "no-result-type-test-ok");
  },

  async "http-standard-headers"() {
    await callEveryTool();
    const [{ uri }] = (await client.request("resources/list")).resources;
    await client.request("resources/read", { uri });
    const [{ name }] = (await client.request("prompts/list")).prompts;
    await client.request("prompts/get", { name });
  },

  async "http-custom-headers"() {
    await listTools();
    for (const call of context.toolCalls) await client.call(call.name, call.arguments);
  },

  async "json-schema-2020-12-preservation"() {
    const tool = (await listTools()).find(({ name }) => name === "json_schema_2020_12_tool");
    await client.call("json_schema_echo", { schema: tool?.inputSchema });
  },

  "sep-2640-client-no-prefetch": () => client.request("skills/list"),
  "sep-2640-client-verify-digest": async () => assert.equal(await loadSkill(), "wrong digest"),
  "sep-2640-client-verify-size": async () => assert.equal(await loadSkill(), "wrong size"),
  "sep-2640-client-verify-frontmatter": async () =>
    assert.equal(await loadSkill(), "wrong frontmatter"),
};

/** The logins that must fail, each with the words of its error. */
const REFUSALS = new Map([
  ["auth/resource-mismatch", /metadata is that of another resource/],
  ["auth/metadata-issuer-mismatch", /is that of the issuer/],
  ["auth/iss-supported-missing", /does not name its issuer/],
  ["auth/iss-wrong-issuer", /from another issuer/],
  ["auth/iss-unexpected", /from another issuer/],
  ["auth/iss-normalized", /from another issuer/],
  ["auth/scope-retry-limit", /403/],
]);

async function callWithLogin() {
  await client.greet();
  assert.deepEqual(await callEveryTool(), ["test"]);
}

// The suite's own time limit ends only the shell that started this.
setTimeout(() => assert.fail("the scenario has not ended in 20 s"), 20_000).unref();

if (MCP_CONFORMANCE_SCENARIO.startsWith("auth/")) {
  const refusal = REFUSALS.get(MCP_CONFORMANCE_SCENARIO);
  await (refusal ? assert.rejects(callWithLogin, refusal) : callWithLogin());
} else {
  assert.ok(MCP_CONFORMANCE_SCENARIO in SCENARIOS, `no calls for ${MCP_CONFORMANCE_SCENARIO}`);
  await client.greet();
  await SCENARIOS[MCP_CONFORMANCE_SCENARIO]();
}
await client.close();
console.log("finished");
