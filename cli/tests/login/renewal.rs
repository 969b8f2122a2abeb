//! Tokens that end, at issuers that differ.

use std::net::TcpListener;

use mcploop_mio::{Login, TokenNeed, TokenSource};
use mcploop_tests::process::eventually;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::issuer::CLIENT;
use crate::user::{User, assert_error, log_of, token_of, visit, whoami};

#[test]
fn an_issuer_that_is_down_ends_no_login() {
    let user = User::logged_in();
    user.issuer.state().is_down = true;
    user.age_token(3545);
    assert_eq!(token_of(&mut user.connect(&[])), "access2");
    user.age_token(60);
    user.issuer.state().access_tokens.clear();
    assert_error(&user.connect(&[]).next_with_id(), "HTTP 503");
    user.issuer.state().is_down = false;
    assert_eq!(token_of(&mut user.connect(&[])), "access4");
    assert_eq!(user.pages().len(), 1);
}

#[test]
fn a_refresh_token_that_is_not_replaced_is_kept() {
    let user = User::logged_in();
    user.issuer.state().gives_no_refresh_token = true;
    let mut pipe = user.connect(&[]);
    token_of(&mut pipe);
    for (expires_in, token) in [(json!("3600"), "access4"), (Value::Null, "access5")] {
        user.issuer.state().expires_in = expires_in.clone();
        user.issuer.state().access_tokens.clear();
        assert_eq!(whoami(&mut pipe), token);
        assert_eq!(user.record()["tokens"]["expires_at"].is_null(), expires_in.is_null());
    }
    assert_eq!(user.issuer.refreshes(), ["refresh3-s3cret"; 2]);
}

#[test]
fn a_login_that_the_issuer_has_ended_is_made_again() {
    for forgets_client in [false, true] {
        let user = User::logged_in();
        user.issuer.state().refresh_tokens.clear();
        if forgets_client {
            user.issuer.state().clients.clear();
        }
        user.age_token(3600);
        let mut pipe = user.connect(&[]);
        user.approve(1);
        token_of(&mut pipe);
        assert!(log_of(pipe).contains("the login has ended"));
        assert_eq!(user.issuer.refreshes().len(), 1);
        assert_eq!(user.asked(1)["client_id"], if forgets_client { "client2" } else { "client1" });
    }
}

#[test]
fn a_page_that_knows_no_such_client_is_not_shown_twice() {
    let user = User::logged_in();
    user.issuer.state().clients.clear();
    let given_up = user.start_login(&[&user.issuer.url()]);
    assert_eq!(user.asked(1)["client_id"], "client1");
    drop(given_up);
    user.log_in(&[&user.issuer.url()]);
}

#[test]
fn another_port_takes_another_registration() {
    let user = User::logged_in();
    let old = user.asked(0)["redirect_uri"].clone();
    let _taken = TcpListener::bind(old.split('/').nth(2).unwrap());
    user.log_in(&[&user.issuer.url()]);
    assert_ne!(user.asked(1)["redirect_uri"], old);
    assert_eq!(user.asked(1)["client_id"], "client2");
}

#[test]
fn client_credentials_need_no_person_and_no_file() {
    let user = User::new();
    let secret = user.folder.write("secret", CLIENT.1);
    let flags = ["--client-credentials", "--client-id", CLIENT.0, "--client-secret-file", &secret];
    let mut pipe = user.connect(&flags);
    assert_eq!(token_of(&mut pipe), "access1");
    user.issuer.state().access_tokens.clear();
    assert_eq!(whoami(&mut pipe), "access3");
    assert!(pipe.call("write")["result"].is_object());
    log_of(pipe);
    assert!(user.pages().is_empty() && user.files().is_empty());
    user.folder.write("secret", "wrong-s3cret");
    assert_error(&user.connect(&flags).next_with_id(), "invalid_client");
}

#[test]
fn a_window_for_more_scope_does_not_keep_other_calls_from_the_next_token() {
    let user = User::logged_in();
    let mut pipe = user.connect(&[]);
    token_of(&mut pipe);
    user.age_token(3598);
    pipe.send(rpc::call(7, "write", json!({})));
    user.page(1);
    eventually("the next token", || (whoami(&mut pipe) == "access4").then_some(()));
    user.approve(1);
    assert!(pipe.next_with_id()["result"].is_object());
    assert_eq!(user.pages().len(), 2);
}

