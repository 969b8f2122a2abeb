//! Serves the one route that the command has no flag for: the protected-resource metadata.

use mcploop_mio::{App, Config, ProtectedResource, Runner};

fn main() -> std::io::Result<()> {
    let mut config = Config::default();
    config.protected_resource =
        Some(ProtectedResource::new("https://mcp.example/mcp", "https://issuer.example"));
    let mut runner = Runner::new(App::new("protected", "1"), config)?;
    println!("http://{}/mcp", runner.listen("127.0.0.1:0")?);
    runner.run(&mut ())
}
