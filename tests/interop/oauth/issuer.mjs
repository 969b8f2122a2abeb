// An identity provider on loopback: `oidc-provider`, with a user who agrees to everything.
// Usage as a program: node issuer.mjs PORT

import { generateKeyPair, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { promisify } from "node:util";

import Provider from "oidc-provider";

import { noted } from "./secrets.mjs";

/** The one client that is registered beforehand. Its secret has characters that need escaping. */
export const MACHINE = { id: "machine", secret: `${noted(randomUUID())}+%:/` };
const SCOPES = ["mcp", "admin"];

export async function newKey() {
  const pair = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
  return { kid: randomUUID(), ...pair };
}

/** @typedef {Awaited<ReturnType<typeof newKey>>} Key */

export class Issuer {
  /** @type {"jwt" | "opaque"} */ format = "jwt";
  /** Of an access token, in seconds. */
  lifetime = 600;
  /** As in most products, the issuer's URL may have a path. */
  path = "";
  /** @type {string[]} The grant type of each token request that succeeded. */ grants = [];
  /** @type {string[]} Why each other one failed. */ refusals = [];
  /** @type {string[]} The path of each request. */ requests = [];
  /** @type {Promise<unknown> | undefined} The user signs in once this has settled. */ user;
  /** @type {Key[]} The first one signs. */ keys = [];
  #port = 0;
  #server = createServer();

  /**
   * Runs for the length of one test.
   * @param {import("node:test").TestContext} test
   * @param {Partial<Pick<Issuer, "format" | "lifetime" | "path">>} [settings]
   */
  static async during(test, settings) {
    const issuer = Object.assign(new Issuer(), settings);
    test.after(() => issuer.stop());
    await issuer.start();
    return issuer;
  }

  get url() {
    return `http://127.0.0.1:${this.#port}${this.path}`;
  }

  /** After a stop, it comes back at the same address with the same keys. */
  async start(port = this.#port) {
    this.keys[0] ??= await newKey();
    await once(this.#server.listen(port, "127.0.0.1"), "listening");
    this.#port = /** @type {import("node:net").AddressInfo} */ (this.#server.address()).port;
    this.#serve();
  }

  async stop() {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }

  /** Publishes a new key, which signs from now on, and the one before it. */
  async rotate() {
    this.keys = [await newKey(), ...this.keys.slice(0, 1)];
    this.#serve();
  }

  #serve() {
    const provider = new Provider(this.url, this.#configuration());
    provider.on("grant.success", ({ oidc, body }) => {
      this.grants.push(`${oidc.params?.grant_type}`);
      const { access_token, refresh_token } = /** @type {Record<string, string>} */ (body);
      [access_token, refresh_token].filter(Boolean).forEach(noted);
    });
    provider.on("grant.error", (_, error) => this.refusals.push(`${error.error_detail ?? error}`));
    provider.on("authorization_code.saved", ({ jti }) => noted(jti));
    const handle = provider.callback();
    this.#server.removeAllListeners("request").on("request", (request, response) => {
      const originalUrl = request.url ?? "";
      this.requests.push(originalUrl.split("?")[0]);
      if (originalUrl.startsWith("/interaction/")) {
        this.#signIn(provider, request, response).catch((error) =>
          response.writeHead(500).end(`${error}`),
        );
      } else if (originalUrl.startsWith(`${this.path}/`)) {
        const url = originalUrl.slice(this.path.length);
        handle(Object.assign(request, { originalUrl, url }), response);
      } else {
        response.writeHead(404).end();
      }
    });
  }

  /**
   * An access token from the token endpoint, by client credentials.
   * @param {string} resource
   */
  async issue(resource, scope = "mcp") {
    const response = await this.#post("token", {
      grant_type: "client_credentials",
      resource,
      scope,
    });
    return /** @type {{access_token: string}} */ (await response.json()).access_token;
  }

  /** @param {string} token */
  async revoke(token) {
    await this.#post("token/revocation", { token });
  }

  /** @type {(endpoint: string, form: Record<string, string>) => Promise<Response>} */
  async #post(endpoint, form) {
    const response = await fetch(`${this.url}/${endpoint}`, {
      method: "POST",
      headers: {
        Authorization: `Basic ${btoa(`${MACHINE.id}:${encodeURIComponent(MACHINE.secret)}`)}`,
      },
      body: new URLSearchParams(form),
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  /**
   * In place of the pages for a password and for consent.
   * @param {Provider} provider
   * @param {import("node:http").IncomingMessage} request
   * @param {import("node:http").ServerResponse} response
   */
  async #signIn(provider, request, response) {
    await this.user;
    const { params } = await provider.interactionDetails(request, response);
    const login = { accountId: "alice" };
    const grant = new provider.Grant({ ...login, clientId: `${params.client_id}` });
    grant.addOIDCScope(`${params.scope}`);
    grant.addResourceScope(`${params.resource}`, `${params.scope}`);
    const consent = { grantId: await grant.save() };
    await provider.interactionFinished(request, response, { login, consent });
  }

  /**
   * Its strict defaults stay: PKCE, a refresh token only for `offline_access`, and for a public
   * client a new one at each use, with the whole grant revoked if an old one comes again.
   * @returns {import("oidc-provider").Configuration}
   */
  #configuration() {
    const lifetime = () => this.lifetime;
    const keys = this.keys.map(({ kid, privateKey }) => ({
      kid,
      ...privateKey.export({ format: "jwk" }),
    }));
    return {
      jwks: { keys },
      cookies: { keys: [randomUUID()] },
      scopes: ["openid", "offline_access", ...SCOPES],
      clients: [
        {
          client_id: MACHINE.id,
          client_secret: MACHINE.secret,
          grant_types: ["client_credentials"],
          response_types: [],
        },
      ],
      findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
      extraTokenClaims: (_, { kind }) => ({
        groups: [kind === "AccessToken" ? "people" : "machines"],
      }),
      interactions: { url: (_, { uid }) => `/interaction/${uid}` },
      renderError: (context, error) => void (context.body = error),
      ttl: {
        AccessToken: lifetime,
        ClientCredentials: lifetime,
        Grant: 600,
        Interaction: 600,
        RefreshToken: 600,
        Session: 600,
      },
      features: {
        devInteractions: { enabled: false },
        clientCredentials: { enabled: true },
        registration: { enabled: true },
        introspection: {
          enabled: true,
          allowedPolicy: (_, { clientId }) => clientId === MACHINE.id,
        },
        revocation: {
          enabled: true,
          allowedPolicy: (_, client, token) => client.clientId === token.clientId,
        },
        resourceIndicators: {
          getResourceServerInfo: (_, audience) => ({
            audience,
            scope: SCOPES.join(" "),
            accessTokenFormat: this.format,
          }),
        },
      },
    };
  }
}

if (process.argv[1] === import.meta.filename) await new Issuer().start(Number(process.argv[2]));
