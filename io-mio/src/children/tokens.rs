//! Carries a bridge's asks for tokens to worker threads, and the answers back.

// Elsewhere no supervisor starts.
#![cfg_attr(not(unix), allow(dead_code))]

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;

use mcploop_core::{AccessToken, Bridge, TokenAsk};
use slab::Slab;

use crate::TokenSource;
use crate::application::Host;
use crate::mailbox::Mailbox;
use crate::outgoing::no_thread;

/// A server's source, with the way to ask it. So a program that names none links none of this.
#[derive(Debug)]
pub(super) struct Tokens {
    pub(super) source: Arc<dyn TokenSource>,
    pub(super) start: fn(Waker) -> Box<dyn Asking>,
}

impl Tokens {
    pub(super) fn new(source: Arc<dyn TokenSource>) -> Self {
        Self { source, start: |waker| Box::new(Asks::new(waker)) }
    }
}

/// The source of the server at a mount.
pub(super) type SourceOf<'a> = &'a dyn Fn(usize) -> Option<Arc<dyn TokenSource>>;

pub(super) trait Asking: Debug + Send + Sync {
    /// Begins the bridge's new asks, and gives it the answers that have come. False if it had none.
    fn serve(&mut self, bridge: &mut Bridge, host: Host<'_>, source_of: SourceOf) -> bool;
}

type Answer = Result<Option<AccessToken>, String>;

#[derive(Debug)]
struct Asks {
    /// A thread knows its ask by the key here.
    running: Slab<TokenAsk>,
    answers: Arc<Mailbox<(usize, Answer)>>,
    waker: Waker,
}

impl Asks {
    fn new(waker: Waker) -> Self {
        Self { running: Slab::new(), answers: Arc::new(Mailbox::new()), waker }
    }
}

impl Asking for Asks {
    fn serve(&mut self, bridge: &mut Bridge, host: Host<'_>, source_of: SourceOf) -> bool {
        while let Some(ask) = bridge.poll_token_ask() {
            let (source, need) = (source_of(ask.mount()), ask.need().clone());
            let (key, answers) = (self.running.insert(ask), self.answers.clone());
            let waker = self.waker.clone();
            let run = move || {
                let ask = || source.map_or(Ok(None), |source| source.token(&need));
                let answer = catch_unwind(AssertUnwindSafe(ask));
                answers.put((key, answer.unwrap_or_else(|_| Err("its source panicked".into()))));
                waker.wake();
            };
            if let Err(error) = host.pool.run_task(run) {
                self.answers.put((key, Err(no_thread(&error))));
            }
        }
        let answers = self.answers.take();
        let has_answers = !answers.is_empty();
        for (key, answer) in answers {
            bridge.give_token(host.endpoint, self.running.remove(key), answer);
        }
        has_answers
    }
}
