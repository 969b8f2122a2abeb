//! The handlers of the conformance example, nested in axum: `axum_conformance --port N`.

#[path = "../../io-mio/examples/conformance/fixtures.rs"]
mod fixtures;

use std::net::Ipv4Addr;

use mcploop_tokio::{Config, McpService};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(2).ok_or("Usage: axum_conformance --port N")?.parse()?;
    let mcp = McpService::spawn(Config::default(), fixtures::app).await?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", mcp)).await?)
}
