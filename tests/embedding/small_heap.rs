//! `Limits::small` keeps a server within a heap of 256 KiB, whatever its clients do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use mcploop_core::{
    App, Config, ConnectionId, Handler, Io, Limits, NoArguments, Resource, Server, TaskMode, Time,
    Tool, Topic, Wire,
};
use mcploop_tests::request::Request;
use mcploop_tests::response::{Response, ResponseReader};
use mcploop_tests::rpc;
use serde_json::{Value, json};

const HEAP: usize = 256 * 1024;
/// What the host reads at a time.
const READ: usize = 4096;

#[derive(Clone, Copy)]
struct Tally {
    is_on: bool,
    live: usize,
    peak: usize,
}

thread_local!(static TALLY: Cell<Tally> = const { Cell::new(Tally { is_on: false, live: 0, peak: 0 }) });

/// Charges a block as a simple allocator would: rounded up, with a header, and twice as it moves.
struct Counting;

fn count(layout: Layout, change: fn(usize, usize) -> usize) {
    if let tally @ Tally { is_on: true, .. } = TALLY.get() {
        let live = change(tally.live, layout.size().next_multiple_of(8) + 8);
        TALLY.set(Tally { live, peak: tally.peak.max(live), ..tally });
    }
}

#[allow(unsafe_code)]
// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout, usize::wrapping_add);
        // SAFETY: the caller's conditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout, usize::wrapping_sub);
        // SAFETY: the caller's conditions are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs the server's code. What the clients allocate is not counted.
fn counted<T>(code: impl FnOnce() -> T) -> T {
    TALLY.set(Tally { is_on: true, ..TALLY.get() });
    let result = code();
    TALLY.set(Tally { is_on: false, ..TALLY.get() });
    result
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn app() -> App {
    let slow = || {
        Handler::deferred(|cx, Text { text }, reply| {
            let _ = cx.progress(0.0, None, Some("begun"));
            cx.after(Duration::from_millis(500), |_| reply.send(Ok(text)));
        })
    };
    let flood = Handler::deferred(|cx, NoArguments, reply| {
        let _ = (0..1000).try_for_each(|_| cx.notify("notifications/test", None));
        cx.after(Duration::from_secs(5), |_| reply.send(Ok(())));
    });
    App::new("small", "1")
        .tool("echo", "Answers now", |_, Text { text }| Ok(text))
        .tool("ask", "Asks", |cx, NoArguments| Ok(format!("{}", cx.roots("roots")?.len())))
        .with_tool(Tool::new("slow", "Answers later"), slow())
        .with_tool(Tool::new("task", "Answers as a task").task(TaskMode::Optional), slow())
        .with_tool(Tool::new("flood", "Fills its stream"), flood)
        .with_resource(Resource::new("test://a", "a"), Handler::inline(|_, NoArguments| Ok("a")))
}

struct Host {
    server: Box<Server>,
    app: Box<App>,
    now: Time,
    /// The open connections. One that has no reader never reads.
    readers: BTreeMap<ConnectionId, Option<ResponseReader>>,
    /// What closed connections had yet to take.
    closed: BTreeMap<ConnectionId, ResponseReader>,
}

impl Host {
    fn new() -> Self {
        let (server, app) = counted(|| {
            let mut config = Config::default();
            config.limits = Limits::small();
            (Box::new(Server::new(config, [3; 32])), Box::new(app()))
        });
        Self { server, app, now: Time::ZERO, readers: BTreeMap::new(), closed: BTreeMap::new() }
    }

    fn open(&mut self, wire: Wire, reads: bool) -> ConnectionId {
        let id = counted(|| self.server.open(self.now, wire));
        self.readers.insert(id, reads.then(ResponseReader::default));
        self.run();
        id
    }

    /// This host is careless: it ignores `PauseRead`.
    fn send(&mut self, id: ConnectionId, bytes: &[u8]) {
        for read in bytes.chunks(READ) {
            counted(|| self.server.receive(self.now, id, read));
            self.run();
        }
    }

    fn close(&mut self, id: ConnectionId) {
        self.readers.remove(&id);
        counted(|| self.server.close(self.now, id));
        self.run();
    }

    fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        counted(|| self.server.handle_timeout(self.now));
        self.run();
    }

    fn run(&mut self) {
        loop {
            counted(|| while self.app.step(self.server.endpoint_mut(), &mut ()).is_some() {});
            match counted(|| self.server.poll_io()) {
                Some(Io::Write(id)) => {
                    while let Some(Some(reader)) = self.readers.get_mut(&id)
                        && let bytes @ [_, ..] = self.server.output(id)
                    {
                        let length = bytes.len();
                        reader.feed(bytes);
                        counted(|| self.server.written(id, length));
                    }
                }
                Some(Io::Close(id)) => {
                    self.closed.extend(self.readers.remove(&id).flatten().map(|rest| (id, rest)));
                }
                None if !self.server.endpoint().has_events() => return,
                _ => {}
            }
        }
    }

    fn reader(&mut self, id: ConnectionId) -> &mut ResponseReader {
        self.readers.get_mut(&id).and_then(Option::as_mut).or(self.closed.get_mut(&id)).unwrap()
    }

    /// One request on a connection of its own. `None` unless it is answered at once.
    fn exchange(&mut self, request: &Request) -> Option<Response> {
        let id = self.open(Wire::Http, true);
        self.send(id, &request.to_bytes());
        let response = self.reader(id).take();
        self.close(id);
        response
    }

    fn initialize(&mut self, version: &str, capabilities: Value) -> Option<String> {
        let response = self.exchange(&Request::post(rpc::initialize(version, capabilities)))?;
        response.header("mcp-session-id").map(String::from)
    }

    /// Returns the most that the server ever held.
    fn finish(self) -> usize {
        let Self { server, app, .. } = self;
        counted(|| drop((server, app)));
        let tally = TALLY.replace(Tally { is_on: false, live: 0, peak: 0 });
        assert_eq!(tally.live, 0, "a leak, or a block that was counted on one side only");
        tally.peak
    }
}

