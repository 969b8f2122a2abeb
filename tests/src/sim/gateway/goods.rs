//! What every server behind the gateway offers. All that it says has a mark, which shows whose it
//! is under whatever name it turns up.

use std::fmt;

/// The last two are not always listed: one comes and goes, and one never is.
pub(in crate::sim) const TOOLS: [&str; 9] = [
    "read",
    "write",
    "flip",
    // These two are one name once they are cleaned.
    "get.it",
    "get_it",
    // On `north`, this has the merged name of `read` on `north__x`.
    "x__read",
    "fetch_a_report_whose_name_is_longer_than_models_take",
    "extra",
    "unlisted",
];
pub(in crate::sim) const LASTING_TOOLS: usize = TOOLS.len() - 2;
/// A prompt is named as the tool with its number.
pub(in crate::sim) const PROMPTS: usize = 2;
pub(in crate::sim) const TEMPLATE: &str = "doc://{id}";

pub(in crate::sim) fn only_reads(tool: usize, edition: usize) -> bool {
    match TOOLS[tool] {
        "flip" => edition.is_multiple_of(2),
        name => !matches!(name, "write" | "get_it" | "x__read" | "unlisted"),
    }
}

/// What may be allowed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sim) enum Thing {
    /// That there is such a server: its name, its instructions and its logs.
    Server,
    Tool(usize),
    Prompt(usize),
    /// Any resource or template.
    Resource,
    /// A method that MCP does not define.
    Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) struct Mark {
    pub place: usize,
    pub thing: Thing,
}

impl fmt::Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, item) = match self.thing {
            Thing::Server => (0, 0),
            Thing::Tool(item) => (1, item),
            Thing::Prompt(item) => (2, item),
            Thing::Resource => (3, 0),
            Thing::Method => (4, 0),
        };
        write!(formatter, "<<{}.{kind}.{item}>>", self.place)
    }
}

/// Every mark in a text.
pub(in crate::sim) fn marks_in(text: &str) -> impl Iterator<Item = Mark> {
    text.split("<<").skip(1).filter_map(|rest| {
        let mut numbers = rest.split_once(">>")?.0.split('.').map(str::parse::<usize>);
        let mut next = || numbers.next()?.ok();
        let (place, kind, item) = (next()?, next()?, next()?);
        let things =
            [Thing::Server, Thing::Tool(item), Thing::Prompt(item), Thing::Resource, Thing::Method];
        Some(Mark { place, thing: *things.get(kind)? })
    })
}

/// What a server is asked for by a message in its own names. `None` if it has no such thing.
pub(in crate::sim) fn thing_asked(method: &str, params: &serde_json::Value) -> Option<Thing> {
    let named = |holder: &serde_json::Value| TOOLS.iter().position(|&it| holder["name"] == it);
    Some(match method {
        "tools/call" => Thing::Tool(named(params)?),
        "prompts/get" => Thing::Prompt(named(params)?),
        "completion/complete" if params["ref"]["type"] == "ref/prompt" => {
            Thing::Prompt(named(&params["ref"])?)
        }
        "completion/complete" | "resources/read" | "resources/subscribe" => Thing::Resource,
        "acme/reset" | "notifications/test" => Thing::Method,
        _ => Thing::Server,
    })
}
