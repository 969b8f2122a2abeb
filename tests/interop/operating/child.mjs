// A stdio server that tells which process it is, and shows what its client has asked to hear.
// Usage: node child.mjs dual|handshake EDITION

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [era, edition] = process.argv.slice(2);

/** @param {string} text */
const reply = (text) => ({ content: [{ type: /** @type {const} */ ("text"), text }] });

function createServer() {
  const capabilities = { logging: {}, resources: { subscribe: true } };
  const server = new McpServer({ name: "child", version: edition }, { capabilities });
  const subscribed = new Set();
  server.server.setRequestHandler("resources/subscribe", ({ params }) => {
    subscribed.add(params.uri);
    return {};
  });

  server.registerTool("edition", {}, () => reply(edition));
  server.registerTool("pid", {}, () => reply(`${process.pid}`));
  // A new tool in each edition, for a list that must not come from memory.
  server.registerTool(`since-${edition}`, {}, () => reply(edition));

  const takesText = { inputSchema: z.object({ text: z.string() }) };
  server.registerTool("stir", takesText, async ({ text }, { mcpReq }) => {
    await mcpReq.log("info", `info: ${text}`);
    await mcpReq.log("error", `error: ${text}`);
    // Under 2026-07-28 the SDK keeps the subscriptions, and drops an update that nobody wants.
    const uri = `test://${text}`;
    if (mcpReq.envelope || subscribed.has(uri)) await server.server.sendResourceUpdated({ uri });
    return reply(text);
  });

  return server;
}

if (era === "handshake") {
  await createServer().connect(new StdioServerTransport());
} else {
  serveStdio(createServer);
}
