#!/usr/bin/env node
// Runs the binary from the package for this platform, as if it had been started directly.

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const { constants } = require("node:os");

/** @type {Record<string, string>} */
const GLIBC_LOADERS = { x64: "/lib64/ld-linux-x86-64.so.2", arm64: "/lib/ld-linux-aarch64.so.1" };
/** @type {NodeJS.Signals[]} */
const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGCONT"];
// A person's second Ctrl-C comes later than this, and npm's copy of the first comes sooner.
const ECHO_MS = 250;

/**
 * @param {string} why
 * @returns {never}
 */
function fail(why) {
  fs.writeSync(2, `mcploop: ${why}\n`);
  process.exit(1);
}

function findBinary() {
  const { platform, arch } = process;
  const name = `mcploop-${platform}-${arch}`;
  const version = require(`${__dirname}/package.json`).optionalDependencies[name];
  const otherwise = "build it from source with cargo";
  if (!version) fail(`there is no binary for ${platform} on ${arch}; ${otherwise}`);
  if (platform === "linux" && !fs.existsSync(GLIBC_LOADERS[arch])) {
    fail(`the binary needs glibc, and this system has no ${GLIBC_LOADERS[arch]}; ${otherwise}`);
  }
  let binary;
  try {
    binary = require.resolve(`${name}/mcploop${platform === "win32" ? ".exe" : ""}`);
  } catch {
    fail(`${name}@${version} is missing; install it, or install mcploop without --omit=optional`);
  }
  try {
    // A failed execve ends Node with a stack dump.
    fs.accessSync(binary, fs.constants.X_OK);
  } catch {
    fail(`${binary} is not executable`);
  }
  return binary;
}

/**
 * Starts the binary, and ends as it does.
 * @param {string} binary
 * @param {string[]} args
 * @param {boolean} detached
 */
function start(binary, args, detached) {
  const child = spawn(binary, args, { stdio: "inherit", detached });
  child.on("error", (error) => fail(error.message));
  child.on("exit", (code, signal) => {
    if (!signal) process.exit(code);
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
    // Node ignores a few signals, so say it as a shell would.
    process.exit(128 + constants.signals[signal]);
  });
  return child;
}

/**
 * Windows has no signals to forward. The console tells the binary of Ctrl-C, and Node's job object
 * ends it if this process is killed.
 * @param {string} binary
 * @param {string[]} args
 */
function runOnWindows(binary, args) {
  for (const signal of ["SIGINT", "SIGBREAK", "SIGHUP"]) process.on(signal, () => {});
  start(binary, args, false);
}

/**
 * A second SIGINT or SIGTERM stops mcploop at once, so each must reach it once. In a session of its
 * own it gets none from the terminal, and only those that are forwarded.
 * @param {string} binary
 * @param {string[]} args
 */
function runAsParent(binary, args) {
  let stoppedAt = -Infinity;
  /** @param {NodeJS.Signals} signal */
  function forward(signal) {
    if (signal === "SIGINT" || signal === "SIGTERM") {
      if (performance.now() - stoppedAt < ECHO_MS) return;
      stoppedAt = performance.now();
    }
    child.kill(signal);
  }
  for (const signal of FORWARDED) process.on(signal, forward);
  process.on("SIGTSTP", () => {
    child.kill("SIGSTOP");
    process.kill(process.pid, "SIGSTOP");
  });
  const child = start(binary, args, true);
  if (child.pid) stopIfKilled(child);

  // npx passes SIGTERM to the shell between it and us, and dash dies without passing it on.
  if (/^"?mcploop"?$/.test(process.env.npm_lifecycle_script ?? "")) {
    const parent = process.ppid;
    setInterval(() => process.ppid !== parent && stoppedAt < 0 && forward("SIGTERM"), 500);
  }
}

/**
 * SIGKILL cannot be forwarded, but a shell can wait for the end of a pipe that this process holds.
 * @param {import("node:child_process").ChildProcess} child
 */
function stopIfKilled(child) {
  const script = `read -r line; kill -TERM ${child.pid}; kill -CONT ${child.pid}`;
  const guard = spawn("/bin/sh", ["-c", script], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  // An image may have no shell, and mcploop runs there all the same.
  guard.on("error", () => {});
  child.prependListener("exit", () => guard.kill("SIGKILL"));
}

const binary = findBinary();
const args = process.argv.slice(2);
if (process.platform === "win32") {
  runOnWindows(binary, args);
} else if (process.execve && !process.env.npm_lifecycle_event) {
  process.execve(binary, [binary, ...args], process.env);
} else {
  // Node before 22.15 has no execve. And npm repeats a Ctrl-C, which only a parent can filter out.
  runAsParent(binary, args);
}