#[test]
fn a_server_that_has_left_a_dead_issuer_is_logged_in_to_at_the_new_one() {
    let (user, other) = (User::logged_in(), User::new());
    user.age_token(3600);
    let issuer = other.issuer.state().metadata["issuer"].clone();
    let mut state = user.issuer.state();
    (state.is_down, state.resource["authorization_servers"]) = (true, json!([issuer]));
    state.access_tokens.clear();
    drop(state);
    let _pipe = user.connect(&[]);
    assert!(user.page(1).starts_with(&other.issuer.state().origin));
}

#[test]
fn a_given_client_serves_later_logins_and_no_other_replaces_it_unasked() {
    let user = User::new();
    let secret = user.folder.write("secret", CLIENT.1);
    user.log_in(&["--client-id", CLIENT.0, "--client-secret-file", &secret, &user.issuer.url()]);
    assert_error(&user.connect(&["--client-id", "other"]).next_with_id(), "another client's");
    let mut pipe = user.connect(&[]);
    token_of(&mut pipe);
    pipe.send(rpc::call(7, "write", json!({})));
    user.approve(1);
    assert!(pipe.next_with_id()["result"].is_object());
    for key in ["client_id", "redirect_uri"] {
        assert_eq!(user.asked(1)[key], user.asked(0)[key]);
    }
}

#[test]
fn a_refusal_is_forgotten_at_the_next_login() {
    let user = User::logged_in();
    let mut pipe = user.connect(&[]);
    token_of(&mut pipe);
    pipe.send(rpc::call(7, "write", json!({})));
    let asked = user.asked(1);
    visit(&format!("{}?error=access_denied&state={}", asked["redirect_uri"], asked["state"]));
    assert_error(&pipe.next_with_id(), "access_denied");
    user.log_in(&[&user.issuer.url()]);
    pipe.send(rpc::call(8, "write", json!({})));
    user.approve(3);
    assert!(pipe.next_with_id()["result"].is_object());
}

fn recheck(login: &Login, challenge: &str, token: Option<&str>) -> Result<Option<String>, String> {
    let status = if challenge.contains("insufficient_scope") { 403 } else { 401 };
    let answer = login.token(&TokenNeed::recheck(status, challenge, token))?;
    Ok(answer.map(|token| token.secret().into()))
}

#[test]
fn a_recheck_refreshes_a_token_of_untold_life_and_opens_no_window() {
    let user = User::new();
    let login = Login::new(&user.issuer.url()).unwrap().folder(user.folder.path("logins"));
    let login = login.prompt(|it| panic!("{} was shown", it.url()));
    assert_eq!(recheck(&login, "Bearer", None), Ok(None));
    user.issuer.state().expires_in = Value::Null;
    user.log_in(&[&user.issuer.url()]);
    let (first, second) = ("access2-s3cret", "access4-s3cret");
    assert_eq!(recheck(&login, "Bearer", None), Ok(Some(first.into())));
    let more = r#"Bearer error="insufficient_scope", scope="write""#;
    assert_eq!(recheck(&login, more, Some(first)), Ok(Some(first.into())));
    assert_eq!(recheck(&login, "Bearer", Some(first)), Ok(Some(second.into())));
    user.issuer.state().refresh_tokens.clear();
    assert_eq!(recheck(&login, "Bearer", Some(second)), Ok(None));
}

#[test]
fn a_recheck_gets_the_first_token_of_a_machine_whose_issuer_was_down() {
    let user = User::new();
    let login = Login::new(&user.issuer.url()).unwrap().client(CLIENT.0, Some(CLIENT.1));
    let login = login.client_credentials();
    user.issuer.state().is_down = true;
    assert!(recheck(&login, "Bearer", None).unwrap_err().contains("503"));
    user.issuer.state().is_down = false;
    assert_eq!(recheck(&login, "Bearer", None), Ok(Some("access1-s3cret".into())));
}
