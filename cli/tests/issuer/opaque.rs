//! Tokens that only the issuer can read.

use mcploop_tests::process::ServerProcess;
use serde_json::json;

use crate::mock::{Mock, now};
use crate::{RESOURCE, status, write_file};

fn demo(issuer: &Mock, name: &str, secret: &[u8]) -> ServerProcess {
    let file = write_file(name, secret);
    crate::demo(
        issuer,
        &["--oauth-introspection-id", "a:b", "--oauth-introspection-secret-file", &file],
    )
}

#[test]
fn only_an_active_access_token_for_this_server_is_let_in_and_each_is_asked_about_once() {
    let issuer = Mock::start(&[]);
    let active = |changes| crate::signer::with(issuer.claims(json!({"active": true})), changes);
    let answers = [
        ("good", active(json!({})), 200),
        ("bare", json!({"active": true, "client_id": "ci", "aud": [RESOURCE]}), 200),
        ("inactive", active(json!({"active": false})), 401),
        ("unaddressed", active(json!({"aud": null})), 401),
        ("foreign", active(json!({"iss": "https://other.example"})), 401),
        ("refresh", active(json!({"token_type": "refresh_token"})), 401),
        ("bound", active(json!({"cnf": {"jkt": "x"}})), 401),
    ];
    let expired = active(json!({"exp": now() - 60}));
    issuer.change(|it| {
        it.opaque = answers.iter().map(|(token, answer, _)| (*token, answer.clone())).collect();
        it.opaque["expired"] = expired;
        it.changes = Some(json!({"jwks_uri": null}));
    });
    let server = demo(&issuer, "secret", "\u{feff}s3cret +\r\n".as_bytes());
    assert_eq!(status(&server, "expired"), 401);
    for (token, _, expected) in answers {
        assert_eq!([status(&server, token), status(&server, token)], [expected; 2], "{token}");
        let [request] = &issuer.seen(&format!("\ntoken={token}&"))[..] else { panic!("{token}") };
        // It is `a%3Ab:s3cret+%2B`.
        assert!(request.contains("Authorization: Basic YSUzQWI6czNjcmV0KyUyQg=="), "{request}");
    }
    assert!(!server.log().contains("s3cret"));

    issuer.change(|it| it.is_down = true);
    assert_eq!([status(&server, "good"), status(&server, "new")], [200, 503]);
    assert!(server.wait_for_log("token not checked").contains("HTTP 503"));
}

#[test]
fn the_secret_goes_in_the_form_where_only_that_is_offered_and_a_token_stays_one_field() {
    let issuer = Mock::start(&[]);
    let methods = json!({"introspection_endpoint_auth_methods_supported": ["client_secret_post"]});
    issuer.change(|it| it.changes = Some(methods));
    assert_eq!(status(&demo(&issuer, "form", b"s3cret"), "x&client_id=y"), 401);
    let form =
        "token=x%26client_id%3Dy&token_type_hint=access_token&client_id=a%3Ab&client_secret=s3cret";
    assert_eq!((issuer.seen(form).len(), issuer.seen("Authorization").len()), (1, 0));
}

#[test]
fn an_endpoint_that_is_not_in_the_metadata_is_missed_at_the_start_and_can_be_given() {
    let issuer = Mock::start(&[]);
    let answer = issuer.claims(json!({"active": true}));
    issuer.change(|it| {
        (it.changes, it.opaque) =
            (Some(json!({"introspection_endpoint": null})), json!({"good": answer}));
    });
    let server = demo(&issuer, "missing", b"s");
    assert!(server.wait_for_log("cannot be checked").contains("no introspection_endpoint"));
    assert_eq!(status(&server, "good"), 503);

    let (file, url) = (write_file("given", "s"), issuer.url() + "/introspect");
    let flags = [
        "--oauth-introspection-id",
        "a",
        "--oauth-introspection-secret-file",
        &file,
        "--oauth-introspection-url",
        &url,
    ];
    assert_eq!(status(&crate::demo(&issuer, &flags), "good"), 200);
}
