//! The bearer token of each remote server that takes them from the host, and the asks for those.

use alloc::collections::VecDeque;

use super::ids::ServerId;
use crate::client::http::Bearer;
use crate::client::{AccessToken, RemoteServer, TokenNeed};
use crate::util::{Arc, Time, prelude::*};

/// A bridge's ask for a bearer token, which the host answers with
/// [`give_token`](crate::Bridge::give_token).
#[derive(Debug)]
pub struct TokenAsk {
    server: ServerId,
    /// That of the [`ServerToken`] which has asked.
    serial: u64,
    need: TokenNeed,
}

impl TokenAsk {
    /// The mount of the server that the token is for.
    pub fn mount(&self) -> usize {
        self.server.mount()
    }

    /// Why it is asked for.
    pub fn need(&self) -> &TokenNeed {
        &self.need
    }
}

#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// By mount.
    list: Vec<Option<ServerToken>>,
    serials: u64,
    asks: VecDeque<TokenAsk>,
}

#[derive(Debug)]
pub(super) struct ServerToken {
    /// Tells it from those that its mount had before a reload.
    serial: u64,
    pub(super) bearer: Bearer,
    server: Arc<RemoteServer>,
    /// The same, with the token among its headers.
    pub(super) authorized: Arc<RemoteServer>,
}

impl Tokens {
    /// A token goes to no other server than the one that it was given for. So this returns the last
    /// server with its token, if that is replaced.
    pub(super) fn set_server(
        &mut self,
        id: ServerId,
        server: Option<&Arc<RemoteServer>>,
    ) -> Option<Arc<RemoteServer>> {
        let server = server.filter(|it| it.takes_tokens());
        if self.of(id).map(|it| &it.server) == server {
            return None;
        }
        if self.list.len() <= id.mount() {
            self.list.resize_with(id.mount() + 1, || None);
        }
        self.serials += 1;
        self.asks.retain(|ask| ask.server != id);
        let new = server.map(|server| ServerToken {
            serial: self.serials,
            bearer: Bearer::new(),
            server: server.clone(),
            authorized: server.clone(),
        });
        Some(core::mem::replace(&mut self.list[id.mount()], new)?.authorized)
    }

    pub(super) fn of(&mut self, id: ServerId) -> Option<&mut ServerToken> {
        self.list.get_mut(id.mount())?.as_mut()
    }

    /// A client wants something of a server.
    pub(super) fn allow_asks(&mut self, id: ServerId) {
        if let Some(token) = self.of(id) {
            token.bearer.allow_asks();
        }
    }

    /// Queues the ask that a server's links have begun, if any.
    pub(super) fn collect_ask(&mut self, id: ServerId) {
        let Some(ServerToken { serial, bearer, .. }) = self.of(id) else { return };
        if let (serial, Some(need)) = (*serial, bearer.poll_ask()) {
            self.asks.push_back(TokenAsk { server: id, serial, need });
        }
    }

    pub(super) fn poll_ask(&mut self) -> Option<TokenAsk> {
        self.asks.pop_front()
    }

    /// Returns the server, unless a reload has replaced the one that asked.
    pub(super) fn take_answer(
        &mut self,
        now: Time,
        ask: TokenAsk,
        answer: Result<Option<AccessToken>, String>,
    ) -> Option<ServerId> {
        let token = self.of(ask.server).filter(|it| it.serial == ask.serial)?;
        token.bearer.take_answer(now, answer);
        token.authorized = match token.bearer.secret() {
            Some(secret) => Arc::new(token.server.with_bearer(secret)),
            None => token.server.clone(),
        };
        Some(ask.server)
    }
}
