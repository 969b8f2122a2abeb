// Every token and secret of a run goes into $SECRETS, and `run` then looks for them in $LOGS.

import { appendFileSync, mkdtempSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { setting } from "../client.mjs";

/** @param {string} secret */
export function noted(secret) {
  // A JWT's signature is secret enough by itself.
  appendFileSync(setting("SECRETS"), `${secret.split(".")[2] || secret}\n`);
  return secret;
}

/** A folder that lasts until the run ends. */
export const newFolder = () => mkdtempSync(join(setting("HOME"), "test-"));

/** @param {string} text */
export function privateFile(text) {
  const path = join(newFolder(), "file");
  writeFileSync(path, text, { mode: 0o600 });
  return path;
}

let logs = 0;

/** A file in $LOGS for the output of one process. Its end is shown if the test fails. */
export class Log {
  /**
   * @param {import("node:test").TestContext} test
   * @param {string} name
   */
  constructor(test, name) {
    this.path = join(setting("LOGS"), `${name}-${process.pid}-${logs++}.log`);
    this.descriptor = openSync(this.path, "a");
    test.after(() => {
      const { passed } = /** @type {{passed?: boolean}} */ (test);
      if (!passed) test.diagnostic([name, ...this.text.split("\n").slice(-20)].join("\n"));
    });
  }

  get text() {
    return readFileSync(this.path, "utf8");
  }
}
