//! One response, as the HTTP client alone reads it.

use mcploop_core::{HttpClient, HttpIo, Limits, RemoteServer, SingleRequest, Time};

use crate::remote::check_request;

/// What a GET returns if each connection that it makes is sent these pieces, and is then closed.
pub fn read(pieces: &[&[u8]]) -> Result<(u16, Vec<u8>), String> {
    let mut limits = Limits::default();
    limits.head_bytes = 256;
    let (mut http, now) = (HttpClient::new(&limits), Time::ZERO);
    let server = RemoteServer::new("http://localhost/a/mcp").unwrap();
    let mut get = SingleRequest::get(&mut http, now, server.clone());
    let outcome = loop {
        if let Some(outcome) = get.poll(&mut http) {
            break outcome;
        }
        match http.poll_io().expect("the GET neither ends nor goes on") {
            HttpIo::Connect(socket, origin) => {
                assert_eq!(origin, *server.origin());
                http.connected(now, socket);
            }
            HttpIo::Write(socket) => {
                check_request(http.output(socket));
                http.written(now, socket, http.output(socket).len());
                for piece in pieces {
                    http.receive(now, socket, piece);
                    http.check_invariants();
                }
                http.closed(now, socket, None);
            }
            _ => {}
        }
    };
    assert!(http.is_idle() && http.next_deadline().is_none());
    outcome
}
