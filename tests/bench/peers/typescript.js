// `node typescript.js PORT`: the `echo` tool on the official TypeScript SDK, with plain JSON
// replies and no web framework.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const inputSchema = z.object({ text: z.string() });

function echoServer() {
  const server = new McpServer({ name: "echo", version: "1" });
  server.registerTool("echo", { inputSchema }, ({ text }) => ({
    content: [{ type: "text", text }],
  }));
  return server;
}

const stateless = toNodeHandler(
  createMcpHandler(echoServer, { legacy: "reject", responseMode: "json" }),
);

/** @type {Map<string, NodeStreamableHTTPServerTransport>} */
const sessions = new Map();

async function newSession() {
  /** @type {NodeStreamableHTTPServerTransport} */
  const transport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: true,
    onsessioninitialized: (id) => void sessions.set(id, transport),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  await echoServer().connect(transport);
  return transport;
}

const http = createServer(async (request, response) => {
  if (request.headers["mcp-protocol-version"] === "2026-07-28") {
    return stateless(request, response);
  }
  const id = request.headers["mcp-session-id"];
  const transport = typeof id === "string" ? sessions.get(id) : await newSession();
  if (!transport) return void response.writeHead(404).end();
  await transport.handleRequest(request, response);
});
http.keepAliveTimeout = 120_000;
http.listen(Number(process.argv[2]), "127.0.0.1");
