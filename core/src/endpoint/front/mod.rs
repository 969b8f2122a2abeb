//! The way in. A request goes through four stages, and never back to an earlier one:
//!
//! 1. `route`: its path, method and origin.
//! 2. `auth`: its credential. It may wait here, until [`Endpoint::authenticate`].
//! 3. `body`: a POST waits here, until [`Endpoint::receive_body`].
//! 4. `admit`: its messages become calls, notifications and answers.
//!
//! This file takes a request from each stage to the next. Lines, as over stdio, have no head, so
//! `channel` hands them straight to the last.

mod admit;
mod auth;
mod body;
mod channel;
mod era;
mod grant;
mod not_found;
mod oauth;
mod origin;
mod path;
mod route;
mod upload;

use bytes::Bytes;

use self::auth::Access;
pub(super) use self::auth::Auth;
pub use self::auth::{Authentication, Credential, Token, Verdict};
#[cfg(feature = "bridge")]
pub(crate) use self::era::sessions_only;
pub use self::grant::Grant;
pub(super) use self::not_found::server_removed;
use self::oauth::Called;
use self::path::Page;
use self::route::Routed;
use super::flows::HttpFlows;
use super::state::{Incoming, Route, Transport};
use super::{Bearer, CloseReason, Endpoint, Event, ExchangeId, Gone, Reach};
use crate::mcp::Principal;
use crate::util::{Arc, ForeignKey, Time};
use crate::wire::{Accept, BodyType, Gathered, Header, Headers, RequestHead, RpcError, RpcResult};

impl Endpoint {
    /// Begins an exchange with a request's head.
    pub fn open(&mut self, now: Time, head: RequestHead) -> ExchangeId {
        self.advance(now);
        self.open_on(None, head, None)
    }

    /// `host` is the connection, where that is a `Server`'s. A `body` that came with the head need
    /// not be asked for.
    pub(crate) fn open_on(
        &mut self,
        host: Option<ForeignKey>,
        head: RequestHead,
        body: Option<Bytes>,
    ) -> ExchangeId {
        self.linked.http = Some(HttpFlows::ALL);
        // The request may bring a state that a replica with the same seed has sealed.
        self.need_state_keys();
        let mut headers = Headers::new();
        let found = path::find(&self.config, head.path_and_query().0).filter(|&page| {
            // Only a bridge has servers to report on.
            !matches!(page, Page::Protected(Route::Status, _)) || self.linked.servers.is_some()
        });
        let routed = route::route(&self.config, &self.mounts, found, &head, &mut headers);
        let exchange = self.exchanges.open(host, headers);
        self.exchanges.set_mount(exchange, found.and_then(Page::mount));
        if let Err(error) = routed.and_then(|routed| self.after_route(exchange, routed, head, body))
        {
            self.refuse(exchange, "null", &error);
        }
        self.shed();
        exchange
    }

    /// Whether a request may have to wait for a verdict. Its body is not taken before that.
    pub(crate) fn may_ask_host(&self) -> bool {
        matches!(self.auth, Auth::Host | Auth::TokensOrHost(_))
    }

    /// An exchange that is refused before it has a head.
    pub(crate) fn open_refused(&mut self, connection: ForeignKey, error: &RpcError) -> ExchangeId {
        let exchange = self.exchanges.open(Some(connection), Headers::new());
        self.refuse(exchange, "null", error);
        exchange
    }

