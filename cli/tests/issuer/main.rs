//! `--oauth-issuer`, against an issuer that signs whatever a test wants.

#![cfg(feature = "oauth")]

mod flags;
mod mock;
mod opaque;
mod outages;
mod routes;
mod signed;
mod signer;

use std::fs;
use std::path::Path;
use std::process::Command;

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use self::mock::Mock;

const PUBLIC: &str = "https://mcp.example";
const RESOURCE: &str = "https://mcp.example/mcp";

fn mcploop(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcploop"));
    command.args(args).env_clear();
    command
}

fn demo(issuer: &Mock, flags: &[&str]) -> ServerProcess {
    let mut command = mcploop(&["demo", "--port", "0", "--public-url", PUBLIC, "-v"]);
    ServerProcess::start(command.args(["--oauth-issuer", &issuer.url()]).args(flags))
}

fn hello(token: &str) -> Request {
    Request::stateless(rpc::call(1, "echo", json!({"text": "hello"}))).bearer(token)
}

fn status(server: &ServerProcess, token: &str) -> u16 {
    server.exchange(&hello(token)).status
}

/// Returns its path.
fn write_file(name: &str, content: impl AsRef<[u8]>) -> String {
    let name = format!("issuer-{name}-{}", std::process::id());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().into()
}
