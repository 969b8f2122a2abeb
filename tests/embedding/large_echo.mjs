// Has the tool `echo` return this many bytes to the official client.
//
//   node large_echo.mjs URL BYTES

import assert from "node:assert/strict";

import { Peer } from "../interop/client.mjs";

const [url, bytes] = process.argv.slice(2);
const text = "".padEnd(Number(bytes), "0123456789abcdefg");

const peer = await Peer.connect(url, { sdk: 2, era: "stateless" });
try {
  assert.ok((await peer.call("echo", { text })) === text, "the text came back changed");
  console.log(`ok: echo returned ${bytes} bytes`);
} finally {
  await peer.close();
}