    /// Serves what needs no credential, and checks that of the rest.
    fn after_route(
        &mut self,
        exchange: ExchangeId,
        to: Routed,
        head: RequestHead,
        early_body: Option<Bytes>,
    ) -> RpcResult {
        let (route, mount) = match to {
            Routed::To(Page::Protected(route, mount)) => (route, mount),
            Routed::To(Page::AnyMessages) => {
                let id = era::session_parameter(&head).unwrap_or_default();
                let mount = self.sessions.mount_of(id).map(|mount| self.mounts.base(mount));
                self.exchanges.set_mount(exchange, mount);
                (Route::Messages, mount.or(self.mounts.merged()).unwrap_or(0))
            }
            Routed::Nowhere if self.has_paths_to_list() && self.auth.may_pass(&head) => {
                (Route::Unknown, 0)
            }
            _ => return self.serve_open_page(exchange, to, &head),
        };
        let head = Arc::new(head);
        self.check_credential(Incoming { exchange, head, route, mount, early_body, host_bytes: 0 })
    }

    fn serve_open_page(
        &mut self,
        exchange: ExchangeId,
        to: Routed,
        head: &RequestHead,
    ) -> RpcResult {
        let is_unhealthy = self.metrics.is_unhealthy;
        let (status, content, body) = match to {
            Routed::Preflight => (204, BodyType::Nothing, Bytes::new()),
            Routed::To(Page::Health) if self.is_draining() => {
                (503, BodyType::Text, "draining\n".into())
            }
            Routed::To(Page::Health) if is_unhealthy => {
                (503, BodyType::Text, "unavailable\n".into())
            }
            Routed::To(Page::Health) => (200, BodyType::Text, "ok\n".into()),
            Routed::To(Page::Metadata) => {
                let metadata = oauth::metadata(&self.config, head.path());
                (200, BodyType::Json, metadata.ok_or_else(|| self.no_such_path())?)
            }
            _ => return Err(self.no_such_path()),
        };
        self.exchanges.respond(exchange, status, content, body);
        Ok(())
    }

    fn check_credential(&mut self, request: Incoming) -> RpcResult {
        match self.auth.check(&request.head) {
            Access::Granted(principal) => self.after_credential(request, principal),
            Access::Denied => Err(self.deny(&request)),
            Access::AskHost => {
                let (exchange, head) = (request.exchange, request.head.clone());
                let resource = oauth::resource_of(&self.config, Called::by(&request));
                self.exchanges.await_verdict(request, self.now, &mut self.ledger);
                self.events.emit(Event::Authenticate(Credential { exchange, head, resource }));
                Ok(())
            }
        }
    }

    /// Decides on a request that raised [`Event::Authenticate`]. One that has no verdict within
    /// [`Limits::body_timeout`](crate::Limits) gets 503.
    pub fn authenticate(&mut self, exchange: ExchangeId, verdict: Verdict) -> Result<(), Gone> {
        (self.linked.http.ok_or(Gone)?.take_verdict)(self, exchange, verdict)
    }

    pub(super) fn take_verdict(
        &mut self,
        exchange: ExchangeId,
        verdict: Verdict,
    ) -> Result<(), Gone> {
        let mut request = self.exchanges.end_verdict(exchange, &mut self.ledger).ok_or(Gone)?;
        let is_valid = |grant: &Grant| {
            grant.expiry().is_none_or(|at| self.can_compare(at))
                && !grant.has_expired(self.wall_time())
        };
        let served = match verdict {
            Verdict::Deny | Verdict::NeedsScope(_) | Verdict::Unavailable
                if request.route == Route::Unknown =>
            {
                Err(self.no_such_path())
            }
            Verdict::Grant(grant) if request.route == Route::Unknown && !is_valid(&grant) => {
                Err(self.no_such_path())
            }
            Verdict::Allow(name) => self.after_credential(request, Some(name.into())),
            Verdict::Grant(grant) if grant.expiry().is_some_and(|at| !self.can_compare(at)) => {
                let message =
                    "The token's expiry cannot be checked: the host has set no wall clock";
                Err(RpcError::refuse(503, "verdict", message))
            }
            Verdict::Grant(grant) if grant.has_expired(self.wall_time()) => {
                Err(self.unauthorized(&request, Some("invalid_token"), "The token has expired"))
            }
            Verdict::Grant(grant) => {
                let principal = Some(grant.shared_principal());
                self.exchanges.set_expiry(exchange, grant.expiry());
                grant.attach_to(Arc::make_mut(&mut request.head));
                self.after_credential(request, principal)
            }
            Verdict::Deny => Err(self.deny(&request)),
            Verdict::NeedsScope(scope) => {
                let (called, code) = (Some(Called::by(&request)), Some(oauth::INSUFFICIENT_SCOPE));
                let challenge = oauth::challenge(&self.config, called, code, Some(&scope));
                self.exchanges.add_header(exchange, "WWW-Authenticate", challenge);
                Err(RpcError::insufficient_scope(&scope))
            }
            Verdict::Unavailable => {
                Err(RpcError::refuse(503, "verdict", "The credential cannot be checked now"))
            }
        };
        if let Err(error) = served {
            self.refuse(exchange, "null", &error);
        }
        self.shed();
        Ok(())
    }

