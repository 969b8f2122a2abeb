//! Where the bearer tokens for a remote server come from.

use std::fmt;
use std::time::Duration;

/// Gives the bearer tokens for one remote server.
pub trait TokenSource: Send + Sync {
    /// It runs on a worker thread, one call at a time for each server, and may block for as long as
    /// a person takes to log in. That server's requests wait meanwhile.
    ///
    /// With `Ok(None)` they go without a token, or keep their refusal. An error fails them. It is
    /// shown to their clients and logged, so it must hold no secret.
    fn token(&self, need: &TokenNeed) -> Result<Option<AccessToken>, String>;
}

/// Why a [`TokenSource`] is asked.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenNeed {
    /// A request is to be sent, and there is no token yet, or it is no longer fresh.
    Request,
    /// The server has answered 401 or 403.
    Refused {
        /// Which of the two.
        status: u16,
        /// Its `WWW-Authenticate`, which may be empty.
        challenge: String,
        /// The token that the request had.
        token: Option<String>,
    },
}

/// A bearer token.
#[derive(Clone, PartialEq, Eq)]
pub struct AccessToken {
    pub(crate) secret: String,
    pub(crate) fresh_for: Option<Duration>,
}

impl AccessToken {
    /// The source is asked again for the first request that comes after `fresh_for`, or after a
    /// refusal.
    pub fn new(secret: impl Into<String>, fresh_for: Option<Duration>) -> Self {
        Self { secret: secret.into(), fresh_for }
    }
}

impl fmt::Debug for dyn TokenSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("TokenSource")
    }
}

impl fmt::Debug for TokenNeed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => formatter.write_str("Request"),
            Self::Refused { status, .. } => write!(formatter, "Refused({status})"),
        }
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("AccessToken")
    }
}
