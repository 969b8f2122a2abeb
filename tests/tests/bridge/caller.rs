//! One client, with the same few verbs in every era.

use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc::{self, META_CAPABILITIES};
use serde_json::{Value, json};

use crate::rig::Rig;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sse,
    Session,
    Stateless,
}

pub struct Caller {
    pub kind: Kind,
    /// The session id, or the URL of HTTP+SSE. Empty if the server gave none.
    pub id: String,
    /// Its token.
    pub user: &'static str,
    capabilities: Value,
    /// The connection that carries change notices.
    pub listener: Option<usize>,
    /// The path of its server.
    mount: &'static str,
    version: &'static str,
    /// It sends each message as a batch of one.
    pub is_batching: bool,
}

/// Where the messages about one request will be: a connection, and how many came before.
#[derive(Clone, Copy)]
pub struct Ticket(pub usize, usize);

impl Ticket {
    pub fn of(connection: usize) -> Self {
        Self(connection, 0)
    }

    pub fn messages(self, rig: &Rig) -> Vec<Value> {
        rig.messages(self.0).split_off(self.1)
    }

    #[track_caller]
    pub fn last(self, rig: &Rig) -> Value {
        self.messages(rig).pop().expect("a message")
    }
}

pub fn tool(id: u64, name: &str, text: &str) -> Value {
    rpc::call(id, name, json!({"text": text}))
}

pub fn logging(call: Value) -> Value {
    rpc::with_meta(call, "io.modelcontextprotocol/logLevel", "debug")
}

pub fn askable() -> Value {
    json!({"elicitation": {}, "sampling": {}})
}

impl Caller {
    pub fn new(rig: &mut Rig, kind: Kind) -> Self {
        Self::with(rig, kind, "alice", json!({}))
    }

    /// Connects, and takes as long as the handshake does.
    pub fn with(rig: &mut Rig, kind: Kind, user: &'static str, capabilities: Value) -> Self {
        Self::at(rig, "", kind, user, capabilities)
    }

    pub fn at(
        rig: &mut Rig,
        mount: &'static str,
        kind: Kind,
        user: &'static str,
        capabilities: Value,
    ) -> Self {
        let (caller, greeting) = Self::open(rig, mount, kind, rpc::V2025_11, user, capabilities);
        if kind != Kind::Stateless {
            assert_eq!(greeting["result"]["serverInfo"]["name"], "fake", "{greeting}");
            assert!(!caller.id.is_empty());
        }
        caller
    }

    /// Also returns the response to its `initialize`, if it sends one.
    pub fn open(
        rig: &mut Rig,
        mount: &'static str,
        kind: Kind,
        version: &'static str,
        user: &'static str,
        capabilities: Value,
    ) -> (Self, Value) {
        let initialize = rpc::initialize(version, capabilities.clone());
        let mut caller = Self { kind, capabilities, mount, version, ..Self::unopened(user) };
        let ticket = match kind {
            Kind::Stateless => return (caller, Value::Null),
            Kind::Session => Ticket(rig.send(&caller.addressed(Request::post(initialize))), 0),
            Kind::Sse => {
                let stream = rig.send(&Request::sse().target(&format!("{mount}/sse")).bearer(user));
                caller.id = rig.response(stream).unwrap().events[0].data.clone().unwrap();
                caller.listener = Some(stream);
                caller.send(rig, initialize)
            }
        };
        wait_for(rig, ticket);
        let reply = ticket.messages(rig).into_iter().find(|it| it["method"].is_null()).unwrap();
        if kind == Kind::Session {
            caller.id = rig.finished(ticket.0).header("mcp-session-id").unwrap_or_default().into();
        }
        caller.send(rig, rpc::initialized());
        (caller, reply)
    }

    fn unopened(user: &'static str) -> Self {
        Self {
            kind: Kind::Session,
            id: String::new(),
            user,
            capabilities: json!({}),
            listener: None,
            mount: "",
            version: rpc::V2025_11,
            is_batching: false,
        }
    }

