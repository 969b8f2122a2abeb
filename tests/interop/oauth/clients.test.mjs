// From a 401 to a tool call by the SDKs' own OAuth code, on every kind of route.

import assert from "node:assert/strict";
import { test } from "node:test";

import { describeKind, KINDS } from "../client.mjs";
import { Issuer } from "./issuer.mjs";
import { Login } from "./login.mjs";
import { ENTRY, ONE_CHILD, serve, withConfig } from "./server.mjs";

test("the TypeScript clients log in", async (t) => {
  const issuer = await Issuer.during(t, { path: "/realms/team" });
  const single = await serve(t, issuer, ONE_CHILD);
  const merged = await serve(t, issuer, withConfig({ mcpServers: { "my child": ENTRY } }));
  const routes = [
    ["one server", single.url, "echo"],
    ["the merged URL", merged.url, "my_child__echo"],
    ["a named server", new URL("servers/my%20child/mcp", merged.url).href, "echo"],
  ];
  for (const [route, url, tool] of routes) {
    for (const kind of KINDS) {
      await t.test(`${describeKind(kind)}: ${route}`, async (t) => {
        const login = new Login();
        const peer = await login.connect(t, url, kind);
        assert.equal(await peer.call(tool, { text: "hi" }), "hi");
        assert.equal(login.windows.length, 1);
        assert.deepEqual(peer.errors, []);
      });
    }
  }
});
