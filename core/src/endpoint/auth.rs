//! Who may call: bearer tokens from a list, or a verdict from the host.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use subtle::ConstantTimeEq;

use super::Endpoint;
use super::event::{CloseReason, Event, ExchangeId, Gone};
use super::exchange::Incoming;
use super::gate::METADATA_PATH;
use super::session::Transport;
use crate::mcp::Principal;
use crate::table::Key;
use crate::wire::http::{Content, Header, RequestHead};
use crate::wire::json::{self, Object};
use crate::wire::rpc::RpcError;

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
    /// Each request raises [`Event::Authenticate`], and waits for a [`Verdict`].
    Host,
}

/// A bearer token, and whom it belongs to. Its `Debug` shows the name alone.
#[derive(Clone)]
pub struct Token {
    principal: Arc<str>,
    secret: String,
}

impl Token {
    /// Several tokens may have one principal, as they do while one replaces another.
    pub fn new(principal: &str, secret: impl Into<String>) -> Self {
        Self { principal: principal.into(), secret: secret.into() }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Token").field(&self.principal).finish()
    }
}

/// A request that waits for the host's verdict. It can be sent to another thread.
#[derive(Clone, Debug)]
pub struct Credential {
    exchange: ExchangeId,
    head: Arc<RequestHead>,
}

impl Credential {
    /// The handle to pass to [`Endpoint::authenticate`].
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
}

#[derive(Debug)]
pub(super) enum Auth {
    Open,
    /// Keyed hashes, so that a comparison takes the same time whatever a token's length.
    Tokens(Vec<(Arc<str>, [u8; 32])>),
    Host,
}

impl Endpoint {
    /// Sets how requests are authenticated from now on. With a new list of tokens, a principal
    /// that is no longer in it loses its sessions, streams and tasks at once. Anonymous HTTP
    /// clients lose their sessions and streams too.
    pub fn set_authentication(&mut self, authentication: Authentication) {
        self.auth = match authentication {
            Authentication::None => Auth::Open,
            Authentication::Host => Auth::Host,
            Authentication::Tokens(tokens) => {
                self.revoke_all_but(&tokens);
                let hash =
                    |token: Token| (token.principal, self.hash_token(token.secret.as_bytes()));
                Auth::Tokens(tokens.into_iter().map(hash).collect())
            }
        };
    }

    /// Decides on a request that raised [`Event::Authenticate`]. One that has no verdict within
    /// [`Limits::body_timeout`](crate::Limits) gets 503.
    pub fn authenticate(&mut self, exchange: ExchangeId, verdict: Verdict) -> Result<(), Gone> {
        let key = exchange.0;
        let waiting = self.exchanges.get(key).and_then(|exchange| exchange.incoming.as_ref());
        waiting.filter(|incoming| incoming.awaits_verdict).ok_or(Gone)?;
        let incoming = Incoming { awaits_verdict: false, ..self.take_incoming(key).ok_or(Gone)? };
        self.timers.verdict.clear(key);
        let served = match verdict {
            Verdict::Allow(principal) => self.allow(key, Some(principal.into()), incoming),
            Verdict::Deny => Err(self.unauthorized(key, &incoming.head)),
            Verdict::NeedsScope(scope) => {
                self.challenge(key, Some("insufficient_scope"), Some(&scope));
                Err(RpcError::refuse(403, "scope", &format!("The token lacks the scope {scope}")))
            }
            Verdict::Unavailable => {
                Err(RpcError::refuse(503, "verdict", "The credential cannot be checked now"))
            }
        };
        if let Err(error) = served {
            self.refuse(key, "null", &error);
        }
        self.shed();
        Ok(())
    }

    pub(super) fn give_up_on_verdict(&mut self, key: Key) {
        let _ = self.authenticate(ExchangeId(key), Verdict::Unavailable);
    }

    pub(super) fn check_credential(
        &mut self,
        key: Key,
        incoming: Incoming,
    ) -> Result<(), RpcError> {
        match &self.auth {
            Auth::Open => self.proceed(key, incoming),
            Auth::Tokens(tokens) => {
                let offered = bearer_token(&incoming.head).map(|token| self.hash_token(token));
                // No early exit: the time taken does not tell which token matched.
                let matches =
                    tokens.iter().filter(|(_, hash)| offered.is_some_and(|o| o.ct_eq(hash).into()));
                match matches.fold(None, |_, (principal, _)| Some(principal.clone())) {
                    Some(principal) => self.allow(key, Some(principal), incoming),
                    None => Err(self.unauthorized(key, &incoming.head)),
                }
            }
            Auth::Host => {
                let credential =
                    Credential { exchange: ExchangeId(key), head: incoming.head.clone() };
                self.park(key, Incoming { awaits_verdict: true, ..incoming }, None);
                self.timers.verdict.set(key, self.now);
                self.emit(Event::Authenticate(credential));
                Ok(())
            }
        }
    }

