// The body of ./call.

import assert from "node:assert/strict";

import { KINDS, Peer } from "./client.mjs";

const [url, tool, args, expected, ...eras] = process.argv.slice(2);
const pattern = /^\/(.+)\/$/s.exec(expected)?.[1];

for (const era of eras.length ? eras : ["stateless", "session", "sse"]) {
  const kind = KINDS.find((kind) => kind.era === era) ?? assert.fail(`${era} is not an era`);
  const peer = await Peer.connect(url, kind);
  try {
    assert.ok((await peer.toolNames()).includes(tool), `${tool} is not listed`);
    const text = await peer.call(tool, JSON.parse(args));
    if (pattern) assert.match(text, new RegExp(pattern));
    else assert.equal(text, expected);
    console.log(`ok: ${era}: ${tool} returned ${JSON.stringify(text)}`);
  } finally {
    await peer.close();
  }
}
