// Just enough of an npm registry to install from. Usage: node registry.mjs PORT TARBALL...

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename } from "node:path";

const [port, ...tarballs] = process.argv.slice(2);
/** @type {Map<string | undefined, string | Buffer>} */
const bodies = new Map();

for (const tarball of tarballs) {
  const text = execFileSync("tar", ["xzOf", tarball, "package/package.json"], { encoding: "utf8" });
  const manifest = JSON.parse(text);
  const { name, version } = manifest;
  const path = `/${name}/-/${basename(tarball)}`;
  const versions = {
    [version]: { ...manifest, dist: { tarball: `http://127.0.0.1:${port}${path}` } },
  };
  bodies.set(path, readFileSync(tarball));
  bodies.set(`/${name}`, JSON.stringify({ name, "dist-tags": { latest: version }, versions }));
}

createServer(({ url }, response) => {
  response.writeHead(bodies.has(url) ? 200 : 404).end(bodies.get(url));
}).listen(Number(port), "127.0.0.1");
process.on("SIGTERM", () => process.exit());