    pub(super) fn principal_of(&self, exchange: Key) -> Principal {
        self.exchanges.get(exchange)?.principal.clone()
    }

    pub(super) fn answer_metadata(&mut self, key: Key) {
        let Some(resource) = &self.config.protected_resource else { return };
        let list = |items: &[String]| json::array(items.iter().map(|item| json::quote(item)));
        let mut metadata = Object::new();
        metadata.text("resource", &resource.resource);
        metadata.raw("authorization_servers", &list(&resource.authorization_servers));
        metadata.raw("bearer_methods_supported", r#"["header"]"#);
        if !resource.scopes.is_empty() {
            metadata.raw("scopes_supported", &list(&resource.scopes));
        }
        self.answer(key, 200, Content::Json, metadata.finish().into_bytes());
    }

    fn allow(
        &mut self,
        key: Key,
        principal: Principal,
        incoming: Incoming,
    ) -> Result<(), RpcError> {
        if let Some(exchange) = self.exchanges.get_mut(key) {
            exchange.principal = principal;
        }
        self.proceed(key, incoming)
    }

    fn hash_token(&self, token: &[u8]) -> [u8; 32] {
        self.secrets.seed.sign(&[b"token", token])
    }

    fn unauthorized(&mut self, key: Key, head: &RequestHead) -> RpcError {
        // RFC 6750 gives no error code to a client that did not know it needed a token.
        let (code, message) = match bearer_token(head) {
            Some(_) => (Some("invalid_token"), "The bearer token is not valid"),
            None => (None, "A bearer token is required, in the Authorization header"),
        };
        self.challenge(key, code, None);
        RpcError::refuse(401, "unauthorized", message)
    }

    fn challenge(&mut self, key: Key, error: Option<&str>, scope: Option<&str>) {
        let resource = self.config.protected_resource.as_ref();
        let default_scope =
            resource.map(|resource| resource.scopes.join(" ")).filter(|scope| !scope.is_empty());
        let metadata = resource.map(|resource| metadata_url(&resource.resource));
        let parameters = [
            ("error", error),
            ("scope", scope.or(default_scope.as_deref())),
            ("resource_metadata", metadata.as_deref()),
        ];
        let quoted = parameters.into_iter().filter_map(|(name, value)| {
            Some(format!("{name}=\"{}\"", value?.replace('\\', "\\\\").replace('"', "\\\"")))
        });
        let challenge = format!("Bearer {}", quoted.collect::<Vec<_>>().join(", "));
        self.add_header(key, "WWW-Authenticate", challenge.trim_end());
    }

    /// Ends all that HTTP clients have without one of `tokens`, anonymous ones included.
    fn revoke_all_but(&mut self, tokens: &[Token]) {
        let names: BTreeSet<&str> = tokens.iter().map(|token| &*token.principal).collect();
        let is_revoked =
            |principal: &Principal| principal.as_deref().is_none_or(|name| !names.contains(name));
        let error = RpcError::refuse(401, "unauthorized", "The bearer token was withdrawn");
        for key in self.sessions.table.keys() {
            if self.sessions.table.get(key).is_some_and(|session| {
                session.transport != Transport::Lines && is_revoked(&session.peer.principal)
            }) {
                self.unlink_session(key, CloseReason::Revoked);
            }
        }
        for key in self.exchanges.keys() {
            // One that waits for a verdict has no principal yet.
            let Some(exchange) = self.exchanges.get(key).filter(|exchange| {
                is_revoked(&exchange.principal)
                    && !exchange.incoming.as_ref().is_some_and(|incoming| incoming.awaits_verdict)
            }) else {
                continue;
            };
            let is_arriving = exchange.incoming.is_some();
            // One that waits for its call gets its 401 when that is abandoned, below.
            self.challenge(key, Some("invalid_token"), None);
            if is_arriving {
                self.refuse(key, "null", &error);
            }
        }
        for key in self.calls.keys() {
            if self.calls.get(key).is_some_and(|state| {
                state.call.received.head.is_some() && is_revoked(&state.call.peer().principal)
            }) {
                self.abandon_call(key, Some(error.clone()));
            }
        }
        for key in self.tasks.keys() {
            // An anonymous task may be stdio's, and no token can reach it.
            let principal = self.tasks.get(key).map(|task| &task.principal);
            if principal.is_some_and(|principal| principal.is_some() && is_revoked(principal)) {
                self.drop_task(key);
            }
        }
    }
}

fn bearer_token(head: &RequestHead) -> Option<&[u8]> {
    let (scheme, token) = head.get(Header::Authorization)?.split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token.trim_ascii())
}

/// RFC 9728 puts the well-known path between the host and the resource's own path.
fn metadata_url(resource: &str) -> String {
    let host_at = resource.find("://").map_or(0, |at| at + 3);
    let path_at = resource[host_at..].find('/').map_or(resource.len(), |at| host_at + at);
    let (origin, path) = resource.split_at(path_at);
    [origin, METADATA_PATH, path.trim_end_matches('/')].concat()
}
