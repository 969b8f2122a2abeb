#!/usr/bin/env node
// A browser for $BROWSER: it follows redirects with cookies, on loopback only. It adds a line to
// the file $WINDOWS, if that is set. With CALLBACK it stops at that address, and prints the URL.
// Usage: browser.mjs URL [CALLBACK]

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";

/**
 * Returns the last URL.
 * @param {URL} url
 * @param {string} [callback]
 */
export async function visit(url, callback) {
  /** @type {Map<string, string>} */
  const cookies = new Map();
  for (let hops = 0; hops < 10; hops++) {
    if (callback && url.href.startsWith(callback)) return url;
    assert.match(url.hostname, /^(127\.0\.0\.1|localhost)$/);
    const response = await fetch(url, {
      redirect: "manual",
      headers: { Cookie: [...cookies.values()].join("; ") },
      signal: AbortSignal.timeout(60_000),
    });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    const page = await response.text();
    const location = response.headers.get("Location");
    if (!location) {
      assert.ok(response.ok && !callback, `${url.pathname}: ${response.status} ${page}`);
      return url;
    }
    url = new URL(location, url);
  }
  assert.fail("too many redirects");
}

if (process.argv[1] === import.meta.filename) {
  const [url, callback] = process.argv.slice(2);
  if (process.env.WINDOWS) appendFileSync(process.env.WINDOWS, `${url}\n`);
  const last = await visit(new URL(url), callback);
  if (callback) console.log(last.href);
}
