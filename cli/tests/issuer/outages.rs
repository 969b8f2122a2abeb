//! Keys that change, an issuer that is down, and a flood.

use mcploop_tests::client::Client;
use mcploop_tests::process::eventually;
use serde_json::json;

use crate::mock::Mock;
use crate::signer::Signer;
use crate::{demo, hello, status, write_file};

#[test]
fn a_new_key_is_fetched_once_for_all_who_wait_and_a_withdrawn_one_is_forgotten() {
    let [old, new, unknown] = ["old", "new", "unknown"].map(|id| Signer::new("ES256", id));
    let issuer = Mock::start(&[&old]);
    let (server, claims) = (demo(&issuer, &[]), issuer.claims(json!({})));
    let known = old.sign(&claims);
    assert_eq!(status(&server, &known), 200);

    issuer.change(|it| it.keys = vec![new.jwk()]);
    let start = |signer: &Signer| Client::start(server.address(), &hello(&signer.sign(&claims)));
    let mut waiting: Vec<_> = (0..20).map(|_| start(&unknown)).collect();
    assert_eq!(start(&new).response().status, 200);
    for client in &mut waiting {
        assert_eq!(client.response().status, 401);
    }
    assert_eq!(issuer.seen("/keys").len(), 2);
    issuer.change(|it| it.is_down = true);
    // It is no longer taken from the cache, and nobody can say that its key is gone for good.
    assert_eq!(status(&server, &known), 503);
}

#[test]
fn while_the_issuer_is_down_known_keys_work_and_the_rest_gets_503() {
    let [known, unknown] = ["known", "unknown"].map(|id| Signer::new("ES256", id));
    let issuer = Mock::start(&[&known]);
    let (server, claims) = (demo(&issuer, &[]), issuer.claims(json!({})));
    server.wait_for_log("issuer found");
    issuer.change(|it| it.is_down = true);
    let response = server.exchange(&hello(&unknown.sign(&claims)));
    assert_eq!((response.status, response.header("retry-after")), (503, Some("1")));
    assert_eq!(status(&server, &known.sign(&claims)), 200);
    assert_eq!(status(&server, &unknown.sign(&issuer.claims(json!({"iss": "other"})))), 401);
    assert!(server.wait_for_log("issuer unavailable").contains("HTTP 503"));
}

#[test]
fn an_issuer_that_is_down_at_the_start_is_found_later() {
    let signer = Signer::new("ES256", "1");
    let issuer = Mock::start(&[&signer]);
    issuer.change(|it| it.is_down = true);
    let (server, token) = (demo(&issuer, &[]), signer.sign(&issuer.claims(json!({}))));
    assert_eq!(status(&server, &token), 503);
    issuer.change(|it| it.is_down = false);
    eventually("the token to be checked", || (status(&server, &token) == 200).then_some(()));
    assert_eq!(issuer.seen("/keys").len(), 1);
}

#[test]
fn metadata_of_another_issuer_or_with_keys_in_the_clear_is_not_used() {
    let signer = Signer::new("ES256", "1");
    for (member, cause) in [("issuer", "is that of the issuer"), ("jwks_uri", "is not https")] {
        let issuer = Mock::start(&[&signer]);
        let changes = json!({member: issuer.url_beyond_loopback() + "/keys"});
        issuer.change(|it| it.changes = Some(changes));
        let server = demo(&issuer, &[]);
        assert!(server.wait_for_log("issuer unavailable").contains(cause));
        assert_eq!(status(&server, &signer.sign(&issuer.claims(json!({})))), 503);
    }
}

#[test]
fn bad_tokens_that_fill_every_queue_keep_out_no_token_that_can_be_checked_here() {
    let [signer, unknown] = ["1", "unknown"].map(|id| Signer::new("ES256", id));
    let issuer = Mock::start(&[&signer]);
    issuer.change(|it| {
        it.opaque = json!({"good": {"active": true, "sub": "a", "aud": crate::PUBLIC}})
    });
    let (tokens, secret) = (write_file("flood", "bob static"), write_file("flood-secret", "s"));
    let client = ["--oauth-introspection-id", "a", "--oauth-introspection-secret-file", &secret];
    let server =
        demo(&issuer, &[&["--max-calls", "32", "--token-file", &tokens], &client[..]].concat());
    assert_eq!(status(&server, "good"), 200);

    issuer.change(|it| it.hangs = true);
    let claims = issuer.claims(json!({}));
    let flood = (0..50).flat_map(|n| [format!("bad-{n}"), unknown.sign(&claims)]);
    let _waiting: Vec<_> = flood.map(|it| Client::start(server.address(), &hello(&it))).collect();
    server.wait_for_log("too many wait to be checked");
    // By its answer, all that came before it has been taken or refused.
    assert_eq!(status(&server, "bad-last"), 503);
    assert_eq!([status(&server, "good"), status(&server, "static")], [200, 200]);
    let fresh = signer.sign(&claims);
    eventually("the signatures to be done", || (status(&server, &fresh) == 200).then_some(()));
    eventually("four questions", || (issuer.seen("token=bad").len() == 4).then_some(()));
}

#[test]
fn a_first_document_that_redirects_or_has_no_keys_does_not_hide_the_next() {
    let signer = Signer::new("ES256", "1");
    for code in [302, 200] {
        let issuer = Mock::start(&[&signer]);
        let document = json!({"issuer": issuer.url()});
        issuer.change(|it| it.first_document = Some((code, document)));
        assert_eq!(status(&demo(&issuer, &[]), &signer.sign(&issuer.claims(json!({})))), 200);
    }
}
