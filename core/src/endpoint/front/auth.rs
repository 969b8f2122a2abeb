//! The second stage: who may call, by a list of bearer tokens or by a verdict from the host.

use subtle::ConstantTimeEq;

use super::Grant;
use crate::endpoint::ExchangeId;
use crate::endpoint::secrets::{Secrets, Signer};
use crate::mcp::Principal;
use crate::util::{Arc, prelude::*};
use crate::wire::{Header, RequestHead};

/// How HTTP requests are authenticated. Stdio and other line connections never are.
///
/// Sessions, streams, tasks and `requestState` belong to the principal that made them. Another
/// principal is told what an unknown id is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Authentication {
    /// Anyone may call. This is the default.
    None,
    /// A request needs one of these bearer tokens.
    Tokens(Vec<Token>),
    /// Each request raises [`Event::Authenticate`](crate::Event::Authenticate), and waits for a
    /// [`Verdict`].
    Host,
}

/// A bearer token, and whom it belongs to. Its `Debug` shows the name alone.
#[derive(Clone)]
pub struct Token {
    pub(super) principal: Arc<str>,
    secret: String,
}

impl Token {
    /// Several tokens may have one principal, as they do while one replaces another.
    pub fn new(principal: &str, secret: impl Into<String>) -> Self {
        Self { principal: principal.into(), secret: secret.into() }
    }
}

brief_debug!(Token, principal);

/// A request that waits for the host's verdict. It can be sent to another thread.
#[derive(Clone, Debug)]
pub struct Credential {
    pub(super) exchange: ExchangeId,
    pub(super) head: Arc<RequestHead>,
}

impl Credential {
    /// The handle to pass to [`Endpoint::authenticate`](crate::Endpoint::authenticate).
    pub fn exchange(&self) -> ExchangeId {
        self.exchange
    }

    /// The bearer token, if the request has one.
    pub fn token(&self) -> Option<&str> {
        str::from_utf8(bearer_token(&self.head)?).ok()
    }

    /// The request's path and headers.
    pub fn request(&self) -> &RequestHead {
        &self.head
    }
}

/// The host's decision on a [`Credential`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Serve the request, as this principal.
    Allow(String),
    /// The credential is missing, wrong or expired: 401.
    Deny,
    /// The credential is good, but lacks these scopes, separated by spaces: 403.
    NeedsScope(String),
    /// It cannot be checked now: 503.
    Unavailable,
    /// Serve the request, with scopes, claims or an expiry that its handler can read.
    Grant(Grant),
}

#[derive(Debug)]
pub(in crate::endpoint) enum Auth {
    Open,
    /// Keyed hashes, so that a comparison takes the same time whatever a token's length.
    Tokens(Box<Signer>, Vec<(Arc<str>, [u8; 32])>),
    Host,
}

/// What a request's credential is worth.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Access {
    Granted(Principal),
    Denied,
    AskHost,
}

impl Auth {
    pub(super) fn new(authentication: Authentication, secrets: &Secrets) -> Self {
        match authentication {
            Authentication::None => Self::Open,
            Authentication::Tokens(tokens) => {
                let key = secrets.signer();
                let hash = |it: Token| (it.principal, hash_token(it.secret.as_bytes(), &key));
                let hashes = tokens.into_iter().map(hash).collect();
                Self::Tokens(Box::new(key), hashes)
            }
            Authentication::Host => Self::Host,
        }
    }

    /// False if the request is sure to be denied, or has no token to ask the host about.
    pub(super) fn may_pass(&self, head: &RequestHead) -> bool {
        match self.check(head) {
            Access::Granted(_) => true,
            Access::Denied => false,
            Access::AskHost => bearer_token(head).is_some(),
        }
    }

    pub(super) fn check(&self, head: &RequestHead) -> Access {
        let (key, tokens) = match self {
            Self::Open => return Access::Granted(None),
            Self::Tokens(key, tokens) => (key, tokens),
            Self::Host => return Access::AskHost,
        };
        let Some(token) = bearer_token(head) else { return Access::Denied };
        let (offered, mut access) = (hash_token(token, key), Access::Denied);
        // The time taken must not tell which token matched, so there is no early exit.
        for (principal, hash) in tokens {
            if offered.ct_eq(hash).into() {
                access = Access::Granted(Some(principal.clone()));
            }
        }
        access
    }
}

fn hash_token(token: &[u8], key: &Signer) -> [u8; 32] {
    key.sign(&[b"token", token])
}

pub(super) fn bearer_token(head: &RequestHead) -> Option<&[u8]> {
    let (scheme, token) = head.get(Header::Authorization)?.split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_grants_its_own_principal_and_nothing_else_grants_any() {
        let secrets = Secrets::new([0; 32]);
        let tokens = vec![Token::new("ann", "one"), Token::new("bob", "two")];
        let auth = Auth::new(Authentication::Tokens(tokens), &secrets);
        let check = |value: &str| {
            let mut head = RequestHead::new("POST", "/mcp");
            head.push_header("Authorization", value.as_bytes());
            auth.check(&head)
        };
        assert_eq!(check("bearer  two"), Access::Granted(Some("bob".into())));
        for value in ["Bearer tw", "Bearer two2", "Basic two", "two", ""] {
            assert_eq!(check(value), Access::Denied, "{value}");
        }
    }
}
