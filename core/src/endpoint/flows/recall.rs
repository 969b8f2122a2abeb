//! What a session's client has set up, for an application that has to set it up again elsewhere.

use crate::endpoint::state::Session;
use crate::endpoint::{Endpoint, SessionId};
use crate::mcp::{Level, Topic};

impl Endpoint {
    /// Whether a session's `initialize` was answered, and it is not closing. At its
    /// `SessionOpened`, only a restored session is.
    pub(crate) fn is_session_open(&self, session: SessionId) -> bool {
        self.sessions.get(session).is_some_and(Session::is_open)
    }

    /// The level of a session's latest `logging/setLevel`. `None` if it has sent none.
    pub(crate) fn chosen_log_level(&self, session: SessionId) -> Option<Level> {
        self.sessions.get(self.sessions.trunk_of(session))?.log_level
    }

    /// The resources that a session is subscribed to.
    pub(crate) fn subscriptions_of(&self, session: SessionId) -> impl Iterator<Item = &Topic> {
        self.subscribers.topics_of(session.into())
    }
}
