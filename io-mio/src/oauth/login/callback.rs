//! The listener on loopback that the browser comes back to.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};

use mcploop_core::RemoteServer;

use crate::oauth::discovery::split_url;

/// Browsers open some that they never use. The oldest makes room.
const MOST_CONNECTIONS: usize = 32;
/// A browser sends the cookies of every other program on loopback too.
const LONGEST_HEAD: u64 = 64 << 10;

/// A redirect URI that can be listened at.
#[derive(Clone)]
pub(super) struct Redirect {
    pub(super) uri: String,
    /// `None` for `localhost`.
    address: Option<IpAddr>,
    port: u16,
}

pub(super) struct Callback {
    pub(super) uri: String,
    listeners: Vec<TcpListener>,
    connections: VecDeque<(TcpStream, Vec<u8>)>,
}

/// A request for the redirect URI, still to be answered.
pub(super) struct Visit {
    pub(super) query: String,
    stream: TcpStream,
}

impl Redirect {
    pub(super) fn parse(uri: &str) -> Result<Self, &'static str> {
        let expected = "expected a URL such as http://127.0.0.1:PORT/callback, or with localhost";
        let server = RemoteServer::new(uri).or(Err(expected))?;
        let origin = server.origin();
        let address = origin.host().parse::<IpAddr>().ok();
        let is_loopback = address.map_or(origin.host() == "localhost", |ip| ip.is_loopback());
        if origin.is_tls() || !is_loopback || uri.contains(['?', '#', '@']) {
            return Err(expected);
        }
        Ok(Self { uri: uri.trim().into(), address, port: origin.port() })
    }

    pub(super) fn listen(&self) -> Result<Callback, String> {
        let port = self.port;
        let failure = |error| format!("cannot listen on port {port} for the browser: {error}");
        let first = self.address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let mut listeners = vec![bind(first, port).map_err(failure)?];
        if self.address.is_none() {
            match bind(Ipv6Addr::LOCALHOST.into(), port) {
                Ok(listener) => listeners.push(listener),
                // Whoever has it would get the code.
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(failure(error)),
                Err(_) => {}
            }
        }
        Ok(Callback { uri: self.uri.clone(), listeners, connections: VecDeque::new() })
    }
}

fn bind(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((address, port))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl Callback {
    pub(super) fn at(uri: &str) -> Option<Self> {
        Redirect::parse(uri).ok()?.listen().ok()
    }

    pub(super) fn on_any_port() -> Result<Self, String> {
        let failure = |error| format!("cannot listen for the browser: {error}");
        let listener = bind(Ipv4Addr::LOCALHOST.into(), 0).map_err(failure)?;
        let uri = format!("http://{}/callback", listener.local_addr().map_err(failure)?);
        Ok(Self { uri, listeners: vec![listener], connections: VecDeque::new() })
    }

    /// It does not block. Requests for anything else are answered here.
    pub(super) fn poll(&mut self) -> Option<Visit> {
        for listener in &self.listeners {
            // No more than half, so that each is read before it can be pushed out.
            for stream in listener.incoming().map_while(Result::ok).take(MOST_CONNECTIONS / 2) {
                if stream.set_nonblocking(true).is_ok() {
                    self.connections.push_back((stream, Vec::new()));
                }
            }
        }
        self.connections.drain(..self.connections.len().saturating_sub(MOST_CONNECTIONS));
        for _ in 0..self.connections.len() {
            let (stream, mut head) = self.connections.pop_front()?;
            let read = (&stream).take(LONGEST_HEAD - head.len() as u64).read_to_end(&mut head);
            let may_go_on = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&head) {
                Ok(httparse::Status::Complete(_)) => {
                    let target = request.path.unwrap_or("");
                    let (path, query) = target.split_once('?').unwrap_or((target, ""));
                    let visit = Visit { query: query.into(), stream };
                    let is_ours = path.trim_end_matches('/') == split_url(&self.uri).1;
                    if is_ours && request.method == Some("GET") {
                        return Some(visit);
                    }
                    visit.answer("404 Not Found", "There is nothing here.");
                }
                Ok(httparse::Status::Partial) if may_go_on => {
                    self.connections.push_back((stream, head));
                }
                _ => {}
            }
        }
        None
    }
}

impl Visit {
    /// As plain text, so that nothing in it can be markup.
    pub(super) fn answer(mut self, status: &str, text: &str) {
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
             X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\
             Content-Length: {}\r\n\r\n{text}\n",
            text.len() + 1
        );
        // It fits an empty socket, and a browser that has gone needs no answer.
        let _ = self.stream.write_all(response.as_bytes());
    }
}
