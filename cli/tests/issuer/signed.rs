//! Which JWTs are let in.

use aws_lc_rs::hmac;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::mock::{Mock, now};
use crate::signer::{Signer, assemble, encode, with};
use crate::{demo, hello, status, write_file};

#[test]
fn each_algorithm_is_accepted_by_a_key_that_names_none_and_the_keys_are_fetched_once() {
    let signers = ["RS256", "PS512", "ES256", "ES384", "EdDSA"].map(|it| Signer::new(it, it));
    let issuer = Mock::start(&signers.each_ref());
    let foreign = [json!({"kty": "AKP", "kid": "new"}), json!({"kty": "RSA", "n": 1}), json!(7)];
    issuer.change(|it| it.keys.splice(..0, foreign).for_each(drop));
    let server = demo(&issuer, &[]);
    for signer in &signers {
        for header in
            [json!({}), json!({"kid": null}), json!({"typ": "at+JWT", "jku": "x", "n": 1})]
        {
            assert_eq!(status(&server, &signer.sign_with(header, &issuer.claims(json!({})))), 200);
        }
    }
    assert_eq!(issuer.seen("/keys").len(), 1);
}

#[test]
fn a_token_that_is_not_the_issuers_word_for_this_server_gets_401_and_the_log_says_why() {
    let [signer, stranger] = [(); 2].map(|()| Signer::new("ES256", "1"));
    let [for_secrets, pinned] = ["enc", "pinned"].map(|id| Signer::new("ES256", id));
    let issuer = Mock::start(&[&signer]);
    issuer.change(|it| {
        it.keys.push(with(pinned.jwk(), json!({"alg": "ES384"})));
        it.keys.push(with(for_secrets.jwk(), json!({"use": "enc", "kid": "1"})));
        it.keys.push(json!({"kty": "oct", "kid": "1", "k": encode("shared")}));
    });
    let server = demo(&issuer, &[]);
    let good = issuer.claims(json!({}));
    let token = signer.sign(&good);
    assert_eq!(status(&server, &token), 200);

    let claiming = |changes| signer.sign(&issuer.claims(changes));
    let with_hmac = |secret: &str| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        assemble(&json!({"alg": "HS256", "kid": "1"}), &good, |it| {
            hmac::sign(&key, it).as_ref().into()
        })
    };
    let unsigned = |name| assemble(&json!({"alg": name, "kid": "1"}), &good, |_| vec![]);
    let parts: Vec<_> = token.split('.').collect();
    let altered = encode(issuer.claims(json!({"sub": "bob"})).to_string());
    for (token, cause) in [
        (unsigned("none"), "is not accepted"),
        (unsigned("NoNe"), "is not accepted"),
        (unsigned("ES256"), "its signature is wrong"),
        (with_hmac("shared"), "is not accepted"),
        (with_hmac(&signer.jwk().to_string()), "is not accepted"),
        (stranger.sign(&good), "its signature is wrong"),
        (stranger.sign_with(json!({"jwk": stranger.jwk()}), &good), "brings its own key"),
        (stranger.sign_with(json!({"jku": issuer.url() + "/other"}), &good), "signature is wrong"),
        (for_secrets.sign_with(json!({"kid": "1"}), &good), "its signature is wrong"),
        (pinned.sign(&good), "its signature is wrong"),
        ([parts[0], &altered, parts[2]].join("."), "its signature is wrong"),
        (signer.sign_with(json!({"crit": ["b64"]}), &good), "must be understood"),
        (signer.sign_with(json!({"typ": "logout+jwt"}), &good), "no access token"),
        (claiming(json!({"iss": "https://other.example"})), "other.example"),
        (claiming(json!({"aud": "https://other.example/mcp"})), "its audience is"),
        (claiming(json!({"nbf": now() + 600})), "not valid yet"),
        (claiming(json!({"exp": null})), "it has no exp"),
        ("e30.!.".into(), "malformed"),
        ("opaque-one".into(), "introspection is not set up"),
    ] {
        let before = server.log().len();
        let response = server.exchange(&hello(&token));
        assert_eq!(response.status, 401, "{cause}");
        assert!(response.header("www-authenticate").unwrap().contains(r#"error="invalid_token""#));
        mcploop_tests::process::eventually(cause, || server.log()[before..].find(cause));
        assert!(!server.log().contains(&token), "{cause}");
    }
    assert_eq!(issuer.seen("/other").len(), 0);
}

#[test]
fn expiry_has_the_leeway() {
    let signer = Signer::new("ES256", "1");
    let issuer = Mock::start(&[&signer]);
    let ago = |seconds: u64| signer.sign(&issuer.claims(json!({"exp": now() - seconds})));
    let server = demo(&issuer, &["--oauth-leeway", "5m"]);
    assert_eq!(status(&server, &ago(60)), 200);
    let response = server.exchange(&hello(&ago(301)));
    assert_eq!(response.status, 401);
    assert!(response.text().contains("The token has expired"));
    assert_eq!(status(&demo(&issuer, &[]), &ago(31)), 401);
}

#[test]
fn a_session_is_its_subjects_through_a_refresh_and_a_reload_and_not_the_token_files() {
    let signer = Signer::new("ES256", "1");
    let (issuer, tokens) = (Mock::start(&[&signer]), write_file("beside", "ann static\n"));
    let server = demo(&issuer, &["--token-file", &tokens]);
    let token = |changes| signer.sign(&issuer.claims(changes));
    let open = |token: &str| {
        let request = Request::post(rpc::initialize(rpc::V2025_11, json!({}))).bearer(token);
        server.exchange(&request).header("mcp-session-id").unwrap().to_owned()
    };
    let (signed_in, listed) = (open(&token(json!({}))), open("static"));
    let ping = |session: &str, token: &str| {
        server.exchange(&Request::post(rpc::ping(1)).session(session).bearer(token)).status
    };
    let refreshed = token(json!({"jti": "2"}));
    assert_eq!([ping(&signed_in, &refreshed), ping(&listed, "static")], [200, 200]);
    assert_eq!([ping(&listed, &refreshed), ping(&signed_in, "static")], [404, 404]);
    assert_eq!(ping(&signed_in, &token(json!({"sub": "bob"}))), 404);
    server.wait_for_log("oauth:ann");

    write_file("beside", "oauth:ann static\n");
    server.signal("HUP");
    assert!(server.wait_for_log("reload failed").contains("a name begins with oauth:"));
    write_file("beside", "");
    server.signal("HUP");
    server.wait_for_log("reloaded");
    assert_eq!([ping(&signed_in, &refreshed), ping(&listed, "static")], [200, 401]);
}
