//! `scale ROUNDS COUNT...`: the cost of an `echo` call in the core, with no sockets, on one server
//! for each COUNT of sessions. Prints a line for each round, with microseconds for each server.
//!
//! Each call goes to a session drawn at random, so a large table is as cold as it can be.

use std::error::Error;
use std::io::Write;
use std::time::Duration;

use mcploop_core::{App, Config, ConnectionId, Io, Server, Time, Wire};
use memchr::memmem;
use rustix::time::{ClockId, clock_gettime};

const CALLS_PER_ROUND: u64 = 200_000;
const INITIALIZE: &str = r#"{"jsonrpc":"2.0","method":"initialize","id":0,"params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1.0.0"}}}"#;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

struct Host {
    server: Server,
    app: App,
    connection: ConnectionId,
    response: Vec<u8>,
    /// The `Mcp-Session-Id` line of each session.
    sessions: Vec<String>,
    next_id: u64,
}

impl Host {
    fn with_sessions(count: usize) -> Self {
        let mut config = Config::default();
        config.limits.sessions = count;
        let mut server = Server::new(config, [7; 32]);
        let mut host = Self {
            connection: server.open(Time::ZERO, Wire::Http),
            server,
            app: App::new("scale", "1").tool("echo", "Echoes", |_, Echo { text }| Ok(text)),
            response: Vec::new(),
            sessions: Vec::new(),
            next_id: 1_000_000_000,
        };
        let initialize = post("", INITIALIZE);
        for _ in 0..count {
            let response = String::from_utf8_lossy(host.exchange(&initialize));
            let mut lines = response.split_inclusive('\n');
            let line = lines.find(|line| line.starts_with("Mcp-Session-Id")).map(String::from);
            host.sessions.push(line.expect("initialize opens a session"));
        }
        host
    }

    fn exchange(&mut self, request: &[u8]) -> &[u8] {
        self.response.clear();
        self.server.receive(Time::ZERO, self.connection, request);
        while self.app.step(self.server.endpoint_mut(), &mut ()).is_some() {}
        while let Some(io) = self.server.poll_io() {
            assert_eq!(io, Io::Write(self.connection));
            let written = self.response.write(self.server.output(self.connection));
            self.server.written(self.connection, written.expect("a Vec takes all"));
        }
        &self.response
    }

    /// Requests are made beforehand, a few at a time, so that only the server's work is timed.
    fn microseconds_per_call(&mut self, random: &mut fastrand::Rng) -> f64 {
        const BATCH: u64 = 100;
        let mut spent = Duration::ZERO;
        for _ in 0..CALLS_PER_ROUND / BATCH {
            let calls: Vec<_> = (0..BATCH).map(|_| self.next_call(random)).collect();
            let start = cpu_time();
            for (request, expected) in &calls {
                assert!(expected.find(self.exchange(request)).is_some(), "a wrong reply");
            }
            spent += cpu_time() - start;
        }
        spent.as_secs_f64() * 1e6 / CALLS_PER_ROUND as f64
    }

    fn next_call(&mut self, random: &mut fastrand::Rng) -> (Vec<u8>, memmem::Finder<'static>) {
        self.next_id += 1;
        let id = self.next_id;
        let body = format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","id":{id},"params":{{"name":"echo","arguments":{{"text":"{id}"}}}}}}"#
        );
        let expected = format!(r#"{id},"result":{{"content":[{{"type":"text","text":"{id}"}}]"#);
        let session = &self.sessions[random.usize(..self.sessions.len())];
        (post(session, &body), memmem::Finder::new(&expected).into_owned())
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

fn post(session_line: &str, body: &str) -> Vec<u8> {
    format!(
        "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:8000\r\n\
         Accept: application/json, text/event-stream\r\n{session_line}\
         MCP-Protocol-Version: 2025-11-25\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .into_bytes()
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|word| word.parse()).collect::<Result<_, _>>()?;
    let (&rounds, counts) = numbers.split_first().ok_or("usage: scale ROUNDS COUNT...")?;
    let mut hosts: Vec<_> = counts.iter().map(|&count| Host::with_sessions(count)).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..rounds {
        for host in &mut hosts {
            print!("{:.4} ", host.microseconds_per_call(&mut random));
        }
        println!();
    }
    Ok(())
}
