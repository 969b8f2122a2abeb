//! One request, for a user of the client that is not a bridge.

use core::mem;

use bytes::Bytes;

use super::{FetchId, HttpClient, RemoteServer};
use crate::client::http::{HttpEvent, HttpRequest};
use crate::util::{Arc, Time, prelude::*};

/// A request to a server's URL, with its headers. It must be the only user of its [`HttpClient`].
///
/// The response's head may take `head_timeout`, and its body `body_bytes`. A body may come at any
/// pace, so the host should have a deadline of its own for the whole.
#[derive(Debug)]
pub struct SingleRequest {
    fetch: FetchId,
    status: u16,
    challenge: String,
    body: Vec<u8>,
}

impl SingleRequest {
    /// Starts a GET. Then drain [`HttpClient::poll_io`].
    pub fn get(http: &mut HttpClient, now: Time, server: RemoteServer) -> Self {
        Self::start(http, now, server, "GET", "Accept: application/json, */*\r\n", Bytes::new())
    }

    /// Starts a POST of JSON, as an MCP server takes it. It is never sent twice.
    pub fn post_json(http: &mut HttpClient, now: Time, server: RemoteServer, json: String) -> Self {
        let headers =
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n";
        Self::start(http, now, server, "POST", headers, json.into())
    }

    /// Starts a POST of a form that is already encoded. It is never sent twice.
    pub fn post_form(http: &mut HttpClient, now: Time, server: RemoteServer, form: String) -> Self {
        let headers =
            "Accept: application/json\r\nContent-Type: application/x-www-form-urlencoded\r\n";
        Self::start(http, now, server, "POST", headers, form.into())
    }

    fn start(
        http: &mut HttpClient,
        now: Time,
        server: RemoteServer,
        method: &'static str,
        headers: &str,
        body: Bytes,
    ) -> Self {
        let request = HttpRequest {
            method,
            endpoint: None,
            headers: headers.into(),
            body: vec![body],
            is_repeatable: method == "GET",
            head_timeout: Some(http.limits.head_timeout),
        };
        let fetch = http.send(now, &Arc::new(server), request);
        Self { fetch, status: 0, challenge: String::new(), body: Vec::new() }
    }

    /// The response's `WWW-Authenticate`. It is empty if there is none, or no response yet.
    pub fn challenge(&self) -> &str {
        &self.challenge
    }

    /// Call it after each input to `http`. It returns once: the status and the body, or a short
    /// phrase that says why there are none.
    pub fn poll(&mut self, http: &mut HttpClient) -> Option<Result<(u16, Vec<u8>), String>> {
        loop {
            match http.poll_event()? {
                (other, _) if other != self.fetch => http.abort(other),
                (_, HttpEvent::Head(head)) => {
                    (self.status, self.challenge) = (head.status, head.challenge)
                }
                (_, HttpEvent::Data(data))
                    if self.body.len() + data.len() > http.limits.body_bytes =>
                {
                    http.abort(self.fetch);
                    let most = http.limits.body_bytes;
                    return Some(Err(format!("its response is past body_bytes ({most})")));
                }
                (_, HttpEvent::Data(data)) => self.body.extend_from_slice(&data),
                (_, HttpEvent::End) => return Some(Ok((self.status, mem::take(&mut self.body)))),
                (_, HttpEvent::Failed(failure)) => return Some(Err(failure.why)),
            }
        }
    }
}
