//! The host's bearer tokens for remote servers, and the time that goes by while one is awaited.

use core::time::Duration;

use super::{Parts, ServerId, UpstreamId};
use crate::bridge::relay::Stage;
use crate::bridge::{Bridge, TokenAsk};
use crate::client::AccessToken;
use crate::endpoint::{CallId, Endpoint, Subject};
use crate::mcp::Level;
use crate::util::prelude::*;

impl Bridge {
    /// The next bearer token to get, for a server [`with_tokens`](crate::RemoteServer::with_tokens).
    /// Drain these after [`serve_remotes`](Self::serve_remotes). A server has one ask at a time,
    /// and the requests that need it wait for [`give_token`](Self::give_token) with no time limit.
    pub fn poll_token_ask(&mut self) -> Option<TokenAsk> {
        self.tokens.poll_ask()
    }

    /// Answers an ask. Call [`serve_remotes`](Self::serve_remotes) afterwards.
    ///
    /// With `Ok(None)` the requests that wait go without a token, or keep their refusal. An error
    /// fails them. It is shown to their clients and logged, so it must hold no secret.
    pub fn give_token(
        &mut self,
        endpoint: &mut Endpoint,
        ask: TokenAsk,
        answer: Result<Option<AccessToken>, String>,
    ) {
        let answer = match answer {
            Ok(Some(token)) if !fits_header(token.secret()) => {
                Err("the token is empty, or has characters that a header cannot carry".into())
            }
            answer => answer,
        };
        let (now, error) = (endpoint.now(), answer.as_ref().err().cloned());
        let Some(server) = self.tokens.take_answer(now, ask, answer) else { return };
        if let Some(cause) = error {
            endpoint.log(Level::Warning, "no token for the server", |endpoint, record| {
                endpoint.name_subject(&Subject::of_mount(server.mount()), record);
                record.add("cause", &cause);
            });
        }
        let parts = &mut self.parts(endpoint);
        for id in links_to(parts, server) {
            if parts.remotes.is_holding(id) {
                parts.remotes.make_due(id, now);
            }
        }
    }

    /// Has a server's next request ask for a token, as if the one at hand were no longer fresh.
    pub fn expire_token(&mut self, mount: usize) {
        if let Some(token) = self.tokens.of(ServerId::of_mount(mount)) {
            token.bearer.expire();
        }
    }
}

fn fits_header(secret: &str) -> bool {
    !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic())
}

fn links_to(parts: &Parts, server: ServerId) -> Vec<UpstreamId> {
    parts.remotes.ids().filter(|&id| parts.accounts.server_of(id) == Some(server)).collect()
}

/// A server has been given its address. Links to an earlier one finish with the token at hand.
pub(super) fn follow_server(parts: &mut Parts, server: ServerId) {
    let Some(old) = parts.tokens.set_server(server, parts.servers.remote(server)) else { return };
    for id in links_to(parts, server) {
        parts.remotes.keep_token(id, parts.endpoint.now(), &old);
    }
}

/// What a job in a queue has left of its time, if an upstream ahead of it has waited for a token.
pub(super) fn time_left(parts: &Parts, id: CallId) -> Option<Duration> {
    let (job, now) = (parts.relay.job(id)?, parts.endpoint.now());
    let ahead = match &job.stage {
        Stage::Confirming(upstream) => core::slice::from_ref(upstream),
        _ => parts.pools.get(job.pool?)?.members(),
    };
    let waited =
        ahead.iter().filter_map(|&id| parts.upstreams.get(id)?.token_wait.ago(now)).min()?;
    Some(parts.config.queue_timeout.saturating_sub(waited)).filter(|left| !left.is_zero())
}
