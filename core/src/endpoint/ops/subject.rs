//! Whom a line of the log, or a count, is about.

use crate::endpoint::state::{Session, StreamKey};
use crate::endpoint::{Call, Endpoint, ExchangeId};
use crate::mcp::Principal;

/// A mount and a principal, as far as they are known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subject {
    pub(crate) mount: Option<u32>,
    pub(crate) principal: Principal,
}

impl Subject {
    pub(in crate::endpoint) fn of_session(session: &Session) -> Self {
        Self { mount: Some(session.mount()), principal: session.peer.principal.clone() }
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn of_mount(mount: usize) -> Self {
        Self { mount: Some(mount as u32), principal: None }
    }

    pub(crate) fn of_call(call: &Call) -> Self {
        Self { mount: Some(call.received.mount), principal: call.peer().principal.clone() }
    }
}

impl Endpoint {
    /// Only a bridged server has a name.
    pub(super) fn server_of(&self, subject: &Subject) -> Option<&str> {
        let mount = subject.mount.filter(|&mount| !self.mounts.is_merged(mount))?;
        Some(&self.mounts.get(self.mounts.base(mount))?.name)
    }

    /// The exchange may be gone.
    pub(crate) fn subject_of(&self, exchange: Option<ExchangeId>) -> Subject {
        match exchange.and_then(|exchange| self.exchanges.get(exchange)) {
            Some(it) => Subject { mount: it.mount, principal: it.principal.clone() },
            None => Subject::default(),
        }
    }

    pub(in crate::endpoint) fn reader_of(&self, stream: StreamKey) -> Subject {
        let Some(stream) = self.streams.get(stream) else { return Subject::default() };
        match stream.session.and_then(|session| self.sessions.get(session)) {
            Some(session) => Subject::of_session(session),
            None => self.subject_of(stream.exchange),
        }
    }
}
