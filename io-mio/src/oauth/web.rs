//! Requests to an authorization server, and the rule for which URLs they may go to.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcploop_core::{HttpClient, Origin, RemoteServer, SingleRequest, Time};
use serde_json::Value;

use crate::outgoing::{Outgoing, Response};

const TIMEOUT: Duration = Duration::from_secs(10);

/// An error is a phrase that names the URL's origin, and holds no secret.
#[derive(Clone, Debug)]
pub(super) struct Web {
    outgoing: Outgoing,
    allows_loopback: bool,
}

impl Web {
    /// For the URLs that come from the metadata of the server at `origin`.
    pub(super) fn new(outgoing: Outgoing, origin: &Origin) -> Self {
        Self { outgoing, allows_loopback: origin.is_loopback() }
    }

    /// Fails unless `url` may be fetched or opened.
    pub(super) fn check(&self, url: &str) -> Result<RemoteServer, String> {
        let server = RemoteServer::new(url).map_err(|why| why.to_string())?;
        let origin = server.origin();
        if origin.is_tls() || (self.allows_loopback && origin.is_loopback()) {
            return Ok(server);
        }
        Err(format!("{origin} is not https"))
    }

    pub(super) fn get(&self, url: &str) -> Result<Response, String> {
        self.send(&self.check(url)?, &SingleRequest::get)
    }

    /// `client` is an id and a secret, which go as `Authorization: Basic`.
    pub(super) fn post_form(
        &self,
        url: &str,
        client: Option<(&str, &str)>,
        fields: &[(&str, &str)],
    ) -> Result<Response, String> {
        let mut server = self.check(url)?;
        if let Some((id, secret)) = client {
            let value = format!("Basic {}", STANDARD.encode(basic_credentials(id, secret)));
            server = server.header("Authorization", &value).map_err(|why| why.to_string())?;
        }
        let form = encode_form(fields);
        self.send(&server, &|http, now, to| SingleRequest::post_form(http, now, to, form.clone()))
    }

    pub(super) fn send(
        &self,
        server: &RemoteServer,
        start: &dyn Fn(&mut HttpClient, Time, RemoteServer) -> SingleRequest,
    ) -> Result<Response, String> {
        let response = self.outgoing.request(server, TIMEOUT, start);
        response.map_err(|why| format!("{} cannot be reached: {why}", server.origin()))
    }
}

impl Response {
    /// The body, if that is a JSON object.
    pub(super) fn object(&self) -> Option<Value> {
        serde_json::from_slice(&self.body).ok().filter(Value::is_object)
    }
}

pub(super) fn encode_form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

/// Each half is encoded as in a form first (RFC 6749, 2.3.1).
fn basic_credentials(id: &str, secret: &str) -> String {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    [encode(id), encode(secret)].join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_only_for_loopback_and_only_when_the_server_is_there() {
        let web = |url| Web::new(Outgoing::direct(), RemoteServer::new(url).unwrap().origin());
        let (far, near) = (web("https://mcp.example/mcp"), web("http://127.0.0.1:1/mcp"));
        for (url, from_far, from_near) in [
            ("https://id.example/token", true, true),
            ("http://localhost:2/token", false, true),
            ("http://[::1]/token", false, true),
            ("http://id.example/token", false, false),
            ("http://localhost.example/token", false, false),
            ("http://localhost@id.example/token", false, false),
            ("javascript:alert(1)", false, false),
            ("file:///etc/passwd", false, false),
            ("--help", false, false),
        ] {
            assert_eq!((far.check(url).is_ok(), near.check(url).is_ok()), (from_far, from_near));
        }
    }
}