    fn deny(&mut self, request: &Incoming) -> RpcError {
        // RFC 6750 gives no error code to a client that did not know it needed a token.
        let (code, message) = match auth::bearer_token(&request.head) {
            Some(_) => (Some("invalid_token"), "The bearer token is not valid"),
            None => (None, "A bearer token is required, in the Authorization header"),
        };
        self.unauthorized(request, code, message)
    }

    /// Adds a challenge to the response, and returns the 401 that goes with it.
    fn unauthorized(&mut self, request: &Incoming, code: Option<&str>, message: &str) -> RpcError {
        let challenge = oauth::challenge(&self.config, Some(Called::by(request)), code, None);
        self.exchanges.add_header(request.exchange, "WWW-Authenticate", challenge);
        RpcError::refuse(401, "unauthorized", message)
    }

    /// Serves a request whose credential is good.
    fn after_credential(&mut self, mut request: Incoming, principal: Principal) -> RpcResult {
        let is_found =
            request.route != Route::Unknown && self.find_own_mount(&mut request, &principal);
        let listing = (!is_found).then(|| self.list_paths(Bearer::of(&principal, &request.head)));
        self.exchanges.set_principal(request.exchange, principal);
        if let Some(error) = listing {
            return Err(error);
        }
        if request.head.method_bytes() != b"POST" {
            return self.serve_without_body(&request);
        }
        if let Err(((name, accepted), error)) = body::check_format(&request.head) {
            self.exchanges.add_header(request.exchange, name, accepted.into());
            return Err(error);
        }
        self.config.limits.check_body_bytes(request.head.content_length().unwrap_or(0))?;
        match request.early_body.take() {
            Some(body) => self.admit_post(request, body.into()),
            None => self.exchanges.await_body(request, &mut self.ledger),
        }
        Ok(())
    }

    /// Sends a request to its principal's own copy of the server, if there is one. False if a
    /// gateway hides that server. A session outlasts its rights, since they may come back.
    fn find_own_mount(&mut self, request: &mut Incoming, principal: &Principal) -> bool {
        if !self.mounts.has_gateway() || matches!(request.route, Route::Metrics | Route::Status) {
            return true;
        }
        let mount = self.mounts.for_principal(request.mount, principal.as_deref());
        request.mount = mount;
        self.exchanges.set_mount(request.exchange, Some(mount));
        let named = match request.route {
            Route::Messages => era::session_parameter(&request.head).ok(),
            Route::Mcp => era::named_session(&request.head),
            _ => None,
        };
        self.mounts.reach(mount, Bearer::of(principal, &request.head)) != Reach::Nothing
            || named.is_some_and(|id| self.sessions.is_or_was(id, principal, mount))
    }

    /// Supplies the whole body. A host that has it already need not wait for
    /// [`Part::WantBody`](crate::Part::WantBody). It is ignored if the exchange wants none.
    pub fn receive_body(&mut self, now: Time, exchange: ExchangeId, body: Bytes) {
        self.advance(now);
        self.take_body(exchange, body.into());
    }

