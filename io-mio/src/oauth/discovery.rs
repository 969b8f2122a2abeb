//! Finds an authorization server's metadata, by RFC 8414 or OpenID Connect Discovery.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::web::Web;

/// A request that fails after so long has met an outage, and not a page that is missing.
const SLOW_FAILURE: Duration = Duration::from_secs(5);

/// The document of `issuer`, or `None` if it publishes none.
pub(super) fn discover(web: &Web, issuer: &str) -> Result<Option<Value>, String> {
    discover_best(web, issuer, &|_| true)
}

/// The first document that `is_whole`, or else the first.
pub(super) fn discover_best(
    web: &Web,
    issuer: &str,
    is_whole: &dyn Fn(&Value) -> bool,
) -> Result<Option<Value>, String> {
    let (mut first, mut failure) = (None, None);
    for url in well_known_urls(issuer) {
        let start = Instant::now();
        let response = match web.get(&url) {
            Ok(response) => response,
            Err(why) if start.elapsed() > SLOW_FAILURE => return Err(why),
            // A host may redirect all that is outside the issuer's path.
            Err(why) => {
                failure.get_or_insert(why);
                continue;
            }
        };
        match (response.status, response.object()) {
            (200, Some(metadata)) if metadata["issuer"] == issuer && is_whole(&metadata) => {
                return Ok(Some(metadata));
            }
            (200, Some(metadata)) if metadata["issuer"] == issuer => {
                first = first.or(Some(metadata))
            }
            (200, Some(Value::Object(metadata))) if metadata.contains_key("issuer") => {
                let named = &metadata["issuer"];
                failure = Some(format!("the metadata of {issuer} is that of the issuer {named}"));
            }
            (status @ (429 | 500..), _) if failure.is_none() => {
                failure = Some(format!("{url} answered HTTP {status}"));
            }
            // Web servers have many ways to say that there is no such page.
            _ => {}
        }
    }
    // What could not be fetched may be the whole one.
    failure.map_or(Ok(first), Err)
}

/// A URL's scheme and host, and its path without a slash at the end.
pub(super) fn split_url(url: &str) -> (&str, &str) {
    let url = url.split(['?', '#']).next().unwrap_or(url);
    let host = url.find("://").map_or(0, |at| at + 3);
    let (origin, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
    (origin, path.trim_end_matches('/'))
}

/// In the order that MCP prescribes.
fn well_known_urls(issuer: &str) -> Vec<String> {
    let (origin, path) = split_url(issuer);
    let mut urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
    ];
    if !path.is_empty() {
        urls.push(format!("{origin}{path}/.well-known/openid-configuration"));
    }
    urls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_tried_after_the_well_known_name_and_then_before_it() {
        assert_eq!(
            well_known_urls("https://id.example/"),
            [
                "https://id.example/.well-known/oauth-authorization-server",
                "https://id.example/.well-known/openid-configuration",
            ]
        );
        assert_eq!(
            well_known_urls("https://id.example/realms/a"),
            [
                "https://id.example/.well-known/oauth-authorization-server/realms/a",
                "https://id.example/.well-known/openid-configuration/realms/a",
                "https://id.example/realms/a/.well-known/openid-configuration",
            ]
        );
    }
}
