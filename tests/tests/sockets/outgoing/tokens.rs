//! A `Supervisor` that asks a `TokenSource`.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use mcploop_mio::{AccessToken, Outgoing, ServerEntry, TokenNeed, TokenSource};
use mcploop_tests::client::PATIENCE;

use super::mocks::{LOCKED_CHALLENGE, Remote};
use super::supervised::{MOUNT, plain_entry, serve};
use crate::server::*;

/// It blocks until the test gives it a token, and panics if that is empty.
struct Source {
    needs: Sender<TokenNeed>,
    secrets: Mutex<Receiver<&'static str>>,
}

impl TokenSource for Source {
    fn token(&self, need: &TokenNeed) -> Result<Option<AccessToken>, String> {
        self.needs.send(need.clone()).unwrap();
        let secret = self.secrets.lock().unwrap().recv().map_err(|_| "the test is over")?;
        assert!(!secret.is_empty(), "as the test has asked");
        Ok(Some(AccessToken::new(secret, None)))
    }
}

fn with_source(remote: &Remote) -> (ServerEntry, Receiver<TokenNeed>, Sender<&'static str>) {
    let ((needs, asked), (give, secrets)) = (mpsc::channel(), mpsc::channel());
    let source = Arc::new(Source { needs, secrets: Mutex::new(secrets) });
    (plain_entry("child", remote).tokens(source), asked, give)
}

#[test]
fn a_refused_call_is_sent_again_with_the_next_token_and_a_panic_fails_it_alone() {
    let remote = Remote::plain();
    let (entry, asked, give) = with_source(&remote);
    let (serving, _) = serve(entry, Outgoing::direct());
    give.send("first").unwrap();
    let user = serving.session(MOUNT, "token");
    assert_eq!(user.text("echo"), "hi");
    assert!(remote.hear("tools/call").head.contains("Authorization: Bearer first\r\n"));

    give.send("").unwrap();
    let message = &user.call("locked")["error"]["message"];
    assert_eq!(message, "The server needs a token: its source panicked");
    give.send("key").unwrap();
    assert_eq!(user.text("locked"), "hi");
    let refused = TokenNeed::refused(403, LOCKED_CHALLENGE, Some("first"));
    assert!(asked.try_iter().eq([TokenNeed::Request, refused.clone(), refused]));
}

#[test]
fn a_source_that_blocks_delays_neither_another_server_nor_the_end() {
    let (remote, other) = (Remote::plain(), Remote::plain());
    let (entry, asked, _give) = with_source(&remote);
    let (serving, handle) = serve(plain_entry("child", &other), Outgoing::direct());
    handle.set_servers([entry, plain_entry("far", &other)]).unwrap();
    assert_eq!(asked.recv_timeout(PATIENCE), Ok(TokenNeed::Request));
    let _waiting = serving.stateless(MOUNT, "token").send(tool("echo", "hi"));
    assert_eq!(serving.session("/servers/far", "token").text("echo"), "hi");
    drop(serving);
    assert!(remote.heard_so_far().is_empty());
}

#[test]
fn a_reload_with_another_source_keeps_the_session_and_asks_that() {
    let remote = Remote::plain();
    let (entry, _asked, give) = with_source(&remote);
    let (serving, handle) = serve(entry, Outgoing::direct());
    give.send("first").unwrap();
    let user = serving.session(MOUNT, "token");
    assert_eq!(user.text("echo"), "hi");
    remote.hear("tools/call");

    let (entry, _asked, give) = with_source(&remote);
    give.send("second").unwrap();
    handle.set_servers([entry]).unwrap();
    assert_eq!(user.text("echo"), "hi");
    let heard = remote.heard_so_far();
    assert!(heard.iter().all(|it| it.message["method"] != "initialize"));
    assert!(heard.last().unwrap().head.contains("Bearer second\r\n"));
}
