// Which tokens `mcploop serve` takes, and what it lets them do.

import assert from "node:assert/strict";
import { createHmac, randomUUID, sign } from "node:crypto";
import { describe, test } from "node:test";

import { eventually, Peer } from "../client.mjs";
import { Issuer, MACHINE, newKey } from "./issuer.mjs";
import { Login } from "./login.mjs";
import { noted, privateFile } from "./secrets.mjs";
import { ENTRY, initialize, ONE_CHILD, send, serve, statusOf, withConfig } from "./server.mjs";

/** @type {import("../client.mjs").Kind} */
const SESSION = { sdk: 2, era: "session" };

const now = () => Math.floor(Date.now() / 1000);

/** @type {(key: import("./issuer.mjs").Key) => (text: string) => Buffer} */
const signedBy = (key) => (text) => sign("sha256", Buffer.from(text), key.privateKey);

/**
 * Makes tokens as the issuer would for `audience`, but for the given changes.
 * @param {Issuer} issuer
 * @param {string} audience
 */
function minter(issuer, audience) {
  const [key] = issuer.keys;
  /** @param {object} part */
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  return (claims = {}, header = {}, signer = signedBy(key)) => {
    const usual = { iss: issuer.url, aud: audience, sub: "alice", scope: "mcp", exp: now() + 600 };
    const text = [
      encode({ alg: "RS256", typ: "at+jwt", kid: key.kid, ...header }),
      encode({ ...usual, jti: randomUUID(), ...claims }),
    ].join(".");
    return noted(`${text}.${signer(text).toString("base64url")}`);
  };
}

