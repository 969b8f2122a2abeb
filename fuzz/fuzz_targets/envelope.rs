//! Any bytes as the body of a POST, checked against `serde_json::Value`.
//!
//! The core reads JSON with a scanner of its own. What it refuses, and what it hands to the
//! application, must be what a tree of the same text says: for the body in one piece, and for a large
//! one that arrives a byte at a time.

#![no_main]

use std::fmt;

use mcploop_core::{
    Bytes, Config, Endpoint, Event, Json, Part, RequestHead, Server, Sessions, Time, Usage, Wire,
};
use mcploop_tests::response::ResponseReader;
use mcploop_tests::rpc;
use mcploop_tests::sse::SseReader;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const DEPTH: usize = 12;
const BATCH: usize = 6;

/// Methods that the endpoint may answer or refuse by itself.
const OWN_METHODS: [&str; 6] = [
    "ping",
    "initialize",
    "logging/setLevel",
    "server/discover",
    "subscriptions/listen",
    "notifications/cancelled",
];

/// The core reads a text as it arrives once it is this long, and outlines values of this length.
const LARGE: usize = 16 * 1024;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    check(body, &post(body));
    // It takes many times as long, so the input decides whether it is done, and where.
    let Some(place) = body.last().map(|&last| usize::from(last) + body.len()) else { return };
    if place % 8 == 0 {
        let brackets = (0..body.len()).filter(|&at| matches!(body[at], b'{' | b'['));
        let (start, end) =
            body.split_at(brackets.take(place / 8 % 4).last().map_or(0, |at| at + 1));
        let start = [start, &[b' '; LARGE]].concat();
        check(&[&start, end].concat(), &post_in_pieces(&start, end));
    }
});

fn check(body: &[u8], outcome: &Outcome) {
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice::<Value>(text) {
        // A key by which serde_json talks to itself.
        _ if text.windows(10).any(|word| word == b"serde_json") => {}
        Ok(tree) => compare(&tree, text, outcome),
        // Valid JSON that no tree can hold, such as 1e999, passes untouched.
        Err(_)
            if str::from_utf8(text)
                .is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok()) => {}
        Err(_) => outcome.assert_refused(-32700),
    }
}

/// What came of a POST.
#[derive(Debug, Default)]
struct Outcome {
    status: u16,
    events: Vec<Event>,
    replies: Vec<String>,
}

impl Outcome {
    fn replies(&self) -> Vec<Value> {
        let unbatch = |reply: &String| match serde_json::from_str(reply).expect("a reply is JSON") {
            Value::Array(batch) => batch,
            single => vec![single],
        };
        self.replies.iter().flat_map(unbatch).collect()
    }

    fn assert_refused(&self, code: i64) {
        assert!(self.status == 400 && self.events.is_empty(), "{self:?}");
        assert_eq!(self.replies()[0]["error"]["code"], code);
    }
}

fn config() -> Config {
    let mut config = Config::default();
    config.sessions = Sessions::Never;
    (config.limits.json_depth, config.limits.calls_per_session) = (DEPTH, BATCH);
    config
}

fn accept(length: usize) -> &'static str {
    ["application/json", "text/event-stream"][length % 2]
}

/// Answers each call with its parameters.
fn serve(endpoint: &mut Endpoint) -> Outcome {
    let mut outcome = Outcome::default();
    while let Some(event) = endpoint.poll_event() {
        if let Event::Call(call) = &event {
            endpoint
                .respond(call.id(), Ok(call.params().unwrap_or(Json::empty())))
                .expect("a live call");
        }
        outcome.events.push(event);
    }
    outcome
}

/// Sends `start` at once, and then each byte of `end` alone.
fn post_in_pieces(start: &[u8], end: &[u8]) -> Outcome {
    let (mut server, length) = (Server::new(config(), [0; 32]), start.len() + end.len());
    let connection = server.open(Time::ZERO, Wire::Http);
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAccept: {}\r\nContent-Length: {length}\r\n\r\n",
        accept(length / 8)
    );
    for piece in [head.as_bytes(), start].into_iter().chain(end.chunks(1)) {
        server.receive(Time::ZERO, connection, piece);
    }
    let (mut outcome, mut reader) = (serve(server.endpoint_mut()), ResponseReader::default());
    while server.poll_io().is_some() {}
    while let bytes @ [_, ..] = server.output(connection) {
        reader.feed(bytes);
        server.written(connection, bytes.len());
    }
    let response = reader.take().expect("a whole response");
    outcome.status = response.status;
    outcome.replies.extend((!response.body.is_empty()).then(|| response.text().into()));
    outcome.replies.extend(response.events.into_iter().filter_map(|event| event.data));
    outcome
}

fn post(body: &[u8]) -> Outcome {
    let mut endpoint = Endpoint::new(config(), [0; 32]);
    let mut head = RequestHead::new("POST", "/mcp");
    head.push_header("Accept", accept(body.len()).as_bytes());
    let exchange = endpoint.open(Time::ZERO, head);
    endpoint.receive_body(Time::ZERO, exchange, Bytes::copy_from_slice(body));

    let (mut outcome, mut stream) = (serve(&mut endpoint), SseReader::default());
    while let Ok(part) = endpoint.poll_part(exchange) {
        match part.expect("a whole response") {
            Part::Whole(head, body) => {
                outcome.status = head.status();
                outcome.replies.extend(
                    (!body.is_empty()).then(|| String::from_utf8(body.into()).expect("UTF-8")),
                );
            }
            Part::Start(head) => outcome.status = head.status(),
            Part::Chunk(data) | Part::End(data) => stream.feed(&data),
            part => panic!("{part:?}"),
        }
    }
    outcome
        .replies
        .extend(std::iter::from_fn(|| stream.next_event()).filter_map(|event| event.data));
    assert_eq!(endpoint.usage(), Usage::default());
    outcome
}

