//! A client that calls a router with no socket between, so that the clock can be paused.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http_body_util::BodyExt;
use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc;
use mcploop_tests::sse::{SseEvent, SseReader};
use mcploop_tokio::{App, Caller, Config, McpService, NoArguments, Result, Tool, handler};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tower_service::Service;

/// A paused clock jumps here if everything waits, so a hang fails at once.
const FOR_EVER: Duration = Duration::from_secs(24 * 60 * 60);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Returns when every task has done what it can without time passing.
pub async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nap {
    seconds: u64,
}

async fn nap(_: Caller, nap: Nap) -> Result<&'static str> {
    sleep(seconds(nap.seconds)).await;
    Ok("rested")
}

pub fn app<S: 'static>() -> App<S> {
    App::new("test", "1")
        .tool("hello", "", |_, NoArguments| Ok("hello"))
        .with_tool(Tool::new("nap", ""), handler(nap))
}

pub fn call(tool: &str) -> Value {
    rpc::call(1, tool, json!({}))
}

pub fn stateless(tool: &str) -> Request {
    Request::stateless(call(tool))
}

pub fn nap_for(seconds: u64) -> Value {
    rpc::call(1, "nap", json!({"seconds": seconds}))
}

pub fn initialize() -> Request {
    Request::post(rpc::initialize(rpc::V2025_11, json!({})))
}

pub fn to_http(request: &Request, body: Body) -> axum::extract::Request {
    let mut built = axum::http::Request::builder().method(&*request.method).uri(&request.target);
    for (name, value) in &request.headers {
        built = built.header(name, value);
    }
    built.body(body).unwrap()
}

/// The app, nested at `/mcp`. It needs a `LocalRuntime`.
#[derive(Clone)]
pub struct Host {
    pub mcp: McpService,
    pub router: Router,
}

impl Host {
    pub fn new(app: App) -> Self {
        Self::with(Config::default(), app)
    }

    pub fn with(config: Config, app: App) -> Self {
        let (mcp, driver) = McpService::local(config, app, ()).unwrap();
        tokio::task::spawn_local(driver);
        Self { router: Router::new().nest_service("/mcp", mcp.clone()), mcp }
    }

    pub async fn send(&self, request: axum::extract::Request) -> Incoming {
        let response = timeout(FOR_EVER, self.router.clone().call(request)).await;
        let (head, body) = response.expect("no response").unwrap().into_parts();
        let headers = head.headers.iter();
        let headers = headers.map(|(name, it)| (name.to_string(), it.to_str().unwrap().into()));
        let (status, headers) = (head.status.as_u16(), headers.collect());
        let head = Response { status, headers, ..Response::default() };
        Incoming { head, body, events: SseReader::default() }
    }

    pub async fn start(&self, request: &Request) -> Incoming {
        self.send(to_http(request, request.body.clone().into())).await
    }

    pub async fn exchange(&self, request: &Request) -> Response {
        self.start(request).await.whole().await
    }

    /// Returns once the request has got as far as it can.
    pub async fn in_background(&self, request: Request) -> JoinHandle<Response> {
        let host = self.clone();
        let task = tokio::spawn(async move { host.exchange(&request).await });
        settle().await;
        task
    }

    pub async fn text(&self, request: &Request) -> String {
        rpc::text_of(&self.exchange(request).await.reply()).into()
    }

    pub async fn session(&self) -> String {
        self.exchange(&initialize()).await.header("mcp-session-id").unwrap().into()
    }
}

pub struct Incoming {
    pub head: Response,
    pub body: Body,
    events: SseReader,
}

impl Incoming {
    /// False at the proper end of the body.
    async fn read(&mut self) -> bool {
        let frame = timeout(FOR_EVER, self.body.frame()).await.expect("no more of the body");
        let Some(frame) = frame else { return false };
        let data = frame.unwrap().into_data().unwrap();
        match self.head.is_sse() {
            true => self.events.feed(&data),
            false => self.head.body.extend_from_slice(&data),
        }
        true
    }

    pub async fn event(&mut self) -> SseEvent {
        loop {
            if let Some(event) = self.events.next_event() {
                return event;
            }
            assert!(self.read().await, "the stream has ended");
        }
    }

    pub async fn message(&mut self) -> Value {
        // Keep-alive comments would go on for ever.
        for _ in 0..100 {
            if let Some(message) = self.event().await.message() {
                return message;
            }
        }
        panic!("no message");
    }

    pub async fn whole(mut self) -> Response {
        let read_all = async { while self.read().await {} };
        timeout(FOR_EVER, read_all).await.expect("the body does not end");
        self.head.events.extend(std::iter::from_fn(|| self.events.next_event()));
        Response { complete: true, ..self.head }
    }
}
