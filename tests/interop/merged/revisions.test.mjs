// Each revision's own client, on each of its transports.

import { test } from "node:test";

import { forEachRevision } from "../revisions/client.mjs";
import { callEach } from "./box.mjs";

forEachRevision((peer) => {
  test("it lists and calls each server", async () => {
    const { tools } = await peer.client.listTools();
    await callEach(tools, (name, args) => peer.call(name, args));
  });
});
