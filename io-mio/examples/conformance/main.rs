//! The server that the official conformance suite is run against: `conformance --port N`.

mod fixtures;

use std::net::Ipv4Addr;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let port = match arguments.as_slice() {
        [flag, port] if flag == "--port" => port.parse::<u16>().ok(),
        _ => None,
    };
    let Some(port) = port else {
        eprintln!("Usage: conformance --port N");
        return ExitCode::from(2);
    };
    if let Err(error) = mcploop_mio::serve_http(fixtures::app(), (Ipv4Addr::LOCALHOST, port)) {
        eprintln!("conformance: port {port}: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
