// The Inspector's command line, which is at $INSPECTOR. Each command is a connection of its own.

import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

import { setting } from "../client.mjs";
import { BOX, callEach, CALLS, MERGED, TOKENS } from "./box.mjs";

for (const [path, era, calls] of /** @type {const} */ ([
  ["mcp", "legacy", CALLS],
  ["mcp", "modern", CALLS.slice(0, 1)],
  ["sse", "legacy", CALLS.slice(0, 1)],
])) {
  /** @param {string[]} words */
  const inspect = async (...words) => {
    const { stdout } = await promisify(execFile)(
      setting("INSPECTOR"),
      [
        ...["--cli", new URL(path, MERGED).href, "--protocol-era", era, "--quiet"],
        ...["--header", `Authorization: Bearer ${TOKENS.member}`, "--method", ...words],
      ],
      // It keeps its settings in the home folder.
      { env: { PATH: process.env.PATH, HOME: BOX }, timeout: 120_000 },
    );
    return JSON.parse(stdout);
  };

  test(`/${path}, ${era}: it lists and calls`, async () => {
    const { tools } = await inspect("tools/list");
    await callEach(
      tools,
      (name, args) =>
        inspect("tools/call", "--tool-name", name, "--tool-args-json", JSON.stringify(args)),
      calls,
    );
  });
}
