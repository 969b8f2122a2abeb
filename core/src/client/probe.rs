//! Finds out which era a server speaks.
//!
//! A throwaway session sends `server/discover`, so a server that takes this badly harms no caller.
//! Silence may only be a slow start. So `initialize` follows in the same session, and the first
//! telling answer decides. If the server dies or hangs, a fresh session sends `initialize` alone.

use core::time::Duration;

use super::{Answer, Awaited, ClientEvent, ClientSession, Readiness};
use crate::mcp::{Abilities, Version, greeting};
use crate::util::prelude::*;
use crate::wire::{RpcError, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    Handshake,
    Stateless,
    Dual,
    /// It answered `server/discover`, which need not list the versions that `initialize` offers.
    /// The first `initialize` finds out.
    StatelessOrDual,
}

/// What a probe has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeStep {
    Discover,
    DiscoverAndInitialize,
    /// The last try.
    Initialize,
}

impl<T: Copy + PartialEq> ClientSession<T> {
    pub(crate) fn is_probe(&self) -> bool {
        matches!(self.readiness, Readiness::Probing(_))
    }

    /// How long the server may take to answer what it has been sent so far, if it is not ready.
    pub(crate) fn first_answer_timeout(&self, start_timeout: Duration) -> Duration {
        match self.readiness {
            Readiness::Probing(ProbeStep::Discover) => start_timeout.min(Duration::from_secs(1)),
            Readiness::Probing(ProbeStep::DiscoverAndInitialize) => start_timeout / 4,
            _ => start_timeout,
        }
    }

    /// Makes this session a probe, or takes its probing one step on.
    pub(crate) fn probe(&mut self, step: ProbeStep) {
        self.readiness = Readiness::Probing(step);
        match step {
            ProbeStep::Discover => drop(self.discover(Awaited::Discover)),
            _ => self.greet_with_handshake(Abilities::NONE),
        }
    }

    pub(super) fn judge_probe(&mut self, raw_id: &str, answer: Answer) -> Option<ClientEvent<T>> {
        let is_last_try = self.readiness == Readiness::Probing(ProbeStep::Initialize);
        // A server that cannot parse the probe may not have found its id.
        let id = if raw_id == "null" { self.oldest_id() } else { json::own_id(raw_id) };
        Some(match (self.take_awaited(id?)?, answer) {
            (Awaited::Initialize, Ok(result)) => ClientEvent::Probed(Era::Handshake, Some(result)),
            (Awaited::Initialize, Err(_)) => {
                // It may be a stateless server, which was slow to start the first time.
                if is_last_try {
                    self.discover(Awaited::Discover);
                }
                return None;
            }
            (_, Ok(result)) if greeting::lists_version(&result, Version::is_stateless) => {
                let is_dual = greeting::lists_version(&result, |version| !version.is_stateless());
                let era = if is_dual { Era::Dual } else { Era::StatelessOrDual };
                ClientEvent::Probed(era, Some(result))
            }
            (_, Err(error)) if has_no_common_version(&error) => {
                ClientEvent::Failure("speaks no protocol version that mcploop knows".into())
            }
            _ if is_last_try => {
                ClientEvent::Failure("refused both initialize and server/discover".into())
            }
            _ => ClientEvent::Probed(Era::Handshake, None),
        })
    }
}

/// The error of a server that is newer than every version known here.
fn has_no_common_version(error: &RpcError) -> bool {
    let supported = error.data().and_then(|data| data.get("supported"));
    let names = supported.and_then(|names| names.decode::<Vec<String>>().ok());
    error.code() == RpcError::UNSUPPORTED_VERSION
        && names.is_some_and(|names| names.iter().all(|n| Version::parse(n.as_bytes()).is_none()))
}
