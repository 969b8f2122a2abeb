// The replicas that ./run started, as an operator reaches them: by port, pid and HAProxy's socket.

import assert from "node:assert/strict";
import { connect } from "node:net";
import { text } from "node:stream/consumers";

import { eventually, metric, setting } from "../interop/client.mjs";

export const replicas = Object.fromEntries(
  setting("REPLICAS")
    .split("\n")
    .map((line) => line.split(" "))
    .map(([node, port, pid]) => [node, { url: `http://127.0.0.1:${port}/mcp`, pid: Number(pid) }]),
);

/** @param {string} command */
export const haproxy = (command) => text(connect(setting("ADMIN_SOCKET")).end(`${command}\n`));

/** @param {string} node */
export const untilDown = (node) =>
  eventually(async () => {
    assert.match(await haproxy("show stat"), new RegExp(`^replicas,${node},.*,DOWN,`, "m"));
  });

/**
 * A sample of each replica's metrics.
 * @param {string} sample
 */
export const samples = (sample) =>
  Promise.all(Object.values(replicas).map(({ url }) => metric(url, sample)));

/**
 * Returns a function that tells on which replicas `sample` has grown since now.
 * @param {string} sample
 */
export async function watch(sample) {
  const before = await samples(sample);
  return async () => {
    const after = await samples(sample);
    return Object.keys(replicas).filter((_, at) => after[at] > before[at]);
  };
}

/**
 * @param {string} outcome
 * @param {string} [server] the label of a bridged server
 */
export const watchCalls = (outcome, server) =>
  watch(
    `calls_total{method="tools/call",outcome="${outcome}"${server ? `,server="${server}"` : ""}}`,
  );
