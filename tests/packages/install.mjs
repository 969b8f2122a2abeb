import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { resolve } from "node:path";

import { setting } from "../interop/client.mjs";

export const FROM_REGISTRY = [
  `--registry=${setting("REGISTRY")}`,
  "--no-audit",
  "--no-update-notifier",
];

/**
 * Installs mcploop by its name alone into a new project, and returns its node_modules.
 * @param {string[]} flags
 */
export function install(...flags) {
  const project = resolve(mkdtempSync("project-"));
  execFileSync("npm", ["install", ...FROM_REGISTRY, "--prefix", project, ...flags, "mcploop"]);
  return `${project}/node_modules`;
}
