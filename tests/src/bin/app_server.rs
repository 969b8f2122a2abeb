//! An app for the tests that need a process of their own: `app_server stdio` or `app_server http`.
//! `app_server mute` reads all and answers nothing.

use std::time::Duration;

use mcploop_mio::{App, Config, Handler, Level, NoArguments, Result, Runner, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Delay {
    ms: u64,
}

fn app() -> App {
    App::new("app_server", "1")
        .tool("echo", "Returns the text", |_, Text { text }| Ok(text))
        .tool("pid", "Returns its process id", |_, NoArguments| Ok(std::process::id().to_string()))
        .tool("ask", "Returns what the user types", |cx, NoArguments| {
            Ok(cx.elicit("text", "Type")?.accepted().map(|Text { text }| text).unwrap_or_default())
        })
        .tool("hog", "Blocks the loop", |_, Delay { ms }| {
            std::thread::sleep(Duration::from_millis(ms));
            Ok("hogged")
        })
        .tool("panic", "Panics", |_, Text { text }| -> Result<()> { panic!("{text}") })
        .with_tool(
            Tool::new("panic_later", "Panics on a worker"),
            Handler::blocking(|_, Text { text }| -> Result<()> { panic!("{text}") }),
        )
        .tool("change", "Announces new tools", |cx, NoArguments| {
            cx.publish(&mcploop_mio::Topic::Tools);
            Ok("changed")
        })
        .with_tool(
            Tool::new("work", "Logs, then blocks a worker"),
            Handler::blocking(|caller, Delay { ms }| {
                caller.log(Level::Info, "started")?;
                std::thread::sleep(Duration::from_millis(ms));
                Ok("worked")
            }),
        )
        .on_close(|_, closed| eprintln!("on_close: {}", closed.reason().as_str()))
}

fn main() -> std::io::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("stdio") => return mcploop_mio::serve_stdio(app()),
        Some("mute") => {
            return std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop);
        }
        _ => {}
    }
    let _ = mcploop_mio::log_to_stderr(log::LevelFilter::Info, mcploop_mio::LogFormat::Text);
    let mut runner = Runner::new(app(), Config::default())?;
    println!("http://{}/mcp", runner.listen("127.0.0.1:0")?);
    runner.run(&mut ())
}