#[test]
fn four_busy_sessions_are_served_in_full() {
    let mut host = Host::new();
    let sessions: Vec<_> = (0..4)
        .map(|_| {
            let session = host.initialize(rpc::V2025_11, json!({})).unwrap();
            let connections = [(); 3].map(|()| host.open(Wire::Http, true));
            host.send(connections[0], &Request::listen(&session).to_bytes());
            (session, connections)
        })
        .collect();
    for round in 0..200 {
        let calls = [("slow", "s".repeat(2048)), ("echo", "e".repeat(round * 38))];
        for (session, [_, posts @ ..]) in &sessions {
            for (&id, (tool, text)) in posts.iter().zip(&calls) {
                let call = rpc::call(round, tool, json!({"text": text}));
                let call = rpc::with_meta(call, "progressToken", round);
                host.send(id, &Request::post(call).session(session).to_bytes());
            }
        }
        counted(|| host.server.endpoint_mut().publish(&Topic::Tools));
        host.wait(Duration::from_secs(1));
        for (_, [_, posts @ ..]) in &sessions {
            for (&id, (_, text)) in posts.iter().zip(&calls) {
                assert_eq!(rpc::text_of(&host.reader(id).take().unwrap().reply()), text);
            }
        }
    }
    for (_, [listener, ..]) in &sessions {
        assert_eq!(host.reader(*listener).current().unwrap().messages().len(), 200);
    }
    let peak = host.finish();
    println!("four busy sessions: a peak of {peak} bytes");
    assert!(peak <= HEAP, "{peak} bytes");
}

/// A message that is costly to hold. `kind` is below `KINDS`.
fn costly_message(kind: u8, random: &mut fastrand::Rng) -> Value {
    let size = if random.bool() { random.usize(7000..7800) } else { random.usize(..7800) };
    let (id, text) = (random.u32(..), random.alphanumeric().to_string().repeat(size));
    let call = |tool| rpc::call(id, tool, json!({"text": text}));
    let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    match kind {
        0 => call("echo"),
        1 => call("slow"),
        2 => call("flood"),
        3 => rpc::with_meta(call("ask"), rpc::META_CAPABILITIES, json!({"roots": {}})),
        4 => rpc::with_meta(call("task"), rpc::META_CAPABILITIES, tasks),
        5 => rpc::call(text.as_str(), "flood", json!({})),
        6 => rpc::request(id, "resources/subscribe", json!({"uri": format!("{id}{text}")})),
        7 => {
            let uris: Vec<_> = (0..8).map(|n| format!("{id}{n}{}", &text[..size / 8])).collect();
            let filter = json!({"notifications": {"resourceSubscriptions": uris}});
            rpc::request(id, "subscriptions/listen", filter)
        }
        8 => rpc::initialize(rpc::V2025_03, json!({"roots": {}, "experimental": {"a": text}})),
        9 => json!(vec![0; size / 2]),
        10 => json!(vec![json!({"jsonrpc": "2.0", "method": "a"}); size / 32]),
        11 => json!(vec![rpc::call(id, "slow", json!({"text": &text[..size / 5]})); 4]),
        12 => rpc::call(id, "echo", json!({"text": vec![[0; 0]; size / 3]})),
        13 => {
            // As a tree, these would take a hundred times their size.
            let arguments = json!({"text": vec![json!({"": 1.0}); size / 9]});
            let call = rpc::call(id, ["ask", "echo"][random.usize(..2)], arguments);
            rpc::with_meta(call, rpc::META_CAPABILITIES, json!({"roots": {}}))
        }
        _ => rpc::notification("notifications/roots/list_changed", json!({"a": text})),
    }
}

