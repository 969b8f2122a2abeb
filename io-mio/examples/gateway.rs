//! A tool of your own and a stdio server, at one URL: `gateway npx -y some-mcp-server`.

use std::process::Command;

use mcploop_mio::{App, BridgeConfig, Config, LogFormat, NoArguments, Runner, Supervisor};

fn main() -> mcploop_mio::Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let mut command = Command::new(arguments.next().ok_or("give a stdio server's command")?);
    command.args(arguments);

    let app = App::<u64>::new("counter", "1.0.0").tool("count", "Adds one", |cx, NoArguments| {
        *cx.state += 1;
        Ok(cx.state.to_string())
    });

    let mut config = Config::default();
    config.mounts = vec!["/servers/child".into()];
    let both = Supervisor::new([command], BridgeConfig::default()).with_app("local", app);

    mcploop_mio::log_to_stderr(log::LevelFilter::Info, LogFormat::Text)?;
    let mut runner = Runner::new(both, config)?;
    println!("local__count and child__* are at http://{}/mcp", runner.listen("127.0.0.1:8000")?);
    runner.stop_on_signals()?;
    Ok(runner.run(&mut 0)?)
}
