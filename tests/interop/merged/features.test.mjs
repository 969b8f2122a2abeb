// All that server-everything can do, at the merged URL. $REPLICAS is set if HAProxy is in front.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { gunzipSync } from "node:zlib";

import * as types from "@modelcontextprotocol/sdk/types.js";

import { describeKind, eventually, KINDS, Peer } from "../client.mjs";
import { MERGED, post, stateless, textOf, TOKENS } from "./box.mjs";

const TAG = "#mcp-server=everything";

/** The three eras. The other suites have each SDK. */
const ERAS = KINDS.filter(({ sdk }) => sdk === 2);

for (const kind of ERAS) {
  test(describeKind(kind), async (t) => {
    const peer = await Peer.during(t, MERGED, kind);
    const client = /** @type {import("./box.mjs").Client} */ (peer.client);
    /** @type {(name: string, args: Record<string, unknown>) => Promise<any[]>} */
    const blocks = async (name, args) =>
      (await client.callTool({ name: `everything__${name}`, arguments: args })).content;
    /** @type {(uri: string) => Promise<any>} */
    const read = async (uri) => (await client.readResource({ uri })).contents[0];

    await t.test("a link, and an embedded resource, can be read", async () => {
      const [, , link] = await blocks("get-resource-links", { count: 2 });
      const [, { resource }] = await blocks("get-resource-reference", { resourceId: 5 });
      const { messages } = await client.getPrompt({
        name: "everything__resource-prompt",
        arguments: { resourceType: "Text", resourceId: "9" },
      });
      const inPrompt = /** @type {any} */ (messages[1].content).resource;
      for (const [id, { uri }] of [
        [2, link],
        [5, resource],
        [9, inPrompt],
      ]) {
        assert.equal(uri, `demo://resource/dynamic/text/${id}${TAG}`);
        const content = await read(uri);
        assert.equal(content.uri, uri);
        assert.match(content.text, new RegExp(`^Resource ${id}: `));
      }
    });

    await t.test("a template is completed, filled in and read", async () => {
      const { resourceTemplates } = await client.listResourceTemplates();
      const uri = `demo://resource/dynamic/text/{resourceId}${TAG}`;
      assert.ok(resourceTemplates.some(({ uriTemplate }) => uriTemplate === uri));
      const { completion } = await client.complete({
        ref: { type: "ref/resource", uri },
        argument: { name: "resourceId", value: "7" },
      });
      assert.deepEqual(completion.values, ["7"]);
      assert.match((await read(uri.replace("{resourceId}", "7"))).text, /^Resource 7: /);
    });

    await t.test("a URI that a server gave in its text can be read", async () => {
      assert.match((await read("demo://resource/dynamic/text/8")).text, /^Resource 8: /);
      assert.match((await read("demo://resource/static/document/features.md")).text, /^# Every/);
    });

    await t.test("a prompt's argument is completed", async () => {
      const { completion } = await client.complete({
        ref: { type: "ref/prompt", name: "everything__completable-prompt" },
        argument: { name: "department", value: "Eng" },
      });
      assert.deepEqual(completion.values, ["Engineering"]);
    });

    await t.test("progress, and a cancellation", async () => {
      const tool = "everything__trigger-long-running-operation";
      assert.match(await peer.call(tool, { duration: 0.3, steps: 3 }), /completed.*Steps: 3/);
      await eventually(() => assert.deepEqual(peer.progress, [1, 2, 3]));
      const cancel = new AbortController();
      const call = peer.call(tool, { duration: 1, steps: 10 }, { signal: cancel.signal });
      await eventually(() => assert.equal(peer.progress[3], 1));
      cancel.abort("enough");
      await assert.rejects(call, /enough/);
    });

    await t.test("sampling and elicitation", async () => {
      const sampled = await peer.call("everything__trigger-sampling-request", {
        prompt: "a haiku",
      });
      assert.match(sampled, /"text": "re: .* context: a haiku"/);
      const answered = await peer.call("everything__trigger-elicitation-request");
      assert.ok(answered.includes(`- Name: re: ${peer.questions[0]}`), answered);
    });

    // The rest is kept in one child's memory, and each stateless request may go to another replica.
    if (kind.era === "stateless" && process.env.REPLICAS) return;

    await t.test("a resource that a call makes is listed, and can be read", async () => {
      const data = "data:text/plain,packed";
      const [{ uri }] = await blocks("gzip-file-as-resource", { name: `${kind.era}.gz`, data });
      assert.equal(gunzipSync(Buffer.from((await read(uri)).blob, "base64")).toString(), "packed");
      if (kind.era === "stateless") return;
      assert.ok((await client.listResources()).resources.some((it) => it.uri === uri));
    });

    await t.test("updates come under the URI that was subscribed to", async () => {
      const uris = [`demo://resource/dynamic/text/1${TAG}`, "demo://resource/dynamic/text/2"];
      for (const uri of uris) await peer.subscribe(uri);
      assert.match(await peer.call("everything__toggle-subscriber-updates"), /^Started/);
      await eventually(() => assert.deepEqual(new Set(peer.updates), new Set(uris)));
      assert.match(await peer.call("everything__toggle-subscriber-updates"), /^Stopped/);
    });

    if (kind.era === "stateless") return;

    await t.test("logs", async () => {
      await client.setLoggingLevel("debug");
      assert.match(await peer.call("everything__toggle-simulated-logging"), /^Started/);
      await eventually(() => assert.match(peer.logs.join("\n"), /level.message/i));
      assert.match(await peer.call("everything__toggle-simulated-logging"), /^Stopped/);
    });
  });
}

describe("tasks", { concurrency: true }, () => {
  for (const era of /** @type {const} */ (["session", "sse"])) {
    test(`2025-11-25, ${era}: one asks a question, and another is cancelled`, async (t) => {
      const peer = await Peer.during(t, MERGED, { sdk: 1, era });
      const client = /** @type {import("@modelcontextprotocol/sdk/client").Client} */ (peer.client);
      const { tasks } = client.experimental;
      /** @type {unknown[]} */
      const mentioned = [];
      client.setNotificationHandler(types.TaskStatusNotificationSchema, ({ params }) => {
        mentioned.push(params.taskId);
      });
      client.setRequestHandler(types.ElicitRequestSchema, ({ params }) => {
        mentioned.push(params._meta?.[types.RELATED_TASK_META_KEY]?.taskId);
        return { action: "accept", content: { interpretation: "snake" } };
      });
      // From the list and the capabilities, the SDK learns that this tool runs as a task.
      await client.listTools();
      const name = "everything__simulate-research-query";
      const params = { name, arguments: { topic: "python", ambiguous: true } };
      /** @type {any[]} */
      const steps = [];
      for await (const step of tasks.callToolStream(params)) steps.push(step);
      assert.deepEqual([steps[0].type, steps.at(-1).type], ["taskCreated", "result"]);
      const { taskId } = steps[0].task;
      assert.match(textOf(steps.at(-1).result), /Research Report: python \(snake\)/);
      assert.equal(steps.at(-1).result._meta[types.RELATED_TASK_META_KEY].taskId, taskId);
      assert.deepEqual(new Set(mentioned), new Set([taskId]));

      const { task } = await client.request(
        { method: "tools/call", params: { ...params, task: {} } },
        types.CreateTaskResultSchema,
      );
      const listed = (await tasks.listTasks()).tasks.map((it) => it.taskId);
      assert.deepEqual(listed, [taskId, task.taskId]);
      const cancelled = await tasks.cancelTask(task.taskId);
      assert.deepEqual([cancelled.taskId, cancelled.status], [task.taskId, "cancelled"]);
    });
  }

  test("2026-07-28: each poll finds the task", async () => {
    /** @type {(method: string, params: Record<string, unknown>) => Promise<any>} */
    const ask = async (method, params) => {
      const { body } = await post(MERGED, TOKENS.worker, ...stateless(method, params));
      return JSON.parse(body).result ?? assert.fail(body);
    };
    const args = { seconds: 1, label: "it" };
    const { taskId } = await ask("tools/call", { name: "jobs__slow_compute", arguments: args });
    // More polls than there are replicas.
    for (let poll = 0; poll < 6; poll++) {
      assert.equal((await ask("tasks/get", { taskId })).taskId, taskId);
    }
    await eventually(async () => {
      assert.equal(textOf((await ask("tasks/get", { taskId })).result), "Computed it in 1 s");
    });
  });
});
