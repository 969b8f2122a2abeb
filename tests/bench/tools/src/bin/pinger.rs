//! A client that asks a server on loopback in a tight loop, and notes its longest wait.
//!
//! `pinger PORT SESSION` sends `ping` in that session, and `pinger PORT` asks for `/healthz`.
//! It prints an empty line once its first request is sent, and goes on until stdin ends or the
//! port is closed. Then it prints its [`Findings`].

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use serde_json::{Value, json};

const LONGEST_RUN: Duration = Duration::from_secs(300);
const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";

#[derive(Default, Serialize)]
struct Findings {
    /// When the first wait ended. Only the caller knows when it began, if the server was stopped.
    first_ns: u128,
    /// The longest of the other waits.
    longest_ns: u128,
    was_refused: bool,
}

/// By the clock of Python's `time.monotonic_ns`.
fn now() -> Duration {
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn ping(session: &str, id: u64) -> String {
    let body = json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }).to_string();
    format!(
        "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: application/json\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\
         Mcp-Session-Id: {session}\r\nMCP-Protocol-Version: 2025-11-25\r\n\r\n{body}",
        body.len()
    )
}

struct Reply {
    status: String,
    body: Vec<u8>,
}

impl Reply {
    fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut next_line = || from.lines().next().ok_or(ErrorKind::UnexpectedEof)?;
        let status = next_line()?.split(' ').nth(1).unwrap_or_default().to_owned();
        let mut length = 0;
        while let Some((name, value)) = next_line()?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse().map_err(io::Error::other)?;
            }
        }
        let mut body = vec![0; length];
        from.read_exact(&mut body)?;
        Ok(Self { status, body })
    }

    fn is_pong(&self, id: u64) -> bool {
        let pong = json!({ "jsonrpc": "2.0", "id": id, "result": {} });
        self.status == "200" && serde_json::from_slice::<Value>(&self.body).is_ok_and(|v| v == pong)
    }

    /// A server that is stopping answers 503.
    fn is_health(&self) -> bool {
        self.status == "200" || self.status == "503"
    }
}

struct Client {
    port: u16,
    connection: Option<BufReader<TcpStream>>,
    has_sent: bool,
}

impl Client {
    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_RUN))?;
        Ok(BufReader::new(stream))
    }

    fn ask_once(&mut self, request: &str) -> io::Result<Reply> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        connection.get_mut().write_all(request.as_bytes())?;
        if !std::mem::replace(&mut self.has_sent, true) {
            println!();
        }
        let reply = Reply::read(&mut connection)?;
        self.connection = Some(connection);
        Ok(reply)
    }

    /// The reply, or `None` once the port is closed. A closed connection does not end the wait,
    /// or a server could hide a long turn by hanging up before it.
    fn ask(&mut self, request: &str) -> io::Result<Option<Reply>> {
        for _try in 0..1000 {
            match self.ask_once(request) {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) => match error.kind() {
                    ErrorKind::ConnectionRefused => return Ok(None),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {}
                    ErrorKind::BrokenPipe => {}
                    _ => return Err(error),
                },
            }
        }
        Err(io::Error::other("the server closes every connection unanswered"))
    }
}

fn main() -> io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().unwrap_or_default().parse().map_err(io::Error::other)?;
    let session = arguments.next();
    let stdin = thread::spawn(|| io::stdin().read_to_end(&mut Vec::new()));

    let mut client = Client { port, connection: None, has_sent: false };
    let mut findings = Findings::default();
    let deadline = now() + LONGEST_RUN;
    for id in 1.. {
        // The last request leaves after stdin has ended, so all that came before is covered.
        let is_last = stdin.is_finished();
        let request = session.as_ref().map_or(HEALTH.to_owned(), |session| ping(session, id));
        let start = now();
        let reply = client.ask(&request)?;
        let end = now();
        if id == 1 {
            findings.first_ns = end.as_nanos();
        } else {
            findings.longest_ns = findings.longest_ns.max((end - start).as_nanos());
        }
        let Some(reply) = reply else {
            findings.was_refused = true;
            break;
        };
        if !(if session.is_some() { reply.is_pong(id) } else { reply.is_health() }) {
            let body = String::from_utf8_lossy(&reply.body);
            return Err(io::Error::other(format!("a wrong reply: {} {body}", reply.status)));
        }
        if is_last {
            break;
        }
        if end > deadline {
            return Err(ErrorKind::TimedOut.into());
        }
    }
    println!("{}", json!(findings));
    Ok(())
}
