//! Which tools, resources and prompts exist for a caller.

use super::App;
use crate::endpoint::Call;
use crate::mcp::Topic;
use crate::util::prelude::*;
use crate::wire::Json;

pub(super) type Permit<S> = Box<dyn Fn(&S, &Call, &Item<'_>) -> bool>;

/// A tool, resource or prompt that [`App::permit`] decides on.
#[derive(Debug)]
pub struct Item<'a> {
    pub(super) list: Topic,
    pub(super) name: &'a str,
    pub(super) listing: &'a Json,
    pub(super) variables: Option<&'a Json>,
}

impl Item<'_> {
    /// [`Topic::Tools`], [`Topic::Prompts`] or [`Topic::Resources`].
    pub fn list(&self) -> Topic {
        self.list.clone()
    }

    /// A tool's or prompt's name, or a resource's URI or template. It is spelled as it was added,
    /// however the client spelled it.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Its entry in the list, with its annotations and `_meta`.
    pub fn listing(&self) -> &Json {
        self.listing
    }

    /// A template's variable, as the handler would get it. `None` unless a URI that matches the
    /// template is being read or subscribed to, or a completion has this variable filled in.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables?.get(name)?.decode().ok()
    }
}

impl<S: 'static> App<S> {
    /// Gives each caller its own lists. An item that `may_use` says no to is not listed, and a
    /// call, read, completion or subscription gets what an unknown name gets. Lists and resources
    /// are then cached for the caller alone, whatever their [`CacheHint`](crate::CacheHint) says.
    ///
    /// It is asked at each request, so a change of rights holds at once. To make clients fetch
    /// their lists again, [publish](crate::Scope::publish) it. With several, all must say yes.
    #[must_use]
    pub fn permit(mut self, may_use: impl Fn(&S, &Call, &Item<'_>) -> bool + 'static) -> Self {
        self.permits.push(Box::new(may_use));
        self
    }
}

/// The rights of one call.
pub(super) struct Rights<'a, S> {
    pub(super) permits: &'a [Permit<S>],
    pub(super) state: &'a S,
    pub(super) call: &'a Call,
}

impl<S> Rights<'_, S> {
    pub(super) fn are_unlimited(&self) -> bool {
        self.permits.is_empty()
    }

    pub(super) fn cover(&self, item: &Item<'_>) -> bool {
        self.permits.iter().all(|may_use| may_use(self.state, self.call, item))
    }
}