const KINDS: u8 = 15;

/// Each seed keeps to a few kinds of abuse, so that one kind can fill every limit.
fn abuse(host: &mut Host, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds = [(seed % u64::from(KINDS)) as u8, random.u8(..KINDS)];
    let ways = [(); 3].map(|()| random.u8(..9));
    let reading = random.f32();
    let mut sessions = vec![String::new()];
    for _ in 0..120 {
        let message = costly_message(kinds[random.usize(..3) / 2], &mut random);
        let session = random.choice(sessions.iter().rev().take(4)).unwrap().clone();
        let request = match &message {
            Value::Object(_) if random.bool() => Request::stateless(message.clone()),
            _ if message["method"] == "initialize" => Request::post(&message),
            _ => Request::post(&message).session(&session),
        };
        let request = request.header("X-Padding", &"p".repeat(random.usize(..3700)));
        let bytes = request.to_bytes();
        let (wire, bytes) = match random.choice(ways).unwrap() {
            0 => (Wire::Http, bytes[..bytes.len() - 1].to_vec()),
            1 => (Wire::Http, bytes.repeat(12)),
            2 => (Wire::Http, request.chunked(random.usize(1..500)).to_bytes()),
            3 => (Wire::Http, Request::listen(&session).to_bytes()),
            4 => (Wire::Http, (0..20_000).map(|_| random.u8(..)).collect()),
            5 => (Wire::Lines, format!("{message}\n").repeat(12).into_bytes()),
            6 => (
                Wire::Lines,
                ["1\n", "{\"jsonrpc\":\"2.0\",\"method\":\"a\"}\n"][random.usize(..2)]
                    .repeat(2000)
                    .into(),
            ),
            _ => (Wire::Http, bytes),
        };
        let id = host.open(wire, wire == Wire::Http && random.f32() < reading);
        host.send(id, &bytes);
        counted(|| host.server.endpoint_mut().publish(&Topic::Tools));
        match random.u8(..12) {
            0..3 => {
                let version = random.choice([rpc::V2025_03, rpc::V2025_11]).unwrap();
                sessions.extend(host.initialize(version, json!({"roots": {}})));
            }
            3 => drop(host.exchange(&Request::delete(&session))),
            4 => host.wait(Duration::from_millis(random.u64(..1000))),
            _ => {}
        }
        if host.readers.len() > random.usize(6..60) {
            let id = *random.choice(host.readers.keys()).unwrap();
            host.close(id);
        }
    }
}

#[test]
fn hostile_clients_cannot_outgrow_the_heap_or_leave_it_unfit() {
    let seeds = std::env::var("MCPLOOP_HEAP_SEEDS").map_or(45, |seeds| seeds.parse().unwrap());
    let peak_of = |seed| {
        let mut host = Host::new();
        abuse(&mut host, seed);
        while let Some((&id, _)) = host.readers.first_key_value() {
            host.close(id);
        }
        (0..3).for_each(|_| host.wait(Duration::from_secs(3600)));
        let session = host.initialize(rpc::V2025_11, json!({})).unwrap();
        let echo = Request::post(rpc::call(1, "echo", json!({"text": "fit"}))).session(&session);
        assert_eq!(rpc::text_of(&host.exchange(&echo).unwrap().reply()), "fit", "seed {seed}");
        (host.finish(), seed)
    };
    let (peak, seed) = (0..seeds).map(peak_of).max().unwrap();
    println!("hostile clients: a peak of {peak} bytes, at seed {seed}");
    assert!(peak <= HEAP, "{peak} bytes at seed {seed}");
}
