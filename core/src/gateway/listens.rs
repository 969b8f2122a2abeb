//! Each `subscriptions/listen` of the merged mount, and the inner ones that feed it.

use super::asks::AskId;
use super::views::ViewId;
use crate::endpoint::{Call, CallId};
use crate::mcp::Topic;
use crate::util::{Map, prelude::*};

pub(super) type Listens = Map<CallId, Box<Listen>>;

#[derive(Debug)]
pub(super) struct Listen {
    pub(super) call: Call,
    pub(super) view: ViewId,
    /// The lists that it wants to hear of, from every server.
    pub(super) lists: Vec<Topic>,
    /// By the key of each server's slot.
    pub(super) shares: Map<usize, Share>,
}

/// What one server is to tell a listen of.
#[derive(Debug, Default)]
pub(super) struct Share {
    /// Resources and tasks: what the server calls each, and what the client does.
    pub(super) topics: Vec<(Topic, Topic)>,
    pub(super) feed: Feed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Feed {
    #[default]
    None,
    Asked(AskId),
    /// This inner call is listening.
    Open(CallId),
}
