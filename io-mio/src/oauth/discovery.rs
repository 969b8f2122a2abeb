//! Finds an authorization server's metadata, by RFC 8414 or OpenID Connect Discovery.

use serde_json::Value;

use super::web::Web;

/// The document of `issuer`, or `None` if it publishes none.
pub(super) fn discover(web: &Web, issuer: &str) -> Result<Option<Value>, String> {
    let mut failure = None;
    for url in well_known_urls(issuer) {
        let response = web.get(&url)?;
        match (response.status, response.object()) {
            (200, Some(metadata)) if metadata["issuer"] == issuer => return Ok(Some(metadata)),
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
    failure.map_or(Ok(None), Err)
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
