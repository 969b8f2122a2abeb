//! What a person is shown, to log in.

use std::fmt;

pub(super) type Show = dyn Fn(&LoginPrompt<'_>) + Send + Sync;

/// A login that waits for a person, as [`Login::prompt`](super::Login::prompt) is told of it.
pub struct LoginPrompt<'a> {
    url: &'a str,
    wants_browser: bool,
}

impl<'a> LoginPrompt<'a> {
    pub(super) fn new(url: &'a str, wants_browser: bool) -> Self {
        Self { url, wants_browser }
    }

    /// The issuer's page.
    pub fn url(&self) -> &'a str {
        self.url
    }

    /// Whether to open a browser there. It is false if another process has.
    pub fn wants_browser(&self) -> bool {
        self.wants_browser
    }
}

/// The URL has the login's `state`, so it is left out.
impl fmt::Debug for LoginPrompt<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("LoginPrompt")
    }
}
