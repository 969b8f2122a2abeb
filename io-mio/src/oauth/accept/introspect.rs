//! Asks the issuer about an opaque token (RFC 7662).

use std::time::Duration;

use mcploop_core::Time;
use serde_json::Value;

use super::IssuerConfig;
use crate::oauth::web::Web;

/// Each session keeps its claims.
const MOST_ANSWER_BYTES: usize = 64 << 10;
/// For the streams of a token that has no `exp`, so that revoking it ends them in the end.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(3600);

/// The token's claims, or `None` if it is no active access token. An error says why nobody knows.
pub(super) fn introspect(
    web: &Web,
    config: &IssuerConfig,
    metadata: &Value,
    token: &str,
    wall: Time,
) -> Result<Option<Value>, String> {
    let Some((id, secret)) = &config.introspection_client else { return Ok(None) };
    let url = endpoint(config, metadata)?;
    let methods = metadata["introspection_endpoint_auth_methods_supported"].as_array();
    let offers = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
    let mut fields = vec![("token", token), ("token_type_hint", "access_token")];
    let mut basic = Some((id.as_str(), secret.as_str()));
    if offers("client_secret_post") && !offers("client_secret_basic") {
        fields.extend([("client_id", id.as_str()), ("client_secret", secret.as_str())]);
        basic = None;
    }
    let response = web.post_form(url, basic, &fields)?;
    let mut answer = match (response.status, response.object()) {
        _ if response.body.len() > MOST_ANSWER_BYTES => {
            return Err(format!("the issuer's answer is longer than {MOST_ANSWER_BYTES} bytes"));
        }
        (200, Some(answer)) => answer,
        (status @ (401 | 403), _) => {
            return Err(format!("the issuer answered HTTP {status} to our client id and secret"));
        }
        // Some say so of a token that they cannot read, where they should call it inactive.
        (400, Some(answer)) if answer["error"] == "unsupported_token_type" => return Ok(None),
        (status, _) => return Err(format!("the issuer answered HTTP {status}, and no verdict")),
    };
    if answer["active"] != true || !is_access_token(&answer) {
        return Ok(None);
    }
    // Both are optional here.
    if answer["iss"].is_null() {
        answer["iss"] = config.url.as_str().into();
    }
    if answer["exp"].is_null() {
        answer["exp"] = ((wall + ASSUMED_LIFETIME).as_micros() / 1_000_000).into();
    }
    Ok(Some(answer))
}

pub(super) fn endpoint<'a>(
    config: &'a IssuerConfig,
    metadata: &'a Value,
) -> Result<&'a str, &'static str> {
    let url = config.introspection_url.as_deref().or(metadata["introspection_endpoint"].as_str());
    url.ok_or("its metadata has no introspection_endpoint, so that URL must be given")
}

/// The hint is only a hint, and a refresh token is active too.
fn is_access_token(answer: &Value) -> bool {
    let kinds = ["token_type", "token_use", "typ"].map(|name| answer[name].as_str().unwrap_or(""));
    !kinds.iter().any(|kind| kind.to_ascii_lowercase().starts_with("refresh"))
}
