//! One `connect`, from a refusal to a call.

use std::io::Write;

use mcploop_tests::rpc;
use serde_json::json;

use crate::issuer::CLIENT;
use crate::user::{User, assert_error, connect_to, log_of, token_of, visit, whoami};

#[test]
fn it_logs_in_once_and_logs_no_secret() {
    let user = User::new();
    user.issuer.state().metadata["scopes_supported"] = json!(["offline_access"]);
    let mut pipe = user.connect(&[]);
    user.approve(0);
    let (token, asked) = (token_of(&mut pipe), user.asked(0));
    assert_eq!([&asked["scope"], &asked["prompt"]], ["read offline_access", "consent"]);
    assert!(log_of(pipe).contains(&user.page(0)));
    assert_eq!(token_of(&mut user.connect(&[])), token);
    assert_eq!((user.pages().len(), user.issuer.state().grants.len()), (1, 1));
}

#[test]
fn other_visitors_do_not_end_the_wait() {
    let user = User::new();
    let mut pipe = user.connect(&[]);
    let callback = user.asked(0)["redirect_uri"].clone();
    let _idle: Vec<_> = (0..40).map(|_| connect_to(&callback)).collect();
    let _ = connect_to(&callback).write_all(&[b'a'; 100_000]);
    assert!(visit(&callback.replace("callback", "favicon.ico")).starts_with("HTTP/1.1 404"));
    for query in ["", "?code=a&state=b", "?error=access_denied"] {
        assert!(visit(&format!("{callback}{query}")).starts_with("HTTP/1.1 400"));
    }
    user.approve(0);
    token_of(&mut pipe);
}

#[test]
fn more_scope_is_asked_for_once() {
    for withheld in ["", "write"] {
        let user = User::logged_in();
        user.issuer.state().withheld = withheld;
        let mut pipe = user.connect(&[]);
        let first = token_of(&mut pipe);
        pipe.send(rpc::call(7, "write", json!({})));
        assert_eq!(user.asked(1)["scope"], "read write");
        // The person takes their time, and the token is still good for the rest.
        assert_eq!([whoami(&mut pipe), token_of(&mut user.connect(&[]))], [&*first, &*first]);
        user.approve(1);
        for answer in [pipe.next_with_id(), pipe.call("write")] {
            assert_eq!(answer["result"].is_object(), withheld.is_empty(), "{answer}");
        }
        assert_eq!((user.pages().len(), user.issuer.state().registrations), (2, 1));
    }
}

#[test]
fn what_a_login_cannot_mend_starts_none() {
    for (refusal, flags) in [
        (Some((403, r#"Bearer error="invalid_token""#)), &[][..]),
        (Some((401, r#"Basic realm="a""#)), &[]),
        (None, &["--no-login"]),
        (None, &["--header", "Authorization: Bearer own"]),
    ] {
        let user = User::new();
        user.issuer.state().refusal = refusal.map(|(status, text)| (status, text.into()));
        assert_error(&user.connect(flags).next_with_id(), "HTTP 40");
        assert!(user.pages().is_empty() && user.files().is_empty(), "{refusal:?} {flags:?}");
    }
    let user = User::new();
    user.issuer.state().resource = json!({});
    assert_error(&user.connect(&[]).next_with_id(), "HTTP 401");
    assert!(user.files().is_empty());
}

#[test]
fn an_unsafe_url_is_neither_opened_nor_fetched() {
    for url in ["http://id.invalid/a", "javascript:alert(1)", "file:///a", "--help"] {
        for key in ["authorization_endpoint", "token_endpoint", "registration_endpoint"] {
            let user = User::new();
            user.issuer.state().metadata[key] = url.into();
            assert_error(&user.connect(&[]).next_with_id(), &format!("{key} is refused"));
            assert!(user.pages().is_empty());
        }
    }
    let user = User::new();
    user.issuer.state().resource["authorization_servers"] = json!(["http://id.invalid"]);
    assert_error(&user.connect(&[]).next_with_id(), "http://id.invalid is not https");
    let challenge = r#"Bearer resource_metadata="http://id.invalid/a""#;
    user.issuer.state().refusal = Some((401, challenge.into()));
    assert_error(&user.connect(&[]).next_with_id(), "http://id.invalid is not https");
}

#[test]
fn the_browser_gets_the_page_as_one_harmless_word() {
    let user = User::new();
    let origin = user.issuer.state().origin.clone();
    user.issuer.state().metadata["authorization_endpoint"] =
        format!("{origin}/a $(b)?c=`d`#e").into();
    let _pipe = user.connect(&[]);
    assert!(user.page(0).starts_with(&format!("{origin}/a%20%24(b)?c=%60d%60&response_type=")));
}

#[test]
fn an_issuer_without_pkce_is_refused() {
    let user = User::new();
    user.issuer.state().metadata["code_challenge_methods_supported"] = json!(["plain"]);
    assert_error(&user.connect(&[]).next_with_id(), "PKCE");
    assert_eq!(user.issuer.state().registrations, 0);
}

#[test]
fn a_server_that_refuses_every_token_opens_one_window() {
    let user = User::new();
    user.issuer.state().gives_no_refresh_token = true;
    user.issuer.state().refusal = Some((401, "Bearer".into()));
    let pipe = user.connect(&[]);
    user.approve(0);
    assert_error(&pipe.next_with_id(), "has just given");
    assert_error(&user.connect(&[]).next_with_id(), "has just given");
    assert_eq!(user.pages().len(), 1);
}

#[test]
fn a_given_client_stays_with_its_issuer() {
    let user = User::new();
    let secret = user.folder.write("secret", format!("\u{feff}{}\r\n", CLIENT.1));
    let flags = ["--client-id", CLIENT.0, "--client-secret-file", &secret];
    user.log_in(&[&flags[..], &[&user.issuer.url()]].concat());
    let other = User::new();
    let issuer = other.issuer.state().metadata["issuer"].clone();
    user.issuer.state().resource["authorization_servers"] = json!([issuer]);
    user.issuer.state().access_tokens.clear();
    assert_error(&user.connect(&flags).next_with_id(), "its issuer is now");
    let pinned = [&flags[..], &["--client-credentials", "--client-issuer", "https://id.invalid"]];
    assert_error(&user.connect(&pinned.concat()).next_with_id(), "and not https://id.invalid");
    assert!(other.issuer.state().grants.is_empty());
}