fn compare(tree: &Value, text: &[u8], outcome: &Outcome) {
    let Shape { first_wins, has_duplicates, depth } = serde_json::from_slice(text).expect("JSON");
    let as_list = |tree: &Value| tree.as_array().cloned().unwrap_or_else(|| vec![tree.clone()]);
    let (messages, other_reading) = (as_list(tree), as_list(&first_wins));
    let is_refused_whole = match tree {
        Value::Array(batch) => batch.is_empty() || batch.len() > BATCH,
        single => kind_of(single).is_none(),
    };
    if depth > DEPTH || (is_refused_whole && !has_duplicates) {
        return outcome.assert_refused(-32600);
    }

    // Each event must be one of the messages, in order, and none that is owed may be missing.
    let mut events = outcome.events.iter().peekable();
    for (message, other_reading) in messages.iter().zip(&other_reading) {
        let is_unambiguous = routing(message) == routing(other_reading);
        let was_dispatched =
            is_unambiguous && events.next_if(|event| is_about(event, message)).is_some();
        let is_owed = matches!(kind_of(message), Some(Kind::Request | Kind::Notification))
            && !OWN_METHODS.iter().any(|&method| message["method"] == method)
            && message["params"]["_meta"][rpc::META_VERSION].is_null();
        assert!(was_dispatched || !is_owed || has_duplicates, "{message} was lost: {outcome:?}");
    }
    assert!(events.next().is_none(), "an event matches no message: {outcome:?}");
    if has_duplicates {
        return;
    }

    let mut replies = outcome.replies();
    for message in messages.iter().filter(|message| kind_of(message) == Some(Kind::Request)) {
        // Ids may repeat in a batch, so an exact echo is preferred to a reply that any could get.
        let find = |fits: &dyn Fn(&Value) -> bool| {
            replies.iter().position(|reply| reply["id"] == message["id"] && fits(reply))
        };
        let at = find(&|reply| reply.get("result") == Some(&message["params"]))
            .or_else(|| {
                find(&|reply| {
                    reply["result"] == Value::Object(Map::new()) || reply["error"].is_object()
                })
            })
            .unwrap_or_else(|| panic!("{message} has no reply: {outcome:?}"));
        replies.remove(at);
    }
    assert_eq!(
        replies.len(),
        messages.iter().filter(|message| kind_of(message).is_none()).count(),
        "{outcome:?}"
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Request,
    Notification,
    Response,
}

/// What JSON-RPC says that a message is.
fn kind_of(message: &Value) -> Option<Kind> {
    let has_id = message["id"].is_string() || message["id"].is_number();
    let has_params = message["params"].is_null() || message["params"].is_object();
    match (message.get("method"), message.get("id")) {
        _ if message["jsonrpc"] != "2.0" => None,
        (Some(Value::String(_)), None) => has_params.then_some(Kind::Notification),
        (Some(Value::String(_)), Some(_)) => (has_params && has_id).then_some(Kind::Request),
        (Some(_), _) => None,
        (None, _) if message["error"].is_null() => {
            (has_id && message.get("result").is_some()).then_some(Kind::Response)
        }
        (None, _) => message["result"].is_null().then_some(Kind::Response),
    }
}

/// The members that decide where a message goes. A proxy must not be able to read them otherwise.
/// An array or object leads nowhere, whatever is in it.
fn routing(message: &Value) -> [Option<&Value>; 4] {
    [&message["id"], &message["method"], &message["params"]["name"], &message["params"]["uri"]]
        .map(|value| (!value.is_array() && !value.is_object()).then_some(value))
}

fn is_about(event: &Event, message: &Value) -> bool {
    let is = |json: Option<Json>, value: &Value| {
        json.map_or(Value::Null, |json| json.decode().expect("JSON")) == *value
    };
    let params = &message["params"];
    match (event, kind_of(message)) {
        (Event::Call(call), Some(Kind::Request)) => {
            let name = match call.method() {
                "tools/call" | "prompts/get" => params["name"].as_str(),
                "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                    params["uri"].as_str()
                }
                "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
                _ => None,
            };
            message["method"] == call.method()
                && call.name().as_deref() == name
                && is(call.params(), params)
                && is(call.arguments(), &params["arguments"])
                && is(call.meta(), &params["_meta"])
        }
        (Event::Notification(notification), Some(Kind::Notification)) => {
            message["method"] == notification.method() && is(notification.params(), params)
        }
        _ => false,
    }
}

/// What a `Value` hides of a text: the duplicates that lost.
#[derive(Debug, Default)]
struct Shape {
    first_wins: Value,
    has_duplicates: bool,
    depth: usize,
}

impl Shape {
    fn leaf<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { first_wins: value.into(), ..Self::default() })
    }

    fn adopt(&mut self, child: Self) -> Value {
        self.has_duplicates |= child.has_duplicates;
        self.depth = self.depth.max(child.depth + 1);
        child.first_wins
    }
}

impl<'a> Deserialize<'a> for Shape {
    fn deserialize<D: Deserializer<'a>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(Self { depth: 1, ..Self::default() })
    }
}

impl<'a> Visitor<'a> for Shape {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Self::leaf(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<Self, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = seq.next_element()? {
            elements.push(self.adopt(element));
        }
        Ok(Self { first_wins: elements.into(), ..self })
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut members = Map::new();
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            let value = self.adopt(value);
            self.has_duplicates |= members.contains_key(&key);
            members.entry(key).or_insert(value);
        }
        Ok(Self { first_wins: members.into(), ..self })
    }
}
