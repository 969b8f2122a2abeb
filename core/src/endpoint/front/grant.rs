//! What a credential is good for, from the host's verdict to the handler that reads it.

use super::oauth;
use crate::endpoint::state::StreamKey;
use crate::endpoint::{Call, Endpoint};
use crate::util::{Arc, Time, prelude::*};
use crate::wire::{Json, RequestHead, RpcError};

/// Who calls, and with which rights. A [`Verdict`](crate::Verdict) gives it for one request, and
/// [`Call::grant`] reads it. So a session's calls can differ in it, as after a token's refresh.
/// A clone is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant(Arc<Terms>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Terms {
    principal: Arc<str>,
    scopes: Vec<String>,
    /// In order, since a person may be in hundreds.
    groups: Vec<String>,
    claims: Option<Json>,
    expiry: Option<Time>,
}

/// A type that no host can attach, so only a verdict gives a call a grant.
struct Granted(Grant);

impl Grant {
    /// A grant to `principal`, with no scopes.
    pub fn new(principal: impl Into<String>) -> Self {
        let (principal, scopes, groups) = (principal.into().into(), Vec::new(), Vec::new());
        Self(Arc::new(Terms { principal, scopes, groups, claims: None, expiry: None }))
    }

    /// Adds scopes. One item may hold several, separated by spaces, as a token's `scope` does.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let own = &mut Arc::make_mut(&mut self.0).scopes;
        for item in scopes {
            own.extend(item.as_ref().split_ascii_whitespace().map(String::from));
        }
        self
    }

    /// Adds groups that the caller is in.
    #[must_use]
    pub fn groups(mut self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let own = &mut Arc::make_mut(&mut self.0).groups;
        for group in groups.into_iter().map(Into::into) {
            if let Err(at) = own.binary_search(&group) {
                own.insert(at, group);
            }
        }
        self
    }

    /// Sets whatever else is known of the caller, such as a token's claims.
    #[must_use]
    pub fn claims(mut self, claims: impl Into<Json>) -> Self {
        Arc::make_mut(&mut self.0).claims = Some(claims.into());
        self
    }

    /// Sets when the credential expires, counted from the Unix epoch. A request that comes later by
    /// [`Endpoint::wall_time`] gets 401, and the streams that it has opened end then. A call that
    /// came in time runs to its end. On a host with no wall clock, which could not tell, a request
    /// gets 503.
    #[must_use]
    pub fn expires(mut self, at: Time) -> Self {
        Arc::make_mut(&mut self.0).expiry = Some(at);
        self
    }

    /// Whom the credential belongs to.
    pub fn principal(&self) -> &str {
        &self.0.principal
    }

    /// Whether it has exactly this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scope_names().any(|own| own == scope)
    }

    /// Its scopes.
    pub fn scope_names(&self) -> impl Iterator<Item = &str> {
        self.0.scopes.iter().map(String::as_str)
    }

    /// Whether the caller is in exactly this group.
    pub fn is_in_group(&self, group: &str) -> bool {
        self.0.groups.binary_search_by(|own| own.as_str().cmp(group)).is_ok()
    }

    /// Its groups, in order.
    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.0.groups.iter().map(String::as_str)
    }

    /// What [`claims`](Self::claims) was given.
    pub fn claim_set(&self) -> Option<&Json> {
        self.0.claims.as_ref()
    }

    /// What [`expires`](Self::expires) was given.
    pub fn expiry(&self) -> Option<Time> {
        self.0.expiry
    }

    pub(super) fn shared_principal(&self) -> Arc<str> {
        self.0.principal.clone()
    }

    pub(in crate::endpoint) fn has_expired(&self, wall_time: Time) -> bool {
        self.0.expiry.is_some_and(|expiry| expiry <= wall_time)
    }

    pub(super) fn attach_to(self, head: &mut RequestHead) {
        head.attach(Granted(self));
    }

    pub(in crate::endpoint) fn of(head: &RequestHead) -> Option<&Self> {
        Some(&head.attached::<Granted>()?.0)
    }
}

impl Call {
    /// The rights of this request. `None` unless the verdict on it was
    /// [`Verdict::Grant`](crate::Verdict::Grant), so always over stdio.
    pub fn grant(&self) -> Option<&Grant> {
        Some(&self.attached::<Granted>()?.0)
    }

    /// Whether this request has a [grant](Self::grant) with this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.grant().is_some_and(|grant| grant.has_scope(scope))
    }

    /// Fails with [`RpcError::insufficient_scope`] unless this request has all of `scopes`, which
    /// are separated by spaces.
    pub fn require_scope(&self, scopes: &str) -> Result<(), RpcError> {
        if scopes.split_ascii_whitespace().all(|scope| self.has_scope(scope)) {
            return Ok(());
        }
        Err(RpcError::insufficient_scope(scopes))
    }
}

impl Endpoint {
    /// If `error` is about to go out as a 403 for lack of a scope, adds the challenge to it.
    pub(in crate::endpoint) fn challenge_for_scope(
        &mut self,
        call: &Call,
        stream: StreamKey,
        error: &RpcError,
    ) {
        let Some(needed) = error.needed_scopes() else { return };
        let held = self.streams.get(stream).filter(|stream| stream.sends_plain(403));
        let Some(exchange) = held.and_then(|stream| stream.exchange) else { return };
        // A client may ask for just what the challenge names, and would lose the scopes that it has.
        let mut scopes: Vec<_> = call.grant().into_iter().flat_map(Grant::scope_names).collect();
        scopes.extend(needed.split_ascii_whitespace().filter(|scope| !call.has_scope(scope)));
        let challenge = oauth::scope_challenge(&self.config, call, &scopes.join(" "));
        self.exchanges.add_header(exchange, "WWW-Authenticate", challenge);
    }
}
