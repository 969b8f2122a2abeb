// The reference server-filesystem, bridged at $MCP_URL and confined to $SHARED_DIR.

import assert from "node:assert/strict";
import { mkdtemp, readFile, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { describeKind, KINDS, Peer, setting } from "./client.mjs";

const url = setting("MCP_URL");
const shared = await realpath(setting("SHARED_DIR"));
const outside = await mkdtemp(`${shared}-outside-`);
await writeFile(join(outside, "private.txt"), "not shared");

for (const kind of KINDS) {
  test(`${describeKind(kind)}: server-filesystem keeps to the operator's directory`, async (t) => {
    // Given a client's roots, this server would swap its directory for them.
    const peer = await Peer.during(t, url, kind, { root: pathToFileURL(outside).href });
    const path = join(shared, `${describeKind(kind)}.txt`);
    const content = `${kind.era} é 🦀\r\n`.repeat(100_000);

    await peer.call("write_file", { path, content });
    assert.equal(await readFile(path, "utf8"), content);
    assert.equal(await peer.call("read_text_file", { path }), content);

    assert.equal(await peer.call("list_allowed_directories"), `Allowed directories:\n${shared}`);
    const denied = peer.call("read_text_file", { path: join(outside, "private.txt") });
    await assert.rejects(denied, /Access denied/);
  });
}
