// tally.mjs DIRECTORY COUNT: reads the suite's results, and fails unless COUNT scenarios passed.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** @typedef {{ id: string, status: string, description: string, errorMessage?: string }} Check */

const [directory = "", expected = ""] = process.argv.slice(2);
/** @type {Record<string, number>} */
const counts = { SUCCESS: 0, FAILURE: 0, WARNING: 0, SKIPPED: 0 };
const scenarios = readdirSync(directory);
let passed = 0;

for (const scenario of scenarios) {
  const name = scenario.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, "");
  const file = join(directory, scenario, "checks.json");
  /** @type {Check[]} */
  const checks = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  const verdicts = checks.filter((check) => check.status !== "INFO");
  for (const { id, status, description, errorMessage } of verdicts) {
    counts[status] = (counts[status] ?? 0) + 1;
    if (status !== "SUCCESS")
      console.log(`${status} ${name}/${id}: ${errorMessage ?? description}`);
  }
  // A warning marks a SHOULD that was missed or could not be tested, which is no pass either.
  if (verdicts.length === 0) console.log(`FAILURE ${name}: it ran no check`);
  else if (verdicts.every(({ status }) => ["SUCCESS", "SKIPPED"].includes(status))) passed += 1;
}

console.log(
  `${passed} of ${expected} scenarios passed. Checks: ${counts.SUCCESS} passed, ` +
    `${counts.FAILURE} failed, ${counts.WARNING} warned, ${counts.SKIPPED} skipped.`,
);
process.exitCode = passed === Number(expected) && passed === scenarios.length ? 0 : 1;
