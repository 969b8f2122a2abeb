//! What a host that keeps calls in its own state needs of an app.

#![cfg(feature = "app")]

use std::collections::BTreeMap;

use mcploop_core::{
    App, CallId, Config, ConnectionId, Handler, NoArguments, Reply, Server, Time, Tool, ToolResult,
    Wire,
};
use serde_json::{Value, json};

#[derive(Default)]
struct State {
    waiting: BTreeMap<CallId, Reply<ToolResult>>,
    cancellations: usize,
}

struct Host {
    server: Server,
    connection: ConnectionId,
    app: App<State>,
    state: State,
}

impl Host {
    /// A host with one stateless call, of id 1, waiting in its state.
    fn with_a_waiting_call() -> Self {
        let wait = Handler::<State, _, _>::deferred(|cx, NoArguments, reply| {
            let call = cx.id();
            cx.state.waiting.insert(call, reply);
            cx.when_cancelled(move |scope| {
                scope.state.waiting.remove(&call);
                scope.state.cancellations += 1;
            });
        });
        let tool = Tool::with_schema("wait", "", json!({"type": "object"}));
        let app = App::new("test", "1").with_tool(tool, wait);
        let mut server = Server::new(Config::default(), [1; 32]);
        let connection = server.open(Time::ZERO, Wire::Lines);
        let mut host = Self { server, connection, app, state: State::default() };
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": "wait", "_meta": meta});
        host.send(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        assert_eq!((host.output(), host.state.waiting.len()), (String::new(), 1));
        host
    }

    fn send(&mut self, message: &Value) {
        self.server.receive(Time::ZERO, self.connection, format!("{message}\n").as_bytes());
    }

    fn output(&mut self) -> String {
        while self.app.step(self.server.endpoint_mut(), &mut self.state).is_some() {}
        while self.server.poll_io().is_some() {}
        let bytes = self.server.output(self.connection).to_vec();
        self.server.written(self.connection, bytes.len());
        String::from_utf8(bytes).unwrap()
    }
}

#[test]
fn a_cancelled_call_is_undone_once() {
    let mut host = Host::with_a_waiting_call();
    let params = json!({"requestId": 1});
    host.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
    assert_eq!(host.output(), "");
    host.server.close(Time::ZERO, host.connection);
    host.output();
    assert_eq!((host.state.waiting.len(), host.state.cancellations), (0, 1));
}

#[test]
fn a_raw_result_passes_untouched_and_its_call_is_not_undone() {
    let mut host = Host::with_a_waiting_call();
    let members = r#""content":[],"big":123456789012345678901234567890"#;
    let result: mcploop_core::Json = format!("{{{members}}}").parse().unwrap();
    host.state.waiting.pop_first().unwrap().1.send(Ok(ToolResult::raw(result)));
    let output = host.output();
    assert!(output.contains(members) && output.contains(r#""resultType":"complete""#), "{output}");
    host.server.close(Time::ZERO, host.connection);
    host.output();
    assert_eq!(host.state.cancellations, 0);
}
