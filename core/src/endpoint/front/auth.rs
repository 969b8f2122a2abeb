//! The second stage: who may call, by a list of bearer tokens or by a verdict from the host.

use subtle::ConstantTimeEq;

use super::Grant;
use crate::endpoint::ExchangeId;
use crate::endpoint::secrets::{Secrets, Signer};
use crate::mcp::Principal;
use crate::util::{Arc, Set, prelude::*};
use crate::wire::{Header, RequestHead};

/// The time that a check takes tells nothing of a listed token that is no longer than this.
const USUAL_TOKEN_BYTES: usize = 128;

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
    /// A request with one of these tokens is served, and any other waits for a [`Verdict`]. Give
    /// the host's principals names that are not in the list.
    TokensOrHost(Vec<Token>),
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
    pub(super) resource: Option<Box<str>>,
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

    /// The audience that its token should have: the URL which the
    /// [metadata](crate::ProtectedResource) of its route names. `None` if none is published.
    pub fn resource(&self) -> Option<&str> {
        self.resource.as_deref()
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
    Tokens(Box<TokenList>),
    Host,
    TokensOrHost(Box<TokenList>),
}

#[derive(Debug)]
pub(in crate::endpoint) struct TokenList {
    key: Signer,
    /// Keyed hashes, so that a comparison takes the same time whatever a token's length.
    hashes: Vec<(Arc<str>, [u8; 32])>,
    /// A longer token, as most JWTs are, is not worth hashing.
    most_bytes: usize,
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
            Authentication::Tokens(tokens) => Self::Tokens(TokenList::new(tokens, secrets)),
            Authentication::Host => Self::Host,
            Authentication::TokensOrHost(tokens) => {
                Self::TokensOrHost(TokenList::new(tokens, secrets))
            }
        }
    }

    /// The principals that have a token in the list.
    pub(in crate::endpoint) fn listed(&self) -> Set<Arc<str>> {
        let mut names = Set::default();
        if let Self::Tokens(list) | Self::TokensOrHost(list) = self {
            for (principal, _) in &list.hashes {
                names.insert(principal.clone());
            }
        }
        names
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
        let (list, otherwise) = match self {
            Self::Open => return Access::Granted(None),
            Self::Tokens(list) => (list, Access::Denied),
            Self::Host => return Access::AskHost,
            Self::TokensOrHost(list) => (list, Access::AskHost),
        };
        match bearer_token(head).and_then(|token| list.owner(token)) {
            Some(principal) => Access::Granted(Some(principal.clone())),
            None => otherwise,
        }
    }
}

impl TokenList {
    fn new(tokens: Vec<Token>, secrets: &Secrets) -> Box<Self> {
        let key = secrets.signer();
        let longest = tokens.iter().map(|token| token.secret.len()).max();
        let most_bytes = longest.map_or(0, |longest| longest.max(USUAL_TOKEN_BYTES));
        let hash = |it: Token| (it.principal, hash_token(it.secret.as_bytes(), &key));
        let hashes = tokens.into_iter().map(hash).collect();
        Box::new(Self { key, hashes, most_bytes })
    }

    fn owner(&self, token: &[u8]) -> Option<&Arc<str>> {
        if token.len() > self.most_bytes {
            return None;
        }
        let (offered, mut owner) = (hash_token(token, &self.key), None);
        // The time taken must not tell which token matched, so there is no early exit.
        for (principal, hash) in &self.hashes {
            if offered.ct_eq(hash).into() {
                owner = Some(principal);
            }
        }
        owner
    }
}

fn hash_token(token: &[u8], key: &Signer) -> [u8; 32] {
    key.sign(&[b"token", token])
}

pub(super) fn bearer_token(head: &RequestHead) -> Option<&[u8]> {
    let (scheme, token) = head.get(Header::Authorization)?.split_at_checked(7)?;
    // The usual spelling is quicker to compare.
    (scheme == b"Bearer " || scheme.eq_ignore_ascii_case(b"bearer ")).then_some(token.trim_ascii())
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
