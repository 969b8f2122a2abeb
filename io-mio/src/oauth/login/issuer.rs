//! From a server to the issuer of its tokens (RFC 9728).

use mcploop_core::{RemoteServer, SingleRequest};
use serde_json::Value;

use super::Login;
use super::challenge::Challenge;
use super::scopes::Scopes;
use crate::oauth::discovery::{discover, split_url};

/// It starts no session, and a server that guards anything guards this.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;

pub(super) struct Issuer {
    pub(super) id: String,
    pub(super) metadata: Value,
    /// The server, as it calls itself.
    pub(super) resource: String,
    /// Those that the server lists.
    pub(super) resource_scopes: Scopes,
}

impl Issuer {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.metadata[key].as_str()
    }

    /// Whether the list under `key` has `item`, if there is such a list.
    pub(super) fn lists(&self, key: &str, item: &str) -> Option<bool> {
        self.metadata[key].as_array().map(|items| items.iter().any(|it| it == item))
    }
}

impl Login {
    /// `None` if the server shows no sign of OAuth. Of several issuers, `preferred` is taken.
    pub(super) fn find_issuer(
        &self,
        challenge: &Challenge,
        preferred: Option<&str>,
    ) -> Result<Option<Issuer>, String> {
        if let Err(why) = self.web.check(&self.url) {
            let refusal = format!("a token would go unencrypted: {why}");
            return if challenge.metadata_url.is_some() { Err(refusal) } else { Ok(None) };
        }
        let doubt = |why| match challenge.metadata_url {
            Some(_) => why,
            None => format!("it may want a key in a header, since no login is found: {why}"),
        };
        let Some(document) = self.resource_metadata(challenge).map_err(doubt)? else {
            return self.issuer_at_origin().map_err(doubt);
        };
        let resource = document["resource"].as_str().unwrap_or("");
        if !is_within(&self.url, resource) {
            // Either path may hold a secret.
            return Err(match RemoteServer::new(resource) {
                Ok(other) if *other.origin() != self.origin => {
                    format!("its metadata is that of another resource, at {}", other.origin())
                }
                _ => "its metadata is that of another resource: the paths differ".into(),
            });
        }
        let listed = document["authorization_servers"].as_array().into_iter().flatten();
        let listed: Vec<_> = listed.filter_map(Value::as_str).collect();
        let first = listed.first().ok_or("its metadata names no authorization server")?;
        let wanted = self.given.issuer.as_deref().or(preferred);
        let id = listed.iter().find(|id| wanted.is_some_and(|it| is_alike(id, it)));
        let id = *id.unwrap_or(first);
        self.admit_issuer(id)?;
        let metadata = discover(&self.web, id).map_err(|why| format!("its issuer: {why}"))?;
        Ok(Some(Issuer {
            id: id.into(),
            metadata: metadata.ok_or_else(|| format!("its issuer {id} publishes no metadata"))?,
            resource: resource.into(),
            resource_scopes: Scopes::from_list(&document["scopes_supported"]),
        }))
    }

    /// The URL under `key`, if it may be used.
    pub(super) fn endpoint(&self, issuer: &Issuer, key: &str) -> Result<String, String> {
        let url = issuer.text(key).ok_or_else(|| format!("{} has no {key}", issuer.id))?;
        self.web.check(url).map_err(|why| format!("the issuer's {key} is refused: {why}"))?;
        Ok(url.trim().into())
    }

    /// What the server says to a request with no token.
    pub(super) fn provoke_challenge(&self) -> Result<Challenge, String> {
        let server = self.with_headers(self.web.check(&self.url)?)?;
        let mut response = self.web.send(&server, &|http, now, to| {
            SingleRequest::post_json(http, now, to, PROBE.into())
        })?;
        // HTTP+SSE takes only a GET at this URL. If that is let in, it does not end.
        if matches!(response.status, 404 | 405) {
            response = self.web.send(&server, &SingleRequest::get).unwrap_or(response);
        }
        Ok(Challenge::of(response.status, &response.challenge).unwrap_or_default())
    }

    fn resource_metadata(&self, challenge: &Challenge) -> Result<Option<Value>, String> {
        let root = format!("{}/.well-known/oauth-protected-resource", self.origin);
        let mut urls: Vec<_> = challenge.metadata_url.iter().cloned().collect();
        for url in [[&root, split_url(&self.url).1].concat(), root] {
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        let mut trouble = None;
        for url in urls {
            let server = self.web.check(&url);
            let server = server.map_err(|why| format!("its metadata's URL is refused: {why}"))?;
            let response = self.web.send(&self.with_headers(server)?, &SingleRequest::get)?;
            match (response.status, response.object()) {
                (200, Some(document)) if !document["resource"].is_null() => {
                    return Ok(Some(document));
                }
                (status @ (429 | 500..), _) => {
                    trouble = Some(format!("its metadata cannot be had (HTTP {status})"));
                }
                _ => {}
            }
        }
        trouble.map_or(Ok(None), Err)
    }

    /// In 2025-03-26 a server had no metadata of its own, and stood for its issuer.
    fn issuer_at_origin(&self) -> Result<Option<Issuer>, String> {
        let origin = self.origin.to_string();
        let found = discover(&self.web, &origin)
            .or_else(|why| discover(&self.web, &format!("{origin}/")).map_err(|_| why))?;
        let Some(metadata) = found else { return Ok(None) };
        self.admit_issuer(&origin)?;
        Ok(Some(Issuer {
            id: metadata["issuer"].as_str().unwrap_or(&origin).into(),
            metadata,
            resource: [&origin, split_url(&self.url).1].concat(),
            resource_scopes: Scopes::default(),
        }))
    }

    pub(super) fn admit_issuer(&self, id: &str) -> Result<(), String> {
        match &self.given.issuer {
            Some(given) if !is_alike(id, given) => {
                Err(format!("its issuer is {id}, and not {given}"))
            }
            _ => Ok(()),
        }
    }

    fn with_headers(&self, mut server: RemoteServer) -> Result<RemoteServer, String> {
        if *server.origin() == self.origin {
            for (name, value) in &self.headers {
                server = server.header(name, value).map_err(|why| why.to_string())?;
            }
        }
        Ok(server)
    }
}

fn is_alike(issuer: &str, other: &str) -> bool {
    issuer.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Otherwise a server could have a token made for another, and use it there.
fn is_within(url: &str, resource: &str) -> bool {
    let origin = |url| RemoteServer::new(url).ok().map(|server| server.origin().clone());
    let below = split_url(url).1.strip_prefix(split_url(resource).1);
    origin(url) == origin(resource) && below.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_the_server_or_is_above_it() {
        for (resource, fits) in [
            ("https://a.example/team/mcp", true),
            ("HTTPS://A.example:443/team/mcp/", true),
            ("https://a.example/team", true),
            ("https://a.example", true),
            ("https://a.example/te", false),
            ("https://a.example/team/mcp/more", false),
            ("https://a.example:444/team/mcp", false),
            ("http://a.example/team/mcp", false),
            ("https://a.example@b.example/team/mcp", false),
            ("", false),
        ] {
            assert_eq!(is_within("https://a.example/team/mcp?key=1", resource), fits, "{resource}");
        }
    }
}