    pub(crate) fn take_body(&mut self, exchange: ExchangeId, body: Gathered) {
        let complete = self.exchanges.receive_body(exchange, body, &mut self.ledger);
        if let Some((request, body)) = complete {
            self.admit_post(request, body);
        }
        self.shed();
    }

    /// Serves a GET, HEAD or DELETE.
    fn serve_without_body(&mut self, request: &Incoming) -> RpcResult {
        let &Incoming { exchange, ref head, mount, .. } = request;
        let principal = self.exchanges.principal(exchange);
        if request.route == Route::Metrics {
            let page = self.render_metrics(Bearer::of(&principal, head));
            self.exchanges.respond(exchange, 200, BodyType::Metrics, page.into());
            return Ok(());
        }
        if let (Route::Status, Some(servers)) = (request.route, self.linked.servers) {
            let page = (servers.status)(self, Bearer::of(&principal, head));
            self.exchanges.add_header(exchange, "Cache-Control", "no-store".into());
            self.exchanges.respond(exchange, 200, BodyType::Json, page.into());
            return Ok(());
        }
        if request.route == Route::Sse {
            require_event_stream(head)?;
            return self.open_sse_channel(request);
        }
        if era::named_session(head).is_none() {
            self.check_mounted(mount)?;
        }
        let sessions = self.mounts.sessions(&self.config, mount);
        era::check_version_header(None, head, sessions, &self.sessions)?;
        let id = era::session_header(head)?;
        let found = self.sessions.find(id, Transport::Streamable, &principal, mount, self.now);
        if head.method_bytes() == b"DELETE" {
            match found {
                Ok(session) => self.begin_close(session, CloseReason::Deleted),
                Err(_) if self.sessions.has_tombstone(id, &principal, mount) => {}
                Err(unknown) => return Err(unknown),
            }
            self.exchanges.respond_empty(exchange, 200);
            return Ok(());
        }
        let session = found?;
        self.note_grant(session, head);
        require_event_stream(head)?;
        if head.get(Header::LastEventId).is_none_or(<[u8]>::is_empty) {
            self.check_mounted(mount)?;
        }
        self.serve_get(request, session)
    }

    /// Refuses what would begin something new on a mount that is retired.
    fn check_mounted(&self, mount: u32) -> RpcResult {
        if self.mounts.is_retired(mount) { Err(server_removed()) } else { Ok(()) }
    }

    /// Sets how requests are authenticated from now on. With a new list of tokens, a principal
    /// that is no longer in it loses its sessions, streams and tasks at once. Anonymous HTTP
    /// clients lose their sessions and streams too.
    pub fn set_authentication(&mut self, authentication: Authentication) {
        let before = self.auth.listed();
        self.auth = Auth::new(authentication, &self.secrets);
        let asks_host = match self.auth {
            Auth::Open | Auth::Host => return,
            Auth::Tokens(_) => false,
            Auth::TokensOrHost(_) => true,
        };
        let listed = self.auth.listed();
        let may_stay =
            |name: &Arc<str>| listed.contains(name) || (asks_host && !before.contains(name));
        let challenge = oauth::challenge(&self.config, None, Some("invalid_token"), None);
        self.revoke(&|who| !who.as_ref().is_some_and(may_stay), &challenge);
    }

    /// Sets [`Authentication::Host`], unless the host is asked already. It links nothing that a list
    /// of tokens needs.
    #[cfg(feature = "app")]
    pub(crate) fn leave_verdicts_to_host(&mut self) {
        if !matches!(self.auth, Auth::TokensOrHost(_)) {
            self.auth = Auth::Host;
        }
    }
}

fn require_event_stream(head: &RequestHead) -> RpcResult {
    if !Accept::parse(head.all(Header::Accept)).events {
        return Err(RpcError::refuse(406, "media_type", "Accept must allow text/event-stream"));
    }
    Ok(())
}
