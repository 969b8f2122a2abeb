//! What takes more than one part. Each file calls only those below it here.
//!
//! | File | Deals with |
//! |---|---|
//! | `reload` | new settings, a new grant, a restored session, and a server that has come up |
//! | `events` | whose each event is |
//! | `single` | a call to one server's own route |
//! | `merged` | a call to the merged mount |
//! | `route` | such a call that is for one server |
//! | `answers` | what a server has answered the gateway, or has not in time |
//! | `listen` | `subscriptions/listen` on the merged mount |
//! | `find` | which server a name or a URI belongs to |
//! | `lists` | a list, from every server that a client may see |
//! | `subscriptions` | what a new branch is told of its trunk |
//! | `gather` | asking a server, unless its answer is known |
//!
//! A call that lacks something is not suspended in mid-flow. Its [`Turn`] notes what it waits for,
//! and it arrives again from the start when that has come. So it always goes by the latest rights.

mod answers;
mod events;
mod find;
mod gather;
mod listen;
mod lists;
mod merged;
mod reload;
mod route;
mod single;
mod subscriptions;

use super::asks::AskId;
use super::servers::{Rule, Server, Servers};
use super::views::ViewId;
use super::{Gateway, State};
use crate::endpoint::{Address, Call, Endpoint, Origin, Reach};
use crate::util::prelude::*;
use crate::wire::{Json, RpcError};

/// The gateway's parts and its endpoint, borrowed for one input.
struct Parts<'a> {
    endpoint: &'a mut Endpoint,
    servers: &'a Servers,
    state: &'a mut State,
}

impl Gateway {
    fn parts<'a>(&'a mut self, endpoint: &'a mut Endpoint) -> Parts<'a> {
        Parts { endpoint, servers: &self.servers, state: &mut self.state }
    }
}

/// One attempt to serve one client.
struct Turn {
    view: ViewId,
    rule: Rule,
    origin: Origin,
    is_merged: bool,
    /// The serial of the call's arrival.
    since: u64,
    /// What it lacks, and is still worth waiting for.
    awaited: Vec<AskId>,
    /// What it lacks, and would wait for only if it cannot go on without.
    overdue: Option<AskId>,
    /// A greeting goes on with what it has, and leaves the rest of the wait to the lists.
    is_out_of_time: bool,
}

/// What has become of a call.
enum Served {
    /// It goes to a server, as this.
    Passed(Call),
    /// It gets a result that is complete for its era.
    Answered(Json),
    Refused(RpcError),
    /// It waits for what its turn has noted.
    Later,
    /// It stays open, or has ended.
    Kept,
}

impl<'a> Parts<'a> {
    /// A turn for a view, with no call or before one has waited.
    fn turn(&mut self, view: ViewId, origin: Origin) -> Turn {
        let is_merged = self.is_merged(view);
        let who =
            self.endpoint.bearer_of(&origin, self.state.views.get(view).and_then(|it| it.session));
        let (rule, since) = (self.servers.rule_of(who), self.state.next_serial());
        Turn {
            view,
            rule,
            origin,
            is_merged,
            since,
            awaited: Vec::new(),
            overdue: None,
            is_out_of_time: false,
        }
    }

    fn is_merged(&self, view: ViewId) -> bool {
        self.state.views.get(view).is_some_and(|view| Some(view.mount) == self.state.merged)
    }

    /// The mount at which a view's client may use a server. `None` if it may not.
    fn mount_for(&self, view: ViewId, rule: &Rule, server: &Server) -> Option<usize> {
        let view = self.state.views.get(view)?;
        let mount = server.mount_for(view.principal.as_deref());
        let is_served = if Some(view.mount) == self.state.merged {
            view.session.is_some() || !self.endpoint.keeps_sessions(mount)
        } else {
            view.mount == mount
        };
        (is_served && server.access(rule).reach != Reach::Nothing).then_some(mount)
    }

    /// The servers that a client may use, at the mount that it has called.
    fn visible(&self, turn: &Turn) -> Vec<&'a Server> {
        self.visible_where(turn, |_| true)
    }

    fn visible_where(&self, turn: &Turn, is_wanted: impl Fn(&Server) -> bool) -> Vec<&'a Server> {
        let servers: &'a Servers = self.servers;
        let is_visible = |server: &&Server| {
            is_wanted(server) && self.mount_for(turn.view, &turn.rule, server).is_some()
        };
        if turn.is_merged {
            return servers.iter().filter(is_visible).collect();
        }
        let own = self.state.views.get(turn.view).and_then(|view| servers.at_mount(view.mount));
        own.into_iter().filter(is_visible).collect()
    }

    /// Where a view's calls to a server go, once it has a slot.
    fn address(&self, view: ViewId, server: usize) -> Option<Address> {
        let slot = self.state.views.slot(view, server)?;
        let is_merged = self.is_merged(view);
        Some(Address { mount: slot.mount, session: slot.session, is_merged })
    }
}
