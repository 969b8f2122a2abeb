//! A bearer token, and why the host is asked for one. Neither shows a secret in its `Debug`.

use core::fmt;
use core::time::Duration;

use crate::util::prelude::*;

/// Why a bearer token is asked for.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenNeed {
    /// A request is to be sent, and there is no token yet, or it is no longer fresh.
    Request,
    /// The server has answered 401 or 403.
    #[non_exhaustive]
    Refused {
        /// Which of the two.
        status: u16,
        /// Its `WWW-Authenticate`, which may be empty.
        challenge: String,
        /// The token that the request had.
        token: Option<String>,
    },
    /// The same, for a request that is worth nobody's attention, such as a probe that no client
    /// waits for. It calls for a token that can be had without a person.
    #[non_exhaustive]
    Recheck {
        /// 401 or 403.
        status: u16,
        /// The `WWW-Authenticate`, which may be empty.
        challenge: String,
        /// The token that the request had.
        token: Option<String>,
    },
}

impl TokenNeed {
    /// A [`Refused`](Self::Refused), for testing a source of tokens.
    pub fn refused(status: u16, challenge: &str, token: Option<&str>) -> Self {
        Self::Refused { status, challenge: challenge.into(), token: token.map(Into::into) }
    }

    /// A [`Recheck`](Self::Recheck), for testing a source of tokens.
    pub fn recheck(status: u16, challenge: &str, token: Option<&str>) -> Self {
        Self::Recheck { status, challenge: challenge.into(), token: token.map(Into::into) }
    }
}

/// A bearer token.
#[derive(Clone, PartialEq, Eq)]
pub struct AccessToken {
    secret: String,
    fresh_for: Option<Duration>,
}

impl AccessToken {
    /// Another is asked for at the first request that comes after `fresh_for`, which counts as a
    /// second at least, or after a refusal.
    pub fn new(secret: impl Into<String>, fresh_for: Option<Duration>) -> Self {
        Self { secret: secret.into(), fresh_for }
    }

    /// What follows `Bearer`.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// As it was given to [`new`](Self::new).
    pub fn fresh_for(&self) -> Option<Duration> {
        self.fresh_for
    }
}

impl fmt::Debug for TokenNeed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => formatter.write_str("Request"),
            Self::Refused { status, .. } => write!(formatter, "Refused({status})"),
            Self::Recheck { status, .. } => write!(formatter, "Recheck({status})"),
        }
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("AccessToken")
    }
}
