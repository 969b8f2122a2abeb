// Each feature of the C library, from the official TypeScript clients to the Python host's notes.
// The server at $MCP_URL takes $MCP_TOKEN, which is Ann's and may write, and "reader".

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { describeKind, eventually, KINDS, Peer, setting } from "../interop/client.mjs";

const url = setting("MCP_URL");
const TEXT = 'a "note"\n é 🦀';

/**
 * A fetch that shows `token`, and keeps each response's status and challenge.
 * @param {string} token
 * @param {string[]} seen
 * @returns {typeof fetch}
 */
const showing = (token, seen) => async (input, init) => {
  const headers = new Headers(init?.headers);
  headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(input, { ...init, headers });
  seen.push(`${response.status} ${response.headers.get("WWW-Authenticate")}`);
  return response;
};

for (const kind of KINDS) {
  const name = `${kind.era}-${kind.sdk}`;
  const uri = `notes://note/${name}`;

  describe(describeKind(kind), () => {
    test("a tool has annotations, and a result that fits its output schema", async (t) => {
      const { client } = await Peer.during(t, url, kind);
      const write = (await client.listTools()).tools.find((tool) => tool.name === "write");
      assert.deepEqual(write?.annotations, { idempotentHint: true, openWorldHint: false });
      assert.deepEqual(write?.outputSchema?.required, ["notes"]);
      const result = await client.callTool({ name: "write", arguments: { name, text: TEXT } });
      assert.deepEqual(result.structuredContent, { notes: 1 });
    });

    test("resources and templates are listed and read", async (t) => {
      const { client } = await Peer.during(t, url, kind);
      assert.equal((await client.listResources()).resources[0].uri, "notes://index");
      const [template] = (await client.listResourceTemplates()).resourceTemplates;
      assert.equal(template.uriTemplate, "notes://note/{name}");
      const { contents } = await client.readResource({ uri });
      assert.deepEqual(contents, [{ uri, mimeType: "text/plain", text: TEXT }]);
      await assert.rejects(client.readResource({ uri: `${uri}-not` }), /no such note/);
    });

    test("a subscriber hears of another client's change", async (t) => {
      const [listener, writer] = [await Peer.during(t, url, kind), await Peer.during(t, url, kind)];
      await listener.subscribe(uri);
      await writer.call("write", { name, text: TEXT });
      await eventually(() => assert.deepEqual(listener.updates, [uri]));
    });

    test("a prompt is filled in, and its argument and a template's are completed", async (t) => {
      const { client } = await Peer.during(t, url, kind);
      assert.equal((await client.listPrompts()).prompts[0].arguments?.[0].required, true);
      const { messages } = await client.getPrompt({ name: "review", arguments: { name } });
      assert.deepEqual(messages[0].content, { type: "text", text: `Review this note: ${TEXT}` });
      for (const ref of /** @type {const} */ ([
        { type: "ref/prompt", name: "review" },
        { type: "ref/resource", uri: "notes://note/{name}" },
      ])) {
        /** @param {string} value */
        const complete = async (value) =>
          (await client.complete({ ref, argument: { name: "name", value } })).completion.values;
        assert.deepEqual([await complete("s"), await complete("x")], [[name], []]);
      }
    });

    test("the model, the roots and a page are asked for, and a log arrives", async (t) => {
      const options = { root: "file:///work", urls: [] };
      const peer = await Peer.during(t, url, kind, options);
      assert.equal(await peer.call("summarize", { name }, { logs: true }), `re: Sum up: ${TEXT}`);
      await eventually(() => assert.deepEqual(peer.logs, ["Written by mirror"]));
      assert.equal(await peer.call("roots"), "file:///work");
      assert.equal(await peer.call("sign_in"), "On the way");
      assert.match(options.urls.join(" "), /^https:\/\/notes.example\/sign-in\?nonce=\w+$/);
    });

    test("a call reads its grant and its headers", async (t) => {
      const peer = await Peer.during(t, url, kind);
      const grant = { principal: "ann", scopes: "write", claims: { org: 7 } };
      assert.deepEqual(JSON.parse(await peer.call("whoami")), {
        ...grant,
        host: new URL(url).host,
      });
    });

    test("a wrong or expired token gets 401, and a missing scope 403", async (t) => {
      for (const token of ["wrong", "expired"]) {
        /** @type {string[]} */ const seen = [];
        await assert.rejects(Peer.connect(url, kind, { fetch: showing(token, seen) }));
        assert.match(seen[0], /^401 Bearer .*invalid_token/);
      }
      /** @type {string[]} */ const seen = [];
      const reader = await Peer.during(t, url, kind, { fetch: showing("reader", seen) });
      const refusal = await reader.call("write", { name, text: "" }).then(assert.fail, String);
      // HTTP+SSE has accepted a POST before its call runs.
      if (kind.era === "sse") assert.match(refusal, /lacks the scope write/);
      else assert.match(seen.join("\n"), /^403 Bearer .*insufficient_scope.*scope="write"/m);
    });

    test("the user is asked before a note is deleted", async (t) => {
      const unsure = await Peer.during(t, url, kind, { answer: () => "no" });
      assert.equal(await unsure.call("delete", { name }), "Kept");
      const sure = await Peer.during(t, url, kind, { answer: () => name });
      assert.equal(await sure.call("delete", { name }), "Deleted");
      assert.deepEqual(sure.questions, [`Type ${name} to delete it`]);
    });
  });
}
