//! What a client asks of the gateway, and the gist of each answer.

use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, Ticket, tool, wait_for};
use crate::rig::Rig;
use crate::scripted::LISTS;
use crate::team::MERGED;

pub const NONE: [&str; 0] = [];
/// The tools of [`pair`](crate::team::pair).
pub const BOTH: [&str; 4] = ["git__read", "git__write", "files__read", "files__write"];

/// A URI or task id as the merged route shows it.
pub fn tagged(own: &str, server: &str) -> String {
    format!("{own}#mcp-server={server}")
}

/// A URI of `git`, as one of its routes shows it.
pub fn shown(route: &str, uri: &str) -> String {
    if route == MERGED { tagged(uri, "git") } else { uri.into() }
}

pub fn bare(method: &str) -> Value {
    rpc::request(7, method, json!({}))
}

pub fn call(name: &str) -> Value {
    tool(7, name, "")
}

pub fn prompt(name: &str) -> Value {
    rpc::request(7, "prompts/get", json!({"name": name}))
}

pub fn about(method: &str, uri: &str) -> Value {
    rpc::request(7, method, json!({"uri": uri}))
}

pub fn read(uri: &str) -> Value {
    about("resources/read", uri)
}

/// Of a template if `what` has a colon, and else of a prompt.
pub fn complete(what: &str) -> Value {
    let reference = match what.contains(':') {
        true => json!({"type": "ref/resource", "uri": what}),
        false => json!({"type": "ref/prompt", "name": what}),
    };
    let argument = json!({"name": "id", "value": ""});
    rpc::request(7, "completion/complete", json!({"ref": reference, "argument": argument}))
}

pub fn listen(filter: Value) -> Value {
    rpc::request("L", "subscriptions/listen", json!({"notifications": filter}))
}

/// What a scripted server has said in a response, or the code of its error.
#[track_caller]
pub fn gist(reply: &Value) -> String {
    let places = [
        "/content/0/text",
        "/description",
        "/contents/0/text",
        "/completion/values/0",
        "/statusMessage",
    ];
    match places.iter().find_map(|place| reply["result"].pointer(place)) {
        Some(said) => said.as_str().unwrap().into(),
        None => reply["error"].get("code").unwrap_or(&reply["result"]).to_string(),
    }
}

pub fn with_method(messages: Vec<Value>, method: &str) -> Vec<Value> {
    messages.into_iter().filter(|it| it["method"] == method).collect()
}

#[track_caller]
pub fn reply(rig: &Rig, ticket: Ticket, id: u64) -> Value {
    let mut all = ticket.messages(rig).into_iter();
    all.find(|it| it["id"] == id && it["method"].is_null()).expect("a response")
}

impl Caller {
    #[track_caller]
    pub fn gist(&self, rig: &mut Rig, request: Value) -> String {
        gist(&self.ask(rig, request))
    }

    /// The names, URIs or templates of a list, which must be one page.
    #[track_caller]
    pub fn list(&self, rig: &mut Rig, member: &str) -> Vec<String> {
        let reply = self.ask(rig, bare(LISTS.iter().find(|it| it.1 == member).unwrap().0));
        assert!(reply["result"].get("nextCursor").is_none(), "{reply}");
        let entries = reply["result"][member].as_array().unwrap_or_else(|| panic!("{reply}"));
        let key = |it: &Value| {
            ["uri", "uriTemplate", "name"].iter().find_map(|key| it[key].as_str()).unwrap().into()
        };
        entries.iter().map(key).collect()
    }

    #[track_caller]
    pub fn tools(&self, rig: &mut Rig) -> Vec<String> {
        self.list(rig, "tools")
    }

    /// The number of the process that serves this client for the server with this prefix.
    #[track_caller]
    pub fn child_of(&self, rig: &mut Rig, prefix: &str) -> usize {
        let said = self.gist(rig, call(&format!("{prefix}whoami")));
        said.parse().unwrap_or_else(|_| panic!("{said}"))
    }

    /// Starts to hear of changes to the lists.
    pub fn follow(&mut self, rig: &mut Rig) {
        if self.kind != Kind::Stateless {
            return self.listen(rig);
        }
        let filter = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true});
        let ticket = self.send(rig, listen(filter));
        wait_for(rig, ticket);
        assert_eq!(ticket.last(rig)["params"]["notifications"]["toolsListChanged"], true);
        self.listener = Some(ticket.0);
    }

    /// The change notices that come during `act` and the second after it.
    pub fn hears(&self, rig: &mut Rig, act: impl FnOnce(&mut Rig)) -> Vec<String> {
        let before = self.notices(rig).len();
        act(rig);
        rig.advance(1000);
        self.notices(rig).split_off(before)
    }

    /// The same, without those of the tools.
    pub fn updates(&self, rig: &mut Rig, act: impl FnOnce(&mut Rig)) -> Vec<String> {
        self.hears(rig, act).into_iter().filter(|it| it != "tools").collect()
    }
}
