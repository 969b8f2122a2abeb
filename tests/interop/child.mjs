// The demo's tools as a stdio server made with the official 2.x SDK, so that the demo's tests
// can run through the bridge. Usage: node child.mjs dual|stateless|handshake

import { setTimeout as delay } from "node:timers/promises";

import { acceptedContent, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

/** @param {string} text */
const reply = (text) => ({ content: [{ type: /** @type {const} */ ("text"), text }] });

function createServer() {
  const server = new McpServer(
    { name: "child", version: "1.0.0" },
    { capabilities: { logging: {} } },
  );
  const takesText = { inputSchema: z.object({ text: z.string() }) };

  server.registerTool("echo", takesText, ({ text }) => reply(text));

  server.registerTool("announce", takesText, async ({ text }, { mcpReq }) => {
    await mcpReq.log("info", text);
    return reply(text);
  });

  const takesTime = { inputSchema: z.object({ ms: z.number() }) };
  server.registerTool("sleep", takesTime, async ({ ms }, { mcpReq: { signal } }) => {
    signal.addEventListener("abort", () => console.error("sleep was cancelled"));
    await delay(ms, undefined, { signal });
    return reply(`Slept ${ms} ms`);
  });

  const takesSteps = { inputSchema: z.object({ n: z.number(), ms: z.number() }) };
  server.registerTool("count", takesSteps, async ({ n, ms }, { mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    for (let progress = 1; progress <= n; progress++) {
      await delay(ms, undefined, { signal: mcpReq.signal });
      if (progressToken === undefined) continue;
      const params = { progressToken, progress, total: n };
      await mcpReq.notify({ method: "notifications/progress", params });
    }
    return reply(`Counted to ${n}`);
  });

  const takesQuestion = { inputSchema: z.object({ question: z.string() }) };
  server.registerTool("ask", takesQuestion, ({ question }, { mcpReq }) => {
    const requestedSchema = z.object({ answer: z.string() });
    const given = acceptedContent(mcpReq.inputResponses, "reply", requestedSchema);
    if (!given) {
      const inputRequests = { reply: inputRequired.elicit({ message: question, requestedSchema }) };
      return inputRequired({ inputRequests, requestState: `${process.pid}` });
    }
    if (mcpReq.requestState() !== `${process.pid}`) throw new Error("another child asked this");
    return reply(given.answer);
  });

  return server;
}

const era = process.argv[2];
if (era === "handshake") {
  await createServer().connect(new StdioServerTransport());
} else {
  serveStdio(createServer, { legacy: era === "dual" ? "serve" : "reject" });
}
