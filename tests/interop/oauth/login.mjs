// What an application gives the OAuth code of either TypeScript SDK: storage, and a browser.

import assert from "node:assert/strict";

import { Peer } from "../client.mjs";
import { visit } from "./browser.mjs";

export class Login {
  // The browser stops short of it, so nothing listens there.
  redirectUrl = "http://127.0.0.1/callback";
  clientMetadata = {
    redirect_uris: [this.redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  };
  /** @type {URL[]} */ windows = [];
  /** @type {Record<string, any>} */ #saved = {};

  tokens = () => this.#saved.tokens;
  clientInformation = () => this.#saved.client;
  codeVerifier = () => this.#saved.verifier;
  discoveryState = () => this.#saved.discovery;
  saveTokens = this.#saver("tokens");
  saveClientInformation = this.#saver("client");
  saveCodeVerifier = this.#saver("verifier");
  saveDiscoveryState = this.#saver("discovery");

  /** @param {string} key */
  #saver(key) {
    return (/** @type {unknown} */ value) => void (this.#saved[key] = value);
  }

  /** @param {URL} url */
  redirectToAuthorization(url) {
    this.windows.push(url);
  }

  /**
   * As the SDKs would have it: the first connection fails and sends the user off, the code is
   * handed to its transport, and a second one has the token.
   * @param {import("node:test").TestContext} test
   * @param {string} url
   * @param {import("../client.mjs").Kind} kind
   */
  async connect(test, url, kind) {
    const options = { authProvider: this };
    const first = new Peer(url, kind, options);
    const transport = /** @type {any} */ (first.transport);
    await assert.rejects(first.client.connect(transport), /Unauthorized/);
    const { searchParams } = await visit(this.windows[0], this.redirectUrl);
    assert.ok(searchParams.has("code"), `${searchParams}`);
    await transport.finishAuth(kind.sdk === 1 ? searchParams.get("code") : searchParams);
    await first.client.close();
    const peer = await Peer.connect(url, kind, options);
    test.after(() => peer.client.close());
    return peer;
  }
}
