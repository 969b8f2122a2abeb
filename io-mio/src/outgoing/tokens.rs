//! Where the bearer tokens for a remote server come from.

use std::fmt;

use mcploop_core::{AccessToken, TokenNeed};

/// Gives the bearer tokens for one remote server.
pub trait TokenSource: Send + Sync {
    /// It runs on a worker thread, one call at a time for each server, and may block for as long as
    /// a person takes to log in. That server's requests wait meanwhile.
    /// Only [`TokenNeed::Refused`] should bother a person. The others come with no client waiting too.
    ///
    /// With `Ok(None)` they go without a token, or keep their refusal. An error fails them. It is
    /// shown to their clients and logged, so it must hold no secret.
    fn token(&self, need: &TokenNeed) -> Result<Option<AccessToken>, String>;
}

impl fmt::Debug for dyn TokenSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("TokenSource")
    }
}
