//! What a child is told of its clients, and what they need it for.

use super::{Parts, ServerId};
use crate::bridge::Share;
use crate::bridge::memory::ClientKind;
use crate::bridge::pools::{Pool, PoolId};
use crate::client::Era;
use crate::endpoint::{Call, SessionId, Target};
use crate::mcp::{Abilities, List, Method, Topic, Version};
use crate::wire::{Field, Json, json};

impl Parts<'_> {
    pub(super) fn has_own_child(&self, call: &Call) -> bool {
        call.session().is_some() && !self.settings_for(call).is_shared()
    }

    /// Whether a call gets a child only if it needs one. On the merged mount, every call does.
    pub(super) fn is_on_demand(&self, call: &Call) -> bool {
        self.settings_for(call).on_demand || call.is_merged()
    }

    /// Whether a server's clients, or those that wait for it now, get their children on demand.
    pub(super) fn is_wanted_on_demand(&self, server: ServerId) -> bool {
        let is_merged = |call| self.relay.job(call).is_some_and(|job| job.call.is_merged());
        self.servers.settings(server).on_demand || self.servers.queued(server).any(is_merged)
    }

    /// Whether a call's client may outlive the child that serves it.
    pub(super) fn may_outlive_child(&self, call: &Call) -> bool {
        self.settings_for(call).may_rest() || call.is_merged()
    }

    /// Whether the clients of a pool go on when its child is stopped.
    pub(super) fn can_do_without_child(&self, pool: &Pool) -> bool {
        let settings = self.servers.settings(pool.sharing().server);
        let is_merged = || match pool.owner() {
            Some(owner) => self.endpoint.is_inner(owner.session),
            None => {
                let watchers = pool.watchers();
                watchers.len() > 0 && watchers.all().all(|it| self.endpoint.is_inner(it))
            }
        };
        !settings.stateful && (settings.may_rest() || is_merged())
    }

    /// Whether a call's server has one child for all principals.
    pub(super) fn is_for_everyone(&self, call: &Call) -> bool {
        self.settings_for(call).share == Share::Everyone
    }

    /// What a handshake-era upstream that this call shares is told of its clients.
    pub(super) fn pooled_abilities(&self, call: &Call) -> Abilities {
        // A question could not be put to its own client, short of a child for each.
        let is_askable = call.is_stateless() && !self.is_for_everyone(call);
        let abilities = if is_askable { call.peer().abilities() } else { Abilities::NONE };
        if self.config.forward_roots { abilities } else { abilities.without_roots() }
    }

    /// The `initialize` of a private pool's session, which was answered by no child or by an
    /// earlier one. It offers the version that was agreed on then.
    pub(super) fn opening_again(&self, pool: PoolId) -> Option<Json> {
        let pool = self.pools.get(pool)?;
        let session = pool.owner()?.session;
        let client =
            self.endpoint.peer(session).filter(|_| self.endpoint.is_session_open(session))?;
        let mut capabilities = client.capabilities();
        if !self.config.forward_roots {
            capabilities = capabilities.with(&[("roots", None)]);
        }
        Some(pool.extra_params.as_ref().unwrap_or(&Json::empty()).with(&[
            ("protocolVersion", Some(&json::quote(client.version().as_str()))),
            ("capabilities", Some(capabilities.as_str())),
            ("clientInfo", client.info().as_ref().map(Json::as_str)),
        ]))
    }

    /// Whether a session has its stream open, to hear of a resource that it has subscribed to.
    pub(super) fn is_subscriber_connected(&self, session: SessionId) -> bool {
        self.endpoint.subscriptions_of(session).next().is_some()
            && self.endpoint.has_reader(session.into())
    }

    /// Whether any client of a pool waits to hear of more than the lists.
    pub(super) fn has_connected_subscriber(&self, pool: &Pool) -> bool {
        if let Some(owner) = pool.owner() {
            return self.is_subscriber_connected(owner.session);
        }
        pool.watchers().all().any(|watcher| match watcher {
            Target::Session(session) => self.is_subscriber_connected(session),
            Target::Call(_) => !pool.watchers().topics_of(watcher).all(Topic::is_list),
        })
    }
}

/// Whether a call asks for what a scout can learn.
pub(super) fn is_remembered(parts: &Parts, call: &Call) -> bool {
    let is_plain = || {
        json::members(call.message().present(Field::Params).unwrap_or_default())
            .all(|(name, value)| name == "_meta" || value == "null")
    };
    parts.is_on_demand(call)
        && match call.kind() {
            Method::Initialize => has_short_extras(call) || !parts.has_own_child(call),
            Method::Discover | Method::Listen => true,
            method => List::of(method).is_some() && is_plain(),
        }
}

/// Whether an `initialize` says so little besides what the endpoint keeps of it, and charges to the
/// budget, that the bridge can keep the rest for a later child.
pub(super) fn has_short_extras(initialize: &Call) -> bool {
    let params = initialize.message().present(Field::Params).unwrap_or_default();
    params.len() <= initialize.peer().len() + 1024
}

/// What the child that would serve a call is told of its client.
pub(super) fn kind_of(parts: &Parts, call: &Call, era: Era) -> Option<ClientKind> {
    let has_own_child = parts.has_own_child(call);
    let version = match era {
        Era::Handshake if !has_own_child => {
            return Some(ClientKind::pooled(parts.pooled_abilities(call)));
        }
        _ if has_own_child && era != Era::Stateless => call.peer().version(),
        _ => Version::V2026_07_28,
    };
    let is_public = parts.is_for_everyone(call);
    let capabilities = parts.relay.capabilities(call, version.is_stateless(), is_public);
    ClientKind::new(version, &capabilities)
}
