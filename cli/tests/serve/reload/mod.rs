//! SIGHUP under `--config`.

mod broken;
mod changes;
#[cfg(unix)]
mod pipes;
mod restart;

use mcploop_tests::client::Client;
use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::folder::{CONFIG, Folder, entry, list, outcomes, plain, reload};

/// The line of a reload that added, removed, restarted and reconfigured these.
fn summary(names: [&str; 4], unchanged: usize) -> String {
    let [added, removed, restarted, reconfigured] =
        names.map(|names| if names.is_empty() { "\"\"" } else { names });
    format!(
        "info reloaded the servers added={added} removed={removed} restarted={restarted} \
        reconfigured={reconfigured} unchanged={unchanged}"
    )
}

fn initialize(name: &str) -> Request {
    let message = rpc::initialize(rpc::V2025_11, json!({"elicitation": {}}));
    Request::post(message).target(&format!("/servers/{name}/mcp"))
}

struct Session<'a> {
    server: &'a ServerProcess,
    path: String,
    id: String,
}

/// A call that runs until its question is answered.
struct Asking<'a> {
    session: &'a Session<'a>,
    client: Client,
    question: Value,
}

impl<'a> Session<'a> {
    #[track_caller]
    fn open(server: &'a ServerProcess, name: &str) -> Self {
        let opened = server.exchange(&initialize(name));
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}")).into();
        let session = Self { server, path: format!("/servers/{name}/mcp"), id };
        session.post(rpc::notification("notifications/initialized", json!({})));
        session
    }

    fn request(&self, message: Value) -> Request {
        Request::post(message).target(&self.path).session(&self.id)
    }

    fn post(&self, message: Value) -> Response {
        self.server.exchange(&self.request(message))
    }

    fn call(&self, tool: &str) -> Response {
        self.post(rpc::call(1, tool, json!({})))
    }

    /// Of its child.
    #[track_caller]
    fn pid(&self) -> u32 {
        rpc::text_of(&self.call("whoami").reply()).parse().unwrap()
    }

    /// What its child says of its own process.
    fn inspect(&self) -> Value {
        serde_json::from_str(rpc::text_of(&self.call("inspect").reply())).unwrap()
    }

    fn ask(&'a self) -> Asking<'a> {
        let request = self.request(rpc::call(2, "ask", json!({})));
        let mut client = Client::start(self.server.address(), &request);
        let question = client.message()["id"].clone();
        Asking { session: self, client, question }
    }
}

impl Asking<'_> {
    #[track_caller]
    fn assert_finishes(mut self) {
        let answer = json!({"action": "accept", "content": {"answer": "in time"}});
        assert_eq!(self.session.post(rpc::result(self.question, answer)).status, 202);
        assert!(rpc::text_of(&self.client.message()).contains("in time"));
    }
}
