//! A complete MCP server. For stdio, call `serve_stdio(app)` instead.

use mcploop_mio::App;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greet {
    /// Whom to greet.
    name: String,
}

fn main() -> std::io::Result<()> {
    let app = App::new("hello", "1.0.0")
        .tool("greet", "Says hello", |_, Greet { name }| Ok(format!("Hello, {name}!")));
    mcploop_mio::serve_http(app, "127.0.0.1:8000")
}
