//! `rmcp-echo PORT`: the `echo` tool on the official Rust SDK, with every setting that we found
//! to make it faster.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::serve::ListenerExt;
use rmcp::handler::server::{tool::ToolRouter, wrapper::Parameters};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};

/// By default the router is built again for each call.
static ROUTER: LazyLock<ToolRouter<Echo>> = LazyLock::new(Echo::tool_router);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    text: String,
}

struct Echo;

#[tool_router]
impl Echo {
    #[tool(description = "Returns the text")]
    fn echo(&self, Parameters(Arguments { text }): Parameters<Arguments>) -> String {
        text
    }
}

#[tool_handler(router = ROUTER)]
impl ServerHandler for Echo {}

/// The benchmark gives each server one core, where a single-threaded runtime is the faster one.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: rmcp-echo PORT")?.parse()?;
    // Freeing this block has glibc keep 8 MiB of free memory, as the mcploop command does.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
    let mut sessions = LocalSessionManager::default();
    // With the default of 60 s, each call scans all those that ended within that time.
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    // No priming events, which saves a write for each call.
    sessions.session_config.sse_retry = None;
    let mut config = StreamableHttpServerConfig::default();
    (config.json_response, config.sse_retry) = (true, None);
    let service = StreamableHttpService::new(|| Ok(Echo), Arc::new(sessions), config);

    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("TCP_NODELAY"));
    Ok(axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?)
}
