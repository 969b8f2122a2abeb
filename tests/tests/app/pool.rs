//! The pool of blocking handlers, on real threads.

use std::process::Command;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};

use mcploop_mio::{App, Handler, Tool};
use mcploop_tests::client::Client;
use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::support::{Served, receive};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Label {
    label: String,
}

/// A server whose tool `hold` says that it has started, and keeps its thread until it is let go.
struct Held {
    served: Served,
    started: Receiver<(String, Sender<()>)>,
}

impl Held {
    fn with_workers(total: usize, per_client: usize) -> Self {
        let (announce, started) = mpsc::channel();
        let served = Served::start(move || {
            let hold = Handler::blocking(move |_, Label { label }| {
                let (gate, opened) = mpsc::channel();
                announce.send((label.clone(), gate))?;
                // Dropping the gate opens it.
                let _ = opened.recv();
                Ok(label)
            });
            App::new("a", "1").workers(total, per_client).with_tool(Tool::new("hold", ""), hold)
        });
        Self { served, started }
    }

    /// Returns once the call is admitted, which the head of its response shows.
    fn call(&self, session: &str, label: &str) -> Client {
        let call = rpc::call(label, "hold", json!({"label": label}));
        let mut client = self.served.begin(&Request::post(call).session(session));
        assert_eq!(client.head().status, 200);
        client
    }

    #[track_caller]
    fn expect_start(&self, label: &str) -> Sender<()> {
        let (started, gate) = receive(&self.started);
        assert_eq!(started, label);
        gate
    }
}

#[test]
fn a_blocked_tool_holds_up_no_ping_and_no_new_session() {
    let held = Held::with_workers(1, 1);
    let (busy, other) = (held.served.open_session(), held.served.open_session());
    let mut call = held.call(&busy, "a");
    let gate = held.expect_start("a");
    for session in [other, busy, held.served.open_session()] {
        held.served.ping(&session);
    }
    drop(gate);
    assert_eq!(rpc::text_of(&call.response().reply()), "a");
}

#[test]
fn no_session_takes_the_whole_pool_and_the_pool_has_a_bound() {
    let held = Held::with_workers(3, 2);
    let [a, b, c] = [(); 3].map(|()| held.served.open_session());
    let (_a1, a1) = (held.call(&a, "a1"), held.expect_start("a1"));
    let (_a2, a2) = (held.call(&a, "a2"), held.expect_start("a2"));
    let mut last = held.call(&a, "a3");
    // A thread is free, and `a3` came first, but its session has had its share.
    let (_b1, b1) = (held.call(&b, "b1"), held.expect_start("b1"));
    let _c1 = held.call(&c, "c1");
    assert!(held.started.try_recv().is_err(), "a fourth job started");

    // The session that had nothing running goes first.
    drop(a1);
    let _gates = (held.expect_start("c1"), a2);
    drop(b1);
    drop(held.expect_start("a3"));
    assert_eq!(rpc::text_of(&last.response().reply()), "a3");
}

#[test]
fn stateless_clients_together_leave_a_share_for_the_sessions() {
    let held = Held::with_workers(3, 1);
    let call = Request::stateless(rpc::call(1, "hold", json!({"label": "anonymous"})));
    let _calls = [(); 4].map(|()| held.served.begin(&call));
    let _gates = [(); 2].map(|()| held.expect_start("anonymous"));
    let _call = held.call(&held.served.open_session(), "session");
    held.expect_start("session");
}

#[test]
fn a_call_that_is_cancelled_in_the_queue_never_runs() {
    let held = Held::with_workers(1, 1);
    let session = held.served.open_session();
    let _calls = ["first", "cancelled", "third"].map(|label| held.call(&session, label));
    let gate = held.expect_start("first");
    held.served.connect().exchange(&Request::post(rpc::cancel("cancelled")).session(&session));
    drop(gate);
    held.expect_start("third");
}

fn process() -> ServerProcess {
    ServerProcess::start(Command::new(env!("CARGO_BIN_EXE_app_server")).arg("http"))
}

#[test]
#[cfg(target_os = "linux")]
fn the_first_worker_starts_with_the_first_blocking_call() {
    let server = process();
    let call = |tool| {
        let call = rpc::call(1, tool, json!({"text": "hi", "ms": 0}));
        rpc::text_of(&server.exchange(&Request::stateless(call)).reply()).to_owned()
    };
    assert_eq!((call("echo"), server.status("Threads")), ("hi".into(), 1));
    assert_eq!((call("work"), server.status("Threads")), ("worked".into(), 2));
}

#[test]
fn a_handler_that_holds_the_loop_is_named_in_a_warning() {
    let server = process();
    server.exchange(&Request::stateless(rpc::call(1, "hog", json!({"ms": 60}))));
    let line = server.wait_for_log("tools/call hog");
    assert!(line.contains("a handler held the loop"), "{line}");
}

#[test]
fn a_handler_that_holds_a_lock_need_not_wait_for_a_client_that_does_not_read() {
    let (locked, has_locked) = mpsc::channel();
    let served = Served::start(move || {
        let database = Mutex::new(());
        let handler = Handler::blocking(move |caller, Label { label }| {
            let _guard = database.lock().unwrap();
            locked.send(()).unwrap();
            // Several times what the stream and the sockets hold.
            let (caller, text) = (caller.without_waiting(), "x".repeat(16 << 10));
            for done in 0..if label == "long" { 2000 } else { 1 } {
                caller.progress(done.into(), None, Some(&text))?;
            }
            Ok(label)
        });
        App::new("locks", "1").with_tool(Tool::new("query", ""), handler)
    });
    let query = |label| {
        let call = rpc::call(1, "query", json!({"label": label}));
        Request::stateless(rpc::with_meta(call, "progressToken", 1))
    };
    let mut stalled = served.begin(&query("long"));
    receive(&has_locked);
    let other = served.connect().exchange(&query("short"));
    assert_eq!((other.messages().len(), rpc::text_of(&other.reply())), (2, "short"));
    assert_eq!(rpc::text_of(&stalled.response().reply()), "long");
}

#[test]
fn a_blocking_handler_s_arguments_are_decoded_on_its_own_thread() {
    fn thread<'a, D: serde::Deserializer<'a>>(reader: D) -> Result<String, D::Error> {
        <bool as serde::Deserialize>::deserialize(reader)?;
        Ok(format!("{:?}", std::thread::current().id()))
    }
    #[derive(serde::Deserialize)]
    struct Probe {
        #[serde(deserialize_with = "thread")]
        on: String,
    }
    let served = Served::start(|| {
        let compare = Handler::blocking(|_, Probe { on }| {
            Ok((on == format!("{:?}", std::thread::current().id())).to_string())
        });
        App::new("a", "1").with_tool(Tool::with_schema("t", "", json!({"type": "object"})), compare)
    });
    let call = |on| {
        let request = Request::stateless(rpc::call(1, "t", json!({"on": on})));
        served.begin(&request).response().reply()
    };
    assert_eq!(rpc::text_of(&call(json!(true))), "true");
    let refused = call(json!(1));
    assert_eq!(refused["result"]["isError"], true);
    assert!(rpc::text_of(&refused).starts_with("Invalid arguments: `on`"), "{refused}");
}