// Several of these wait for a clock, so they run at the same time, each with its own issuer.
describe("tokens", { concurrency: true }, () => {
  test("a bad token is refused, and its good twin is not", async (t) => {
    const [issuer, other] = await Promise.all([Issuer.during(t), Issuer.during(t)]);
    const { url } = await serve(t, issuer, ["--oauth-audience", "api-17", ...ONE_CHILD]);
    const mint = minter(issuer, url);
    const [[ours], [theirs]] = [issuer.keys, other.keys];
    const [byUs, byThem] = [signedBy(ours), signedBy(theirs)];
    /** @type {(key: typeof ours) => object} */
    const embedded = ({ publicKey }) => ({ jwk: publicKey.export({ format: "jwk" }) });
    const pem = ours.publicKey.export({ format: "pem", type: "spki" });
    const hmac = (/** @type {string} */ text) => createHmac("sha256", pem).update(text).digest();
    const nothing = () => Buffer.alloc(0);
    const elsewhere = "https://elsewhere.example/mcp";
    const seen = mint();
    assert.equal(await statusOf(url, seen), 200);
    const [header, , signature] = seen.split(".");

    const pairs = {
      "expired, beyond the leeway": [mint({ exp: now() - 31 }), mint({ exp: now() - 1 })],
      "not yet valid": [mint({ nbf: now() + 120 }), mint({ nbf: now() + 20 })],
      "with no expiry": [mint({ exp: undefined }), mint()],
      "for nobody": [mint({ sub: undefined }), mint({ sub: "bob" })],
      "from another issuer": [await other.issue(url), await issuer.issue(url)],
      "naming another issuer": [mint({ iss: other.url }), mint({ iss: issuer.url })],
      "by another key, under our kid": [mint({}, {}, byThem), mint({}, {}, byUs)],
      "by another key, under its own": [
        mint({}, { kid: theirs.kid }, byThem),
        mint({}, { kid: ours.kid }, byUs),
      ],
      "by a key that it brings along": [mint({}, embedded(theirs), byThem), mint()],
      "by such a key, with no kid": [
        mint({}, { ...embedded(theirs), kid: undefined }, byThem),
        mint(),
      ],
      "by a key that it points to": [
        mint({}, { jku: `${other.url}/jwks`, kid: theirs.kid }, byThem),
        mint(),
      ],
      unsigned: [mint({}, { alg: "none" }, nothing), mint({}, { alg: "RS256" })],
      "with its signature cut off": [mint({}, {}, nothing), mint()],
      "by HMAC with the public key": [mint({}, { alg: "HS256" }, hmac), mint({}, { alg: "RS256" })],
      "with other claims under a known signature": [
        `${header}.${mint({ sub: "bob" }).split(".")[1]}.${signature}`,
        seen,
      ],
      "issued for another server": [await issuer.issue(elsewhere), await issuer.issue(url)],
      "for several others": [mint({ aud: [elsewhere, "api"] }), mint({ aud: [elsewhere, url] })],
      "for a longer name": [mint({ aud: "api-170" }), mint({ aud: "api-17" })],
      "for a longer URL": [mint({ aud: `${url}2` }), mint({ aud: new URL(url).origin })],
      "with no audience": [mint({ aud: undefined }), mint()],
    };
    // All at once, since each unknown `kid` waits for the next fetch of the keys.
    const checks = Object.entries(pairs).map(async ([title, [bad, good]]) => {
      assert.equal(await statusOf(url, good), 200, `the twin of a token ${title}`);
      const { status, challenge } = await initialize(url, bad);
      assert.equal(status, 401, `a token ${title}`);
      assert.match(challenge, /error="invalid_token"/, title);
      assert.match(challenge, /resource_metadata="/, title);
    });
    await Promise.all(checks);
    assert.deepEqual(other.requests, ["/token"], "the other issuer was asked for something");

    const { status, challenge } = await initialize(url, await issuer.issue(url, "admin"));
    assert.equal(status, 403);
    assert.match(challenge, /error="insufficient_scope"/);
    assert.match(challenge, /scope="([^"]* )?mcp[ "]/);
    for (const scp of ["admin mcp", ["admin", "mcp"]]) {
      assert.equal(await statusOf(url, mint({ scope: undefined, scp })), 200, `scp: ${scp}`);
    }
  });

  test("a token for one server of a config opens no other", async (t) => {
    const issuer = await Issuer.during(t);
    const { url } = await serve(t, issuer, withConfig({ mcpServers: { a: ENTRY, b: ENTRY } }));
    const [a, b] = ["a", "b"].map((name) => new URL(`servers/${name}/mcp`, url).href);
    const token = await issuer.issue(a);
    assert.equal(await statusOf(a, token), 200);
    assert.equal(await statusOf(b, token), 401);
    assert.equal(await statusOf(url, token), 401);
    assert.equal(await statusOf(a, await issuer.issue(new URL(url).origin)), 200);
  });

  test("a key rotation needs no restart", async (t) => {
    const issuer = await Issuer.during(t);
    const { url } = await serve(t, issuer, ONE_CHILD);
    const mintWithFirst = minter(issuer, url);
    assert.equal(await statusOf(url, await issuer.issue(url)), 200);
    await issuer.rotate();
    const mintWithSecond = minter(issuer, url);
    await issuer.rotate();

    const token = await issuer.issue(url);
    await eventually(async () => assert.equal(await statusOf(url, token), 200), 15);
    assert.equal(await statusOf(url, mintWithSecond()), 200);
    assert.equal(await statusOf(url, mintWithFirst()), 401, "a withdrawn key still works");
    const fetches = issuer.requests.filter((path) => path === "/jwks").length;
    assert.ok(fetches <= 3, `the keys were fetched ${fetches} times`);
  });

  test("while the issuer is down, known keys work and an unknown one gets 503", async (t) => {
    const issuer = await Issuer.during(t);
    const { url } = await serve(t, issuer, ONE_CHILD);
    const mint = minter(issuer, url);
    assert.equal(await statusOf(url, mint()), 200);
    await issuer.stop();

    const key = await newKey();
    const unknown = mint({}, { kid: key.kid }, signedBy(key));
    await eventually(async () => assert.equal(await statusOf(url, unknown), 503), 15);
    assert.equal(await statusOf(url, mint()), 200);
    assert.equal(await statusOf(url, mint({}, {}, signedBy(key))), 401);

    issuer.keys.push(key);
    await issuer.start();
    await eventually(async () => assert.equal(await statusOf(url, unknown), 200), 15);
  });

  test("opaque tokens go by introspection", async (t) => {
    const issuer = await Issuer.during(t, { format: "opaque" });
    const secret = privateFile(`${MACHINE.secret}\n`);
    const client = [
      ...["--oauth-introspection-id", MACHINE.id],
      ...["--oauth-introspection-secret-file", secret],
    ];
    const { url } = await serve(t, issuer, [...client, ...ONE_CHILD]);
    const login = new Login();
    const peer = await login.connect(t, url, SESSION);
    const { access_token, refresh_token } = login.tokens();
    assert.doesNotMatch(access_token, /\./);
    assert.equal(await peer.call("echo", { text: "hi" }), "hi");
    const asked = issuer.requests.filter((path) => path === "/token/introspection");
    assert.equal(asked.length, 1, "the answer was not kept");
    assert.ok(refresh_token);
    assert.equal(await statusOf(url, refresh_token), 401, "a refresh token");
    assert.equal(await statusOf(url, noted(randomUUID())), 401, "a token that was never issued");

    const { url: machines, log } = await serve(t, issuer, [...client, ...ONE_CHILD]);
    const [good, revoked, unseen] = await Promise.all([1, 2, 3].map(() => issuer.issue(machines)));
    await issuer.revoke(revoked);
    assert.equal(await statusOf(machines, good), 200);
    // This issuer gives a client's own opaque token no `sub`.
    await eventually(() => assert.match(log.text, /principal=oauth-client:machine/));
    assert.equal(await statusOf(machines, revoked), 401, "a revoked token");
    assert.equal(await statusOf(machines, access_token), 401, "a token for another server");
    assert.equal(await statusOf(machines, await issuer.issue(machines, "admin")), 403);
    await issuer.stop();
    assert.equal(await statusOf(machines, unseen), 503);
    assert.equal(await statusOf(machines, good), 200);
  });

  test("rights go by user, scope and group, beside a token file", async (t) => {
    const issuer = await Issuer.during(t);
    const fixed = noted(randomUUID());
    const principals = {
      laptop: { allow: ["child__ask"] },
      "oauth:carol": { allow: ["child__count"] },
      "scope:admin": { allow: ["child__sleep"] },
      "group:people": { allow: ["child__echo"] },
      "*": { allow: ["child__announce"] },
    };
    const config = withConfig({ mcpServers: { child: ENTRY }, mcploop: { principals } });
    const { url } = await serve(t, issuer, [
      ...config,
      "--token-file",
      privateFile(`laptop ${fixed}\n`),
    ]);
    const mint = minter(issuer, url);
    const user = await new Login().connect(t, url, SESSION);
    assert.deepEqual(await user.toolNames(), ["child__echo"]);
    assert.equal(await user.call("child__echo", { text: "hi" }), "hi");
    await assert.rejects(user.call("child__sleep", { ms: 0 }), /unknown tool/i);

    for (const [token, tool] of [
      [fixed, "ask"],
      [mint({ sub: "carol" }), "count"],
      [await issuer.issue(url, "mcp admin"), "sleep"],
      [await issuer.issue(url), "announce"],
      // The same user as above, with a token that does not have the group.
      [mint(), "announce"],
      // A claim's value is never taken for another kind of name.
      [mint({ sub: "laptop" }), "announce"],
      [mint({ sub: "scope:admin", groups: ["admin"] }), "announce"],
    ]) {
      const peer = await Peer.connect(url, SESSION, { token });
      const names = await peer.toolNames().finally(() => peer.close());
      assert.deepEqual(names, [`child__${tool}`]);
    }
    assert.deepEqual(await user.toolNames(), ["child__echo"]);

    const { session } = await initialize(url, fixed);
    assert.equal((await send(url, fixed, { method: "ping" }, session)).status, 200);
    const namesake = await send(url, mint({ sub: "laptop" }), { method: "ping" }, session);
    assert.equal(namesake.status, 404);
  });

  test("the audience, the principal and the groups can be in Entra's places", async (t) => {
    const issuer = await Issuer.during(t);
    const principals = { "group:staff": { allow: ["child__echo"] } };
    const { url, log } = await serve(t, issuer, [
      ...["--oauth-audience", "api-17", "--oauth-ask-scope", "https://mcp.example/mcp"],
      ...["--oauth-principal-claim", "oid", "--oauth-groups-claim", "roles"],
      ...withConfig({ mcpServers: { child: ENTRY }, mcploop: { principals } }),
    ]);
    assert.match((await initialize(url, null)).challenge, /scope="https:\/\/mcp.example\/mcp"/);
    // As many groups as it puts in a token, which make a long header.
    const groups = Array.from({ length: 200 }, () => randomUUID());
    const claims = { scope: undefined, scp: "mcp", oid: "id-1", roles: ["staff"], groups };
    const token = minter(issuer, "api-17")(claims, { typ: "JWT" });
    const peer = await Peer.connect(url, SESSION, { token });
    assert.deepEqual(await peer.toolNames().finally(() => peer.close()), ["child__echo"]);
    await eventually(() => assert.match(log.text, /principal=oauth:id-1/));
  });

  test("a stream ends with its token, and the session goes on with the next", async (t) => {
    const issuer = await Issuer.during(t);
    const { url } = await serve(t, issuer, ["--oauth-leeway", "0", ...ONE_CHILD]);
    const mint = minter(issuer, url);
    const { session } = await initialize(url, mint());
    const exp = now() + 4;
    const sse = new URL("sse", url).href;
    const token = mint({ exp, aud: [url, sse] });
    const streams = [send(url, token, null, session), send(sse, token, null)];
    await Promise.all(
      streams.map(async (opening) => {
        const stream = await opening;
        assert.equal(stream.status, 200);
        await stream.text();
        const late = Date.now() / 1000 - exp;
        assert.ok(late > -1 && late < 5, `${stream.url} ended ${late} s after its token`);
      }),
    );
    const ping = async (/** @type {string} */ token) =>
      (await send(url, token, { method: "ping" }, session)).status;
    await eventually(async () => assert.equal(await ping(token), 401), 2);
    assert.equal(await ping(mint()), 200);
    assert.equal(await ping(mint({ sub: "bob" })), 404);
  });
});
