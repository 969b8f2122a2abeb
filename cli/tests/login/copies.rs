//! Several copies at once, as desktop clients start them.

use std::time::Duration;

use mcploop_tests::process::eventually;
use mcploop_tests::rpc;
use serde_json::json;

use crate::user::{User, assert_error, log_of, token_of, visit};

#[test]
fn they_share_one_window() {
    let user = User::new();
    let mut pipes = [(); 5].map(|()| user.connect(&[]));
    user.approve(0);
    assert_eq!(pipes.each_mut().map(token_of), ["access2"; 5]);
    assert_eq!((user.pages().len(), user.issuer.state().registrations), (1, 1));
}

#[test]
fn the_window_outlives_each_that_is_killed() {
    let user = User::new();
    let first = user.connect(&[]);
    let callback = user.asked(0)["redirect_uri"].clone();
    let second = user.connect(&[]);
    drop(first);
    visit(&callback);
    // Now none is left for a while.
    drop(second);
    let mut pipes = [(); 2].map(|()| user.connect(&[]));
    user.approve(0);
    assert_eq!(pipes.each_mut().map(token_of), ["access2"; 2]);
    assert_eq!((user.pages().len(), user.issuer.state().registrations), (1, 1));
}

#[test]
fn a_code_that_has_come_back_is_redeemed_by_the_next() {
    let user = User::new();
    let first = user.connect(&[]);
    let address = user.issuer.approve(&user.page(0));
    drop(first);
    // As it is just before the request for tokens.
    let mut record = user.record();
    record["pending"]["code"] = address.split(['=', '&']).nth(1).into();
    std::fs::write(user.file(), record.to_string()).unwrap();
    assert_eq!(token_of(&mut user.connect(&[])), "access2");
    assert_eq!(user.pages().len(), 1);
}

#[test]
fn a_window_that_was_left_long_ago_is_opened_again() {
    let user = User::new();
    let first = user.connect(&[]);
    let page = user.page(0);
    drop(first);
    let mut record = user.record();
    record["pending"]["opened_at"] = 1.into();
    std::fs::write(user.file(), record.to_string()).unwrap();
    let _second = user.connect(&[]);
    assert_eq!(user.page(1), page);
}

#[test]
fn a_no_is_a_no_for_all_until_a_person_logs_in() {
    let user = User::new();
    let mut pipes = [(); 3].map(|()| user.connect(&[]));
    let asked = user.asked(0);
    let query = format!("error=access_denied&error_description=%1b<b>&state={}", asked["state"]);
    let shown = visit(&format!("{}?{query}", asked["redirect_uri"]));
    assert!(shown.contains("text/plain") && !shown.contains('\x1b'), "{shown}");
    let initialize = rpc::initialize(rpc::V2025_11, json!({}));
    for pipe in &mut pipes {
        assert_error(&pipe.next_with_id(), "access_denied");
        assert_error(&pipe.ask(initialize.clone()), "run `mcploop login http");
    }
    assert_eq!(user.pages().len(), 1);
    user.log_in(&[&user.issuer.url()]);
    for pipe in &mut pipes {
        eventually("the next try", || pipe.ask(initialize.clone()).get("result").cloned());
    }
}

#[test]
fn the_wait_has_an_end() {
    let user = User::new();
    assert_error(&user.connect(&["--login-timeout", "200ms"]).next_with_id(), "in time");
    assert!(user.record()["pending"].is_null());
}

#[test]
fn a_refresh_token_is_used_once() {
    let user = User::logged_in();
    user.issuer.state().token_delay = Duration::from_millis(300);
    user.age_token(3600);
    let mut pipes = [(); 5].map(|()| user.connect(&[]));
    assert_eq!(pipes.each_mut().map(token_of), ["access4"; 5]);
    // And so it is when the server refuses them all at once.
    user.issuer.state().access_tokens.clear();
    for pipe in &mut pipes {
        pipe.send(rpc::call(1, "whoami", json!({})));
    }
    for pipe in pipes {
        assert_eq!(rpc::text_of(&pipe.next_with_id()), "access6");
        log_of(pipe);
    }
    assert_eq!(user.issuer.refreshes(), ["refresh3-s3cret", "refresh5-s3cret"]);
}

#[test]
fn one_that_is_told_to_stop_first_saves_its_refresh() {
    let user = User::logged_in();
    user.issuer.state().token_delay = Duration::from_secs(3);
    user.age_token(3600);
    let mut first = user.connect(&[]);
    eventually("a refresh", || user.issuer.refreshes().pop());
    first.signal("TERM");
    first.wait();
    assert_eq!(user.record()["tokens"]["refresh_token"], "refresh5-s3cret");
}

#[test]
fn an_open_window_does_not_hold_up_a_refresh() {
    let user = User::logged_in();
    let login = user.start_login(&[&user.issuer.url()]);
    user.page(1);
    user.age_token(3600);
    assert_eq!(token_of(&mut user.connect(&[])), "access4");
    user.approve(1);
    login.wait(0);
    assert_eq!(token_of(&mut user.connect(&[])), "access7");
}
