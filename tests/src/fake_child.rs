//! A stdio server of any era, as a function from a line to messages. The bridge's tests run it on
//! a virtual clock, and in real processes.
//!
//! It is strict: it panics on a message that its era does not allow.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::rpc::{self, META_CAPABILITIES, META_VERSION};

const META_LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// Which revisions a child speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// Those with `initialize`.
    Handshake,
    /// 2026-07-28 alone.
    Stateless,
    /// Both, although `server/discover` lists only the newer.
    Dual,
}

/// Has the tools `echo`, `whoami`, `report`, `touch`, `ask` and `sample`. Any other never answers.
#[derive(Debug)]
pub struct FakeChild {
    era: Era,
    name: String,
    /// The capabilities of its `initialize`.
    client: Option<Value>,
    is_initialized: bool,
    subscriptions: BTreeSet<String>,
    /// Filters by request id.
    listens: BTreeMap<u64, Value>,
    /// The ids of calls that wait for an answer. Each question has the id of its call.
    asking: BTreeSet<u64>,
}

impl FakeChild {
    /// `name` is what `whoami` answers.
    pub fn new(era: Era, name: impl ToString) -> Self {
        Self {
            era,
            name: name.to_string(),
            client: None,
            is_initialized: false,
            subscriptions: BTreeSet::new(),
            listens: BTreeMap::new(),
            asking: BTreeSet::new(),
        }
    }

    /// What it writes in reply to a message.
    pub fn handle(&mut self, message: &Value) -> Vec<Value> {
        let (params, id) = (&message["params"], message["id"].clone());
        let Some(method) = message["method"].as_str() else {
            let call = id.as_u64().filter(|id| self.asking.remove(id));
            let answer = message.get("result").unwrap_or(&message["error"]);
            return call.map(|id| rpc::result(id, text(answer))).into_iter().collect();
        };
        let is_stateless = !params["_meta"][META_VERSION].is_null();
        let uri = || params["uri"].as_str().unwrap().to_owned();
        let refuse = |code: i64| {
            vec![json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "No"}})]
        };
        let capabilities = json!({
            "tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {},
        });
        let info = json!({"name": "fake", "version": "1"});
        let mut result = match method {
            "notifications/initialized" => {
                assert!(self.client.is_some() && !self.is_initialized, "unexpected {message}");
                self.is_initialized = true;
                return vec![];
            }
            "notifications/cancelled" => {
                self.listens.remove(&params["requestId"].as_u64().unwrap());
                return vec![];
            }
            _ if id.is_null() => return vec![],
            "server/discover" if self.era == Era::Handshake => return refuse(-32601),
            "initialize" if self.era == Era::Stateless => return refuse(-32601),
            "initialize" => {
                assert!(self.client.replace(params["capabilities"].clone()).is_none());
                let version = &params["protocolVersion"];
                json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info})
            }
            _ if is_stateless == self.is_initialized
                || (is_stateless && self.era == Era::Handshake) =>
            {
                panic!("{message} does not fit {self:?}")
            }
            "server/discover" => json!({
                "supportedVersions": [rpc::V2026_07], "capabilities": capabilities,
                "_meta": {"io.modelcontextprotocol/serverInfo": info},
                "ttlMs": 5, "cacheScope": "public",
            }),
            "subscriptions/listen" if is_stateless => {
                let filter = &params["notifications"];
                self.listens.insert(id.as_u64().unwrap(), filter.clone());
                let params = json!({"notifications": filter, "_meta": {META_SUBSCRIPTION: id}});
                return vec![rpc::notification("notifications/subscriptions/acknowledged", params)];
            }
            "resources/subscribe" if uri() == "missing" => return refuse(-32002),
            "resources/subscribe" if !is_stateless => {
                self.subscriptions.insert(uri());
                json!({})
            }
            "resources/unsubscribe" if !is_stateless => {
                self.subscriptions.remove(&uri());
                json!({})
            }
            "logging/setLevel" if !is_stateless => json!({}),
            "tools/list" => json!({"tools": []}),
            "tools/call" => return self.call(&id, params, is_stateless),
            _ => return refuse(-32601),
        };
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        vec![rpc::result(id, result)]
    }

    /// The notices that it sends when the tools and the resource at `uri` change.
    pub fn touch(&self, uri: &str) -> Vec<Value> {
        let notices = |tools: bool, resource: bool, meta: Value| {
            let with_meta = |mut params: Value| {
                if !meta.is_null() {
                    params["_meta"] = meta.clone();
                }
                params
            };
            let changed =
                rpc::notification("notifications/tools/list_changed", with_meta(json!({})));
            let updated = rpc::notification(
                "notifications/resources/updated",
                with_meta(json!({"uri": uri})),
            );
            tools.then_some(changed).into_iter().chain(resource.then_some(updated))
        };
        let listens = self.listens.iter().flat_map(|(id, filter)| {
            let uris = filter["resourceSubscriptions"].as_array();
            let is_watched = uris.is_some_and(|uris| uris.contains(&uri.into()));
            notices(filter["toolsListChanged"] == true, is_watched, json!({META_SUBSCRIPTION: id}))
        });
        notices(self.is_initialized, self.subscriptions.contains(uri), Value::Null)
            .chain(listens)
            .collect()
    }

    fn call(&mut self, id: &Value, params: &Value, is_stateless: bool) -> Vec<Value> {
        let (argument, meta) = (&params["arguments"]["text"], &params["_meta"]);
        let mut out = Vec::new();
        let mut result = match params["name"].as_str().unwrap() {
            "echo" => text(argument),
            "whoami" => text(&self.name.as_str().into()),
            "report" => {
                if let Some(token) = meta.get("progressToken") {
                    let progress =
                        json!({"progressToken": token, "progress": 1, "message": argument});
                    out.push(rpc::notification("notifications/progress", progress));
                }
                if !is_stateless || !meta[META_LOG_LEVEL].is_null() {
                    let log = json!({"level": "info", "data": argument});
                    out.push(rpc::notification("notifications/message", log));
                }
                text(argument)
            }
            "touch" => {
                out = self.touch(argument.as_str().unwrap());
                text(argument)
            }
            tool @ ("ask" | "sample") => {
                let method =
                    if tool == "ask" { "elicitation/create" } else { "sampling/createMessage" };
                let question = json!({"message": argument});
                if !is_stateless {
                    assert!(params.get("requestState").or(params.get("inputResponses")).is_none());
                    self.asking.insert(id.as_u64().unwrap());
                    return vec![rpc::request(id.clone(), method, question)];
                }
                assert!(meta[META_CAPABILITIES].is_object());
                let Some(answer) = params["inputResponses"].get("q") else {
                    let requests = json!({"q": {"method": method, "params": question}});
                    let asking = json!({
                        "resultType": "input_required", "inputRequests": requests, "requestState": self.name,
                    });
                    return vec![rpc::result(id.clone(), asking)];
                };
                assert_eq!(params["requestState"], self.name.as_str(), "another child's retry");
                text(answer)
            }
            _ => return out,
        };
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        out.push(rpc::result(id.clone(), result));
        out
    }
}

/// A tool's result that holds a string, or else the text of some JSON.
pub fn text(value: &Value) -> Value {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    json!({"content": [{"type": "text", "text": text}]})
}
