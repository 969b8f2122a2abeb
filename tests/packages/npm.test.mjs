// Which package npm installs on each platform, and what the launcher says when there is none.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { install } from "./install.mjs";

/** @param {string} modules */
const packagesIn = (modules) => readdirSync(modules).filter((name) => !name.startsWith("."));

/**
 * Runs the launcher in a Node that believes itself to be elsewhere.
 * @param {string} modules
 */
function launch(modules, platform = "linux", arch = "x64", hasGlibc = true) {
  const disguise = `
    import fs from "node:fs";
    Object.defineProperties(process, { platform: { value: "${platform}" }, arch: { value: "${arch}" } });
    fs.existsSync = () => ${hasGlibc};`;
  const preload = `data:text/javascript,${encodeURIComponent(disguise)}`;
  const args = ["--import", preload, `${modules}/.bin/mcploop`, "--version"];
  return spawnSync(process.execPath, args, { encoding: "utf8", timeout: 60_000 });
}

/**
 * @param {ReturnType<typeof launch>} result
 * @param {RegExp} cause
 */
function assertRefused({ status, stdout, stderr }, cause) {
  assert.match(stderr, /^mcploop: .*\n$/);
  assert.match(stderr, cause);
  assert.deepEqual([status, stdout], [1, ""]);
}

/** @type {[string, string, RegExp][]} */
const PLATFORMS = [
  ["linux", "x64", /^mcploop \d/],
  ["linux", "arm64", /^aarch64-unknown-linux-gnu --version/],
  ["darwin", "x64", /^x86_64-apple-darwin --version/],
  ["darwin", "arm64", /^aarch64-apple-darwin --version/],
  ["win32", "x64", /^x86_64-pc-windows-msvc --version/],
  ["win32", "arm64", /^aarch64-pc-windows-msvc --version/],
];

for (const [os, cpu, printed] of PLATFORMS) {
  test(`${os} on ${cpu} gets its own binary, and no script`, () => {
    const modules = install(`--os=${os}`, `--cpu=${cpu}`);
    assert.deepEqual(packagesIn(modules), ["mcploop", `mcploop-${os}-${cpu}`]);
    for (const name of packagesIn(modules)) {
      const manifest = JSON.parse(readFileSync(`${modules}/${name}/package.json`, "utf8"));
      assert.equal(manifest.scripts, undefined);
    }
    const { status, stdout, stderr } = launch(modules, os, cpu);
    assert.deepEqual([status, stderr], [0, ""]);
    assert.match(stdout, printed);
  });
}

test("on Windows the launcher outlives Ctrl-C, and does not pass it on", () => {
  const modules = install("--os=win32");
  const script = `#!/bin/sh\nkill -INT $PPID; node -e "setTimeout(() => {}, 300)"; exit 7`;
  writeFileSync(`${modules}/mcploop-win32-x64/mcploop.exe`, script);
  assert.equal(launch(modules, "win32").status, 7);
});

test("--omit=optional", () => {
  assertRefused(launch(install("--omit=optional")), /mcploop-linux-x64@\S+ is missing.*--omit/);
});

test("musl", () => {
  const modules = install("--libc=musl");
  assert.deepEqual(packagesIn(modules), ["mcploop"]);
  assertRefused(launch(modules, "linux", "x64", false), /needs glibc/);
});

test("an unknown CPU", () => {
  assertRefused(
    launch(install("--cpu=riscv64"), "linux", "riscv64"),
    /no binary for linux on riscv64/,
  );
});

test("a binary that has lost its mode", () => {
  const modules = install();
  chmodSync(`${modules}/mcploop-linux-x64/mcploop`, 0o644);
  assertRefused(launch(modules), /is not executable/);
});