    /// The client that got this response to its `initialize`.
    #[track_caller]
    pub fn of_session(user: &'static str, opened: &Response) -> Self {
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}")).into();
        Self { id, ..Self::unopened(user) }
    }

    pub fn request(&self, message: Value) -> Request {
        let request = match self.kind {
            Kind::Sse => return Request::sse_post(&self.id, message).bearer(self.user),
            Kind::Session if self.id.is_empty() => {
                Request::post(message).header("MCP-Protocol-Version", self.version)
            }
            Kind::Session if self.is_batching => Request::post(json!([message])).session(&self.id),
            Kind::Session => Request::post(message).session(&self.id),
            Kind::Stateless => Request::stateless(rpc::with_meta(
                message,
                META_CAPABILITIES,
                self.capabilities.clone(),
            )),
        };
        self.addressed(request)
    }

    fn addressed(&self, request: Request) -> Request {
        request.target(&format!("{}/mcp", self.mount)).bearer(self.user)
    }

    /// Opens a session's GET, unless it has one.
    pub fn listen(&mut self, rig: &mut Rig) {
        if self.listener.is_none() {
            self.listener = Some(rig.send(&self.addressed(Request::listen(&self.id))));
        }
    }

    /// The response to a request, however long that takes.
    #[track_caller]
    pub fn ask(&self, rig: &mut Rig, message: Value) -> Value {
        let ticket = self.send(rig, message);
        for _ in 0..1000 {
            if let Some(reply) = ticket.messages(rig).into_iter().find(|it| it["method"].is_null())
            {
                return reply;
            }
            rig.advance(100);
        }
        panic!("no response: {:?}", rig.response(ticket.0))
    }

    pub fn send(&self, rig: &mut Rig, message: Value) -> Ticket {
        let channel = self.listener.filter(|_| self.kind == Kind::Sse);
        let earlier = channel.map(|stream| Ticket(stream, rig.messages(stream).len()));
        let connection = rig.send(&self.request(message));
        earlier.unwrap_or(Ticket(connection, 0))
    }

    /// The last message about a request, with no time passing.
    #[track_caller]
    pub fn call(&self, rig: &mut Rig, message: Value) -> Value {
        self.send(rig, message).last(rig)
    }

    /// The number of the process that serves this client now.
    #[track_caller]
    pub fn child(&self, rig: &mut Rig) -> usize {
        let ticket = self.send(rig, tool(99, "whoami", ""));
        wait_for(rig, ticket);
        rpc::text_of(&ticket.last(rig)).parse().unwrap()
    }

    /// Starts to hear of the tools, and of one resource.
    pub fn watch(&mut self, rig: &mut Rig, uri: &str) {
        if self.kind == Kind::Stateless {
            let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
            let listen =
                rpc::request("L", "subscriptions/listen", json!({"notifications": filter}));
            let ticket = self.send(rig, listen);
            wait_for(rig, ticket);
            assert_eq!(ticket.last(rig)["params"]["notifications"], filter);
            return self.listener = Some(ticket.0);
        }
        self.listen(rig);
        let reply = self.ask(rig, rpc::request(98, "resources/subscribe", json!({"uri": uri})));
        assert_eq!(reply["result"], json!({}), "{reply}");
    }

    /// The change notices so far: `tools`, or a resource's URI.
    pub fn notices(&self, rig: &Rig) -> Vec<String> {
        let name = |message: Value| match message["method"].as_str()? {
            "notifications/tools/list_changed" => Some("tools".into()),
            "notifications/resources/updated" => Some(message["params"]["uri"].as_str()?.into()),
            _ => None,
        };
        rig.messages(self.listener.unwrap()).into_iter().filter_map(name).collect()
    }

    pub fn delete(&self, rig: &mut Rig) {
        assert_eq!(rig.exchange(&self.addressed(Request::delete(&self.id))).status, 200);
    }
}

/// The retry of `call` that gives `answer` to every question of the `input_required` in `reply`.
#[track_caller]
pub fn retry(mut call: Value, reply: &Value, answer: Value) -> Value {
    assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    for key in reply["result"]["inputRequests"].as_object().unwrap().keys() {
        call["params"]["inputResponses"][key] = answer.clone();
    }
    call["params"]["requestState"] = reply["result"]["requestState"].clone();
    call
}

pub fn wait_for(rig: &mut Rig, ticket: Ticket) {
    for _ in 0..1000 {
        if !ticket.messages(rig).is_empty() {
            return;
        }
        rig.advance(100);
    }
}
