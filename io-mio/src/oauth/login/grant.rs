//! Requests to an issuer's token and revocation endpoints.

use std::time::Duration;

use serde_json::Value;

use super::issuer::Issuer;
use super::record::{Client, Grant, Tokens, text};
use super::scopes::Scopes;
use super::{Login, now};
use crate::AccessToken;

/// A token is replaced this long before its end, or when a quarter of its life is left.
const MARGIN_MS: u64 = 60_000;
const LONGEST_TOKEN: usize = 32 << 10;

/// Why there are no tokens.
pub(super) struct Denial {
    pub(super) cause: Cause,
    pub(super) why: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The code or the refresh token will never work.
    Grant,
    /// The issuer does not know the client, or its secret.
    Client,
    /// The same request may work later.
    Trouble,
}

impl From<String> for Denial {
    fn from(why: String) -> Self {
        Self { cause: Cause::Trouble, why }
    }
}

impl Tokens {
    pub(super) fn has_expired(&self) -> bool {
        self.access_token.is_empty() || self.expires_at.is_some_and(|end| end <= now())
    }

    /// For how long it needs no replacing. `None` once it does.
    pub(super) fn fresh_for(&self) -> Option<Duration> {
        let end = self.expires_at.unwrap_or(u64::MAX);
        let margin = (end.saturating_sub(self.issued_at) / 4).min(MARGIN_MS);
        let left = (end - margin).saturating_sub(now());
        (left > 0 && !self.has_expired()).then(|| Duration::from_millis(left))
    }

    /// To be used for `longest` at most, before the source is asked again.
    pub(super) fn bearer(&self, longest: Duration) -> AccessToken {
        let left = self.expires_at.unwrap_or(u64::MAX).saturating_sub(now());
        let time = self.fresh_for().unwrap_or(Duration::from_millis(left));
        AccessToken::new(&self.access_token, Some(time.min(longest)))
    }
}

impl Login {
    pub(super) fn grant_at(
        &self,
        issuer: &Issuer,
        client: Client,
        scopes: Scopes,
    ) -> Result<Grant, String> {
        Ok(Grant {
            issuer: issuer.id.clone(),
            token_endpoint: self.endpoint(issuer, "token_endpoint")?,
            revocation_endpoint: issuer.text("revocation_endpoint").map(String::from),
            resource: issuer.resource.clone(),
            client,
            scopes,
        })
    }

    pub(super) fn request_tokens(
        &self,
        grant: &Grant,
        fields: &[(&str, &str)],
    ) -> Result<Tokens, Denial> {
        let fields = [fields, &[("resource", &grant.resource)]].concat();
        let issued_at = now();
        let response = self.post_as_client(grant, &grant.token_endpoint, &fields)?;
        let answer = response.object().unwrap_or_default();
        let issuer = &grant.issuer;
        let (200..300, Some(access_token)) = (response.status, text(&answer, "access_token"))
        else {
            let is_secret = |name: &str| matches!(name, "code" | "code_verifier" | "refresh_token");
            let secrets = fields.iter().filter(|(name, _)| is_secret(name)).map(|field| field.1);
            let secrets: Vec<_> = secrets.chain(self.secret_of(&grant.client)).collect();
            let why = complaint(response.status, &answer, &secrets);
            let cause = cause(response.status, &answer);
            return Err(Denial { cause, why: format!("{issuer} gives no token: {why}") });
        };
        // Some name the kind of account there, as Slack does. Only these cannot be sent as they are.
        let kind = answer["token_type"].as_str().unwrap_or("").to_ascii_lowercase();
        if matches!(kind.as_str(), "dpop" | "mac" | "n_a") {
            return Err(format!("{issuer} gives a token of type {kind}, and not bearer").into());
        }
        if access_token.len() > LONGEST_TOKEN || !access_token.bytes().all(|b| b.is_ascii_graphic())
        {
            return Err(format!("{issuer} gives a token that no header can hold").into());
        }
        let lifetime = number(&answer["expires_in"]).map(|seconds| seconds.saturating_mul(1000));
        Ok(Tokens {
            grant: grant.clone(),
            access_token,
            refresh_token: text(&answer, "refresh_token"),
            logged_in_at: now(),
            issued_at,
            expires_at: lifetime.map(|lifetime| issued_at.saturating_add(lifetime)),
        })
    }

    pub(super) fn refresh(&self, old: &Tokens, refresh_token: &str) -> Result<Tokens, Denial> {
        let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let mut new = self.request_tokens(&old.grant, &fields)?;
        new.refresh_token.get_or_insert_with(|| refresh_token.into());
        new.logged_in_at = old.logged_in_at;
        Ok(new)
    }

    /// RFC 7009. An issuer need not end an access token along with its refresh token, and many cannot
    /// end one at all.
    pub(super) fn revoke(&self, tokens: &Tokens) -> Result<(), String> {
        let grant = &tokens.grant;
        let revoke = |token: &str, kind| {
            let url = grant.revocation_endpoint.as_ref().ok_or("it has no way to")?;
            let fields = [("token", token), ("token_type_hint", kind)];
            match self.post_as_client(grant, url, &fields)?.status {
                200..300 => Ok(()),
                status => Err(format!("it answered HTTP {status}")),
            }
        };
        let of_refresh = tokens.refresh_token.as_ref().map(|token| revoke(token, "refresh_token"));
        let of_access =
            (!tokens.has_expired()).then(|| revoke(&tokens.access_token, "access_token"));
        of_refresh.or(of_access).unwrap_or(Ok(()))
    }
}

fn cause(status: u16, answer: &Value) -> Cause {
    match (status, answer["error"].as_str()) {
        (408 | 429 | 500.., _) => Cause::Trouble,
        (_, Some("temporarily_unavailable" | "server_error" | "slow_down")) => Cause::Trouble,
        (_, Some("invalid_client" | "unauthorized_client")) => Cause::Client,
        // Not all keep to that name, or to its status. Anything else may be a proxy's refusal.
        (_, Some("invalid_grant")) | (200 | 400 | 401, Some(_)) => Cause::Grant,
        _ => Cause::Trouble,
    }
}

/// An issuer's error, without the `secrets` that it may quote.
pub(super) fn complaint(status: u16, answer: &Value, secrets: &[&str]) -> String {
    let mut why = match (text(answer, "error"), text(answer, "error_description")) {
        (Some(error), Some(description)) => format!("{error} ({description})"),
        (Some(error), None) => error,
        (None, _) => format!("it answered HTTP {status}"),
    };
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        why = why.replace(secret, "*");
    }
    why.chars().take(300).collect()
}

/// A count of seconds, which some send as a string. Zero stands for no limit.
pub(super) fn number(value: &Value) -> Option<u64> {
    let whole = value.as_str().map_or(value.as_f64().map(|it| it as u64), |it| it.parse().ok());
    whole.filter(|&seconds| seconds > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_issuers_own_refusal_ends_a_login() {
        let ends = |(status, error)| cause(status, &json!({"error": error})) == Cause::Grant;
        assert_eq!([(403, "invalid_grant"), (200, "bad_refresh_token")].map(ends), [true; 2]);
        assert_eq!([(403, "Forbidden by policy"), (503, "invalid_grant")].map(ends), [false; 2]);
    }

    #[test]
    fn a_lifetime_is_read_however_it_is_written() {
        let written = json!([60, "60", 60.5, 0, -1, "soon", null, 1e300]);
        let read: Vec<_> = written.as_array().unwrap().iter().map(number).collect();
        assert_eq!(read, [Some(60), Some(60), Some(60), None, None, None, None, Some(u64::MAX)]);
    }
}
