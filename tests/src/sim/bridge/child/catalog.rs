//! What a child says of itself: its greeting and its lists. Each shows whom it was said to.

use serde_json::{Value, json};

use crate::rpc;
use crate::sim::history::RequestNo;
use crate::sim::script::Lists;

#[derive(Debug)]
pub(super) struct Catalog {
    lists: Lists,
    edition: usize,
    /// The parameters of its `initialize`.
    opening: Value,
    first_call: Option<RequestNo>,
}

impl Catalog {
    pub fn new(lists: Lists, edition: usize) -> Self {
        Self { lists, edition, opening: Value::Null, first_call: None }
    }

    pub fn take_opening(&mut self, params: &Value) {
        self.opening = params.clone();
    }

    /// Whether the list of tools has changed.
    pub fn take_call(&mut self, request: RequestNo) -> bool {
        let grows = self.lists == Lists::Growing && self.first_call.is_none();
        self.first_call.get_or_insert(request);
        grows
    }

    /// The names of its tools, for a request with these parameters.
    pub fn tools(&self, params: &Value) -> Vec<String> {
        let (version, capabilities) = match params["_meta"].get(rpc::META_VERSION) {
            Some(version) => (version, &params["_meta"][rpc::META_CAPABILITIES]),
            None => (&self.opening["protocolVersion"], &self.opening["capabilities"]),
        };
        let second = match self.lists {
            Lists::Fixed | Lists::Mute | Lists::Refused | Lists::Endless => None,
            Lists::ByClient | Lists::Paged => {
                let is_capable = capabilities.get("elicitation").is_some();
                Some(format!("for-{}-{is_capable}", version.as_str().unwrap_or_default()))
            }
            Lists::Personal => {
                self.opening["clientInfo"]["name"].as_str().map(|name| format!("hello-{name}"))
            }
            Lists::Growing => self.first_call.map(|request| format!("made-by-{request}")),
        };
        [format!("edition-{}", self.edition)].into_iter().chain(second).collect()
    }

    /// The result of a request that is about the server itself, or its error. `None` for any other.
    pub fn describe(&self, method: &str, params: &Value) -> Option<Result<Value, Value>> {
        let mut greeting = json!({
            "capabilities": {
                "tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {},
            },
        });
        let hello = |info: &Value| format!("hello-{}", info["name"].as_str().unwrap_or_default());
        Some(Ok(match method {
            "initialize" => {
                greeting["protocolVersion"] = self.opening["protocolVersion"].clone();
                greeting["instructions"] = hello(&self.opening["clientInfo"]).into();
                greeting
            }
            "server/discover" => {
                greeting["supportedVersions"] = json!([rpc::V2026_07]);
                greeting["instructions"] =
                    hello(&params["_meta"]["io.modelcontextprotocol/clientInfo"]).into();
                greeting
            }
            "tools/list" => self.page(params),
            "resources/list" => json!({"resources": []}),
            "prompts/list" | "resources/templates/list" => {
                return Some(Err(json!({"code": -32601, "message": "unknown"})));
            }
            _ => return None,
        }))
    }

    fn page(&self, params: &Value) -> Value {
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        let tools: Vec<_> = self.tools(params).into_iter().map(tool).collect();
        match (self.lists, params.get("cursor")) {
            (Lists::Paged, None) => json!({"tools": tools[..1], "nextCursor": "more"}),
            (Lists::Paged, Some(_)) => json!({"tools": tools[1..]}),
            _ => json!({"tools": tools}),
        }
    }
}
