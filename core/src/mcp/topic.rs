//! What a client can subscribe to.

use crate::util::{Set, prelude::*};
#[cfg(feature = "bridge")]
use crate::wire::{Field, Message};
use crate::wire::{Json, Object, RpcError, RpcResult, json};

/// Something whose changes a client can hear of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Topic {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources.
    Resources,
    /// The content of the resource with this URI.
    Resource(String),
    /// The status of the task with this id.
    Task(String),
}

impl Topic {
    const FILTER_KEYS: [(Self, &str); 3] = [
        (Self::Tools, "toolsListChanged"),
        (Self::Prompts, "promptsListChanged"),
        (Self::Resources, "resourcesListChanged"),
    ];

    pub(crate) fn method(&self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Resource(_) => "notifications/resources/updated",
            Self::Task(_) => "notifications/tasks",
        }
    }

    /// Whether a notice says only that something has changed, so that two equal ones say no more
    /// than one. A task's notice holds its state.
    pub(crate) fn is_only_a_signal(method: &str) -> bool {
        let signals = [Self::Tools, Self::Prompts, Self::Resources, Self::Resource(String::new())];
        signals.iter().any(|topic| topic.method() == method)
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn is_about_a_list(method: &str) -> bool {
        Self::FILTER_KEYS.iter().any(|(topic, _)| topic.method() == method)
    }

    /// The `notifications` object of a listen request, or of its acknowledgement.
    pub(crate) fn filter<'a>(topics: impl IntoIterator<Item = &'a Self>) -> Json {
        let (mut filter, mut uris, mut tasks) = (Object::new(), Vec::new(), Vec::new());
        for topic in topics {
            match topic {
                Self::Resource(uri) => uris.push(json::quote(uri)),
                Self::Task(id) => tasks.push(json::quote(id)),
                list => {
                    if let Some((_, key)) =
                        Self::FILTER_KEYS.iter().find(|(topic, _)| topic == list)
                    {
                        filter.raw(key, "true");
                    }
                }
            }
        }
        for (key, items) in [("resourceSubscriptions", uris), ("taskIds", tasks)] {
            if !items.is_empty() {
                filter.raw(key, &json::array(items));
            }
        }
        filter.finish()
    }

    /// Reads the parameters of a listen request or acknowledgement, with `room` for names.
    pub(crate) fn in_filter(params: Option<Json>, mut room: usize) -> RpcResult<Set<Self>> {
        let invalid =
            || RpcError::invalid_params("params.notifications is not a valid subscription filter");
        let filter = params.and_then(|params| params.get("notifications"));
        let filter = filter.filter(Json::is_object).ok_or_else(invalid)?;
        let member = |key| json::present_member(filter.as_str(), key);
        let mut topics = Set::default();
        for (topic, key) in Self::FILTER_KEYS {
            if member(key) == Some("true") {
                topics.insert(topic);
            }
        }
        for (key, is_task) in [("resourceSubscriptions", false), ("taskIds", true)] {
            let Some(list) = member(key) else { continue };
            if !list.starts_with('[') {
                return Err(invalid());
            }
            let names = json::elements(list, room)
                .ok_or_else(|| RpcError::past_limit(429, "subscriptions"))?;
            room -= names.len();
            for name in names {
                let name = json::string(name).ok_or_else(invalid)?.into_owned();
                topics.insert(if is_task { Self::Task(name) } else { Self::Resource(name) });
            }
        }
        Ok(topics)
    }
}

#[cfg(feature = "bridge")]
impl Topic {
    pub(crate) const LISTS: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    pub(crate) fn is_list(&self) -> bool {
        matches!(self, Self::Tools | Self::Prompts | Self::Resources)
    }

    pub(crate) fn is_change_notice(method: &str) -> bool {
        Self::is_only_a_signal(method) || method == Self::Task(String::new()).method()
    }

    /// Visits each topic whose subscribers should get a change notice.
    pub(crate) fn for_each_affected(notice: &Message, mut visit: impl FnMut(&Self)) {
        /// How many levels above an updated resource are searched for subscribers.
        const MOST_ANCESTORS: usize = 32;
        let mut offer = |topic: Self| {
            if topic.method() == notice.method() {
                visit(&topic);
            }
        };
        for list in Self::LISTS {
            offer(list);
        }
        if let Some(uri) = notice.string(Field::Uri) {
            offer(Self::Resource(uri[..].into()));
            // An update may be about a part of the resource that was subscribed to.
            for (slash, _) in uri.rmatch_indices('/').take(MOST_ANCESTORS) {
                offer(Self::Resource(uri[..=slash].into()));
                offer(Self::Resource(uri[..slash].into()));
            }
        }
        if let Some(id) = notice.string(Field::TaskId) {
            offer(Self::Task(id.into()));
        }
    }
}
