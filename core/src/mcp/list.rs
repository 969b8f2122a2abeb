//! The four lists that a server has.

use super::{Method, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(crate) const ALL: [Self; 4] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub(crate) fn of(method: Method) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    pub(crate) fn method(self) -> Method {
        match self {
            Self::Tools => Method::ListTools,
            Self::Prompts => Method::ListPrompts,
            Self::Resources => Method::ListResources,
            Self::Templates => Method::ListTemplates,
        }
    }

    /// The member of a result that holds the items.
    pub(crate) fn member(self) -> &'static str {
        if self == Self::Templates { "resourceTemplates" } else { self.capability() }
    }

    /// What a server declares if it has this list.
    pub(crate) fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }

    pub(crate) fn topic(self) -> Topic {
        match self {
            Self::Tools => Topic::Tools,
            Self::Prompts => Topic::Prompts,
            Self::Resources | Self::Templates => Topic::Resources,
        }
    }
}
