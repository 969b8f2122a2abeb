//! What a child behind a gateway says of itself, and puts in its results.

use serde_json::{Value, json};

use crate::sim::gateway::goods::{
    LASTING_TOOLS, Mark, PROMPTS, TEMPLATE, TOOLS, Thing, only_reads, thing_asked,
};
use crate::sim::script::Lists;

#[derive(Debug)]
pub(super) struct Wares {
    place: usize,
    edition: usize,
    lists: Lists,
    has_extra: bool,
    /// The id and method of each list that it has not answered.
    ignored: Vec<(String, String)>,
}

impl Wares {
    pub fn new(place: usize, edition: usize, lists: Lists) -> Self {
        Self { place, edition, lists, has_extra: false, ignored: Vec::new() }
    }

    /// One tool comes, or goes.
    pub fn change(&mut self) {
        self.has_extra ^= true;
    }

    pub fn ignores(&mut self, id: &str, method: &str) -> bool {
        let is_ignored = self.lists == Lists::Mute && method.ends_with("/list");
        self.ignored.extend(is_ignored.then(|| (id.into(), method.into())));
        is_ignored
    }

    /// It lists properly from now on. Returns what it has yet to answer.
    pub fn recover(&mut self) -> Vec<(String, String)> {
        if self.lists != Lists::Paged {
            self.lists = Lists::Fixed;
        }
        std::mem::take(&mut self.ignored)
    }

    pub fn add_to_greeting(&self, greeting: &mut Value) {
        greeting["capabilities"]["prompts"] = json!({"listChanged": true});
        greeting["capabilities"]["completions"] = json!({});
        greeting["instructions"] = self.mark(Thing::Server).into();
    }

    /// A page of a list, or its error. `None` for any other method.
    pub fn list(&self, method: &str, params: &Value) -> Option<Result<Value, Value>> {
        let tool = |tool: usize| {
            let mut item = self.item("name", TOOLS[tool], Thing::Tool(tool));
            item["inputSchema"] = json!({"type": "object"});
            // A tool that writes says so, or says nothing.
            if only_reads(tool, self.edition) || tool.is_multiple_of(2) {
                item["annotations"]["readOnlyHint"] = only_reads(tool, self.edition).into();
            }
            item
        };
        let prompt = |prompt: usize| self.item("name", TOOLS[prompt], Thing::Prompt(prompt));
        let (key, mut items): (_, Vec<_>) = match method {
            "tools/list" => {
                ("tools", (0..LASTING_TOOLS + usize::from(self.has_extra)).map(tool).collect())
            }
            "prompts/list" => ("prompts", (0..PROMPTS).map(prompt).collect()),
            "resources/list" => (
                "resources",
                ["res:0", "res:1"].map(|it| self.item("uri", it, Thing::Resource)).into(),
            ),
            "resources/templates/list" => {
                ("resourceTemplates", vec![self.item("uriTemplate", TEMPLATE, Thing::Resource)])
            }
            _ => return None,
        };
        Some(Ok(match (self.lists, params.get("cursor")) {
            (Lists::Refused, _) => return Some(Err(json!({"code": -32603, "message": "broken"}))),
            (Lists::Paged | Lists::Endless, None) => json!({key: items[..1], "nextCursor": "more"}),
            (Lists::Paged, Some(_)) => json!({key: items.split_off(1)}),
            (Lists::Endless, Some(_)) => json!({key: [], "nextCursor": "more"}),
            _ => json!({key: items}),
        }))
    }

    /// More members for the result of a call, each with its comma.
    pub fn members(&self, method: &str, params: &Value) -> String {
        let mark = self.mark(thing_asked(method, params).unwrap_or(Thing::Server));
        match method {
            "tools/call" => format!(
                r#","from":"{mark}","content":[{{"type":"resource_link","name":"a","uri":"res:0"}}]"#
            ),
            "resources/read" => {
                format!(r#","from":"{mark}","contents":[{{"uri":{},"text":""}}]"#, params["uri"])
            }
            _ => format!(r#","from":"{mark}""#),
        }
    }

    fn item(&self, key: &str, value: &str, thing: Thing) -> Value {
        json!({"name": value, key: value, "description": self.mark(thing)})
    }

    fn mark(&self, thing: Thing) -> String {
        Mark { place: self.place, thing }.to_string()
    }
}
