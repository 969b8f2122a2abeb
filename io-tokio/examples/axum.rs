//! MCP beside an ordinary route, in axum.
//!
//! `cargo run -p mcploop-tokio --example axum -- 127.0.0.1:8000`

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use mcploop_tokio::{App, Caller, Config, McpService, Result, Tool, handler};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    /// The number to count up to.
    to: u32,
    /// The pause before each number.
    #[serde(default)]
    pause_ms: u32,
}

/// Goes no faster than its client reads, and is dropped if the client cancels.
async fn count(caller: Caller, Count { to, pause_ms }: Count) -> Result<String> {
    for number in 1..=to {
        match pause_ms {
            0 => tokio::task::yield_now().await,
            _ => tokio::time::sleep(Duration::from_millis(pause_ms.into())).await,
        }
        caller.writable().await;
        caller.progress(number.into(), Some(to.into()), None)?;
    }
    Ok(format!("Counted to {to}"))
}

fn app() -> App {
    App::new("axum", "1.0.0")
        .with_tool(Tool::new("count", "Counts, and reports each number"), handler(count))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let mcp = McpService::spawn(Config::default(), app).await?;
    let router = Router::new()
        .route("/hello", get(async || "Hello from axum\n"))
        .route_service("/metrics", mcp.clone())
        .nest_service("/mcp", mcp.clone());

    let stop = mcp.stop_on_signals()?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/mcp", listener.local_addr()?);
    // Or else an event may wait 40 ms for the acknowledgement of the one before.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    mcp.serve(axum::serve(listener, router).with_graceful_shutdown(stop)).await
}
