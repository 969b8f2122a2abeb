//! MCP beside an ordinary route, on tokio and hyper, with an async tool.
//!
//! `hyper/mount.rs` joins the two, and can be copied as it is into a hyper or axum program.
//!
//! `cargo run -p mcploop-core --example hyper -- 127.0.0.1:8000`

#[path = "hyper/mount.rs"]
mod mount;

use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::Response;
use mcploop_core::{App, Caller, Config, Handler, Result, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    /// The number to count up to.
    to: u32,
    /// The pause before each number.
    #[serde(default)]
    pause_ms: u32,
}

/// Goes no faster than its client reads.
async fn count(caller: &Caller, Count { to, pause_ms }: Count) -> Result<String> {
    for number in 1..=to {
        if pause_ms > 0 {
            tokio::time::sleep(Duration::from_millis(pause_ms.into())).await;
        }
        caller.writable().await;
        caller.progress(number.into(), Some(to.into()), None)?;
        tokio::task::coop::consume_budget().await;
    }
    Ok(format!("Counted to {to}"))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let spawn_count = Handler::deferred(|_, arguments, reply| {
        tokio::spawn(async move {
            let result = tokio::select! {
                result = count(&reply, arguments) => result,
                () = reply.cancelled() => return eprintln!("a count was cancelled"),
            };
            reply.send(result);
        });
    });
    let app = App::new("hyper", "1.0.0")
        .with_tool(Tool::new("count", "Counts, and reports each number"), spawn_count);
    let (mcp, driver) = mount::mount(app, (), Config::default())?;

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(mount::serve(listener, move |request| {
        let mcp = mcp.clone();
        async move {
            if request.uri().path() != "/hello" {
                return mcp.handle(request).await;
            }
            let body = Full::from("Hello from hyper\n").map_err(|never| match never {});
            Ok(Response::new(body.boxed_unsync()))
        }
    }));
    // The app is not `Send`, so it stays on this thread. Connections and tools run on any.
    driver.await;
    Ok(())
}
