//! From the claims that an issuer has vouched for to a verdict.

use std::time::Duration;

use mcploop_core::{Grant, Json, Time, Verdict};
use serde_json::Value;

use super::IssuerConfig;
use crate::oauth::discovery::split_url;

const MOST_PRINCIPAL_BYTES: usize = 512;
/// A token with one of these is a person's, and not its client's own.
const PERSONAL: [&str; 5] = ["sub", "username", "user_name", "preferred_username", "email"];
const MOST_QUOTED_CHARS: usize = 200;

/// A token that is the issuer's. Whether it is good depends on the route and the time.
#[derive(Debug)]
pub(super) struct Vouched {
    grant: Grant,
    audiences: Vec<String>,
    is_for_every_route: bool,
    has_required_scopes: bool,
}

impl Vouched {
    /// An error says why the token is refused. `wall` is the wall clock's time.
    pub(super) fn read(config: &IssuerConfig, claims: &Value, wall: Time) -> Result<Self, String> {
        check_issuer(config, claims)?;
        let expiry = date(claims, "exp")?.ok_or("it has no exp")?;
        if date(claims, "nbf")?.is_some_and(|start| start > wall + config.leeway) {
            return Err("it is not valid yet; is a clock wrong?".into());
        }
        // Without the proof, whoever had stolen it could use it here.
        if !claims["cnf"].is_null() {
            return Err("it is bound to a key, by DPoP or a client certificate".into());
        }
        // Entra does so past 200 groups. Going on without them would get around a `deny`.
        if claims["_claim_names"].get(&config.groups_claim).is_some() {
            return Err(format!(
                "its issuer has left out the claim {:?}, as too long",
                config.groups_claim
            ));
        }
        let grant = Grant::new(principal(config, claims)?)
            .scopes(texts(&claims["scope"]))
            .scopes(texts(&claims["scp"]))
            .groups(groups(claim(claims, &config.groups_claim)))
            .claims(Json::from(claims.clone()))
            .expires(expiry + config.leeway);
        let audiences: Vec<_> = texts(&claims["aud"]).into_iter().map(String::from).collect();
        Ok(Self {
            is_for_every_route: config.audiences.iter().any(|it| names(&audiences, it)),
            has_required_scopes: config.required_scopes.iter().all(|it| grant.has_scope(it)),
            grant,
            audiences,
        })
    }

    /// For a request to the route of `resource`. An error says why the token is refused. Few
    /// verdicts need the `wall` clock, so it is not read for the rest.
    pub(super) fn verdict(
        &self,
        config: &IssuerConfig,
        resource: &str,
        wall: impl FnOnce() -> Time,
    ) -> Result<Verdict, String> {
        if !self.is_for_every_route && !names(&self.audiences, resource) {
            let audiences = quote(&self.audiences.clone().into());
            return Err(format!("its audience is {audiences}, and not {resource:?}"));
        }
        // The endpoint answers an expired grant with 401, which has its client refresh it.
        if self.has_required_scopes || self.has_expired(wall()) {
            return Ok(Verdict::Grant(self.grant.clone()));
        }
        Ok(Verdict::NeedsScope(config.scopes_to_ask_for().join(" ")))
    }

    pub(super) fn has_expired(&self, wall: Time) -> bool {
        self.grant.expiry().is_some_and(|expiry| expiry <= wall)
    }

    /// About what it holds: the claims, and copies of some.
    pub(super) fn bytes(&self) -> usize {
        2 * self.grant.claim_set().map_or(0, |claims| claims.as_str().len())
    }
}

pub(super) fn check_issuer(config: &IssuerConfig, claims: &Value) -> Result<(), String> {
    if claims["iss"] == config.url {
        return Ok(());
    }
    Err(format!("its issuer is {}, and not {:?}", quote(&claims["iss"]), config.url))
}

/// No name in a token file may begin as these do.
fn principal(config: &IssuerConfig, claims: &Value) -> Result<String, String> {
    let name = config.principal_claim.as_str();
    if name == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false")
    {
        return Err("its email is not verified".into());
    }
    let principal = match (claim(claims, name), &claims["client_id"]) {
        (Value::String(value), _) if !value.is_empty() => format!("oauth:{value}"),
        (Value::Number(value), _) => format!("oauth:{value}"),
        // Some issuers give no subject to a client that acts for itself.
        (Value::Null, Value::String(client)) if PERSONAL.iter().all(|it| claims[it].is_null()) => {
            format!("oauth-client:{client}")
        }
        _ => {
            return Err(format!("it has no text in the claim {name:?}, which names the principal"));
        }
    };
    if principal.len() > MOST_PRINCIPAL_BYTES {
        return Err(format!("its principal is longer than {MOST_PRINCIPAL_BYTES} bytes"));
    }
    Ok(principal)
}

/// The claim of that very name, as a URL may be, or else the one at that path.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, step| &value[step]))
}

/// Issuers write a list as an array, or as its one item.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

/// Some write roles as the keys of an object.
fn groups(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(members) => members.keys().map(String::as_str).collect(),
        list => texts(list),
    }
}

fn date(claims: &Value, name: &str) -> Result<Option<Time>, String> {
    if claims[name].is_null() {
        return Ok(None);
    }
    let since_epoch = claims[name].as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
    Ok(Some(Time::ZERO + since_epoch.ok_or_else(|| format!("its {name} is no date"))?))
}

/// Clients and issuers add a slash to a URL or drop it, and may write its host in capitals.
fn names(audiences: &[String], audience: &str) -> bool {
    audiences.iter().any(|own| {
        let (own, other) = (own.trim_end_matches('/'), audience.trim_end_matches('/'));
        // This runs for each request, and most need no search for the origin.
        if own == other {
            return true;
        }
        let origin = if other.contains("://") { split_url(other).0.len() } else { 0 };
        own.eq_ignore_ascii_case(other) && own.get(origin..) == other.get(origin..)
    })
}

pub(super) fn quote(value: &Value) -> String {
    value.to_string().chars().take(MOST_QUOTED_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ROUTE: &str = "https://mcp.example/mcp";

    fn at(seconds: u64) -> Time {
        Time::ZERO + Duration::from_secs(seconds)
    }

    /// At second 100, on usual claims with these in their place.
    fn judge(set_up: fn(&mut IssuerConfig), changes: Value) -> Result<Verdict, String> {
        let mut config = IssuerConfig::new("https://id.example");
        set_up(&mut config);
        let mut claims = json!({"iss": config.url, "sub": "ann", "aud": ROUTE, "exp": 200});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Vouched::read(&config, &claims, at(100))?.verdict(&config, ROUTE, || at(100))
    }

    fn grant(set_up: fn(&mut IssuerConfig), changes: Value) -> Grant {
        match judge(set_up, changes) {
            Ok(Verdict::Grant(grant)) => grant,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_wrong_claim_is_named() {
        for (changes, cause) in [
            (json!({"iss": "https://id.example/"}), "its issuer is \"https://id.example/\""),
            (json!({"iss": null}), "its issuer is null"),
            (json!({"aud": null}), "its audience is []"),
            (json!({"aud": ["https://mcp.example/sse", "x"]}), "its audience is"),
            (json!({"aud": "https://mcp.example/mcp2"}), "its audience is"),
            (json!({"aud": {ROUTE: 1}}), "its audience is []"),
            (json!({"exp": null}), "it has no exp"),
            (json!({"exp": "200"}), "its exp is no date"),
            (json!({"exp": -1}), "its exp is no date"),
            (json!({"nbf": 131}), "it is not valid yet"),
            (json!({"sub": ""}), "it has no text in the claim \"sub\""),
            (json!({"sub": null}), "it has no text"),
            (json!({"sub": "a".repeat(600)}), "its principal is longer"),
            (json!({"aud": "https://mcp.example/MCP"}), "its audience is"),
            (json!({"sub": null, "client_id": "a", "username": "ann"}), "it has no text"),
            (json!({"_claim_names": {"groups": "src1"}}), "its issuer has left out"),
            (json!({"cnf": {"jkt": "x"}}), "it is bound to a key"),
        ] {
            let error = judge(|_| {}, changes).unwrap_err();
            assert!(error.starts_with(cause), "{error}");
        }
    }

    #[test]
    fn both_ends_of_a_life_have_the_leeway() {
        let grant = grant(|_| {}, json!({"nbf": 130, "exp": 200.0}));
        assert_eq!(grant.expiry(), Some(at(230)));
    }

    #[test]
    fn one_of_several_audiences_is_enough() {
        assert!(judge(|_| {}, json!({"aud": ["account", format!("{ROUTE}/")]})).is_ok());
        let set_up = |it: &mut IssuerConfig| it.audiences = vec!["a".into(), "api://b".into()];
        assert!(judge(set_up, json!({"aud": "api://b"})).is_ok());
        assert!(judge(set_up, json!({"aud": "HTTPS://MCP.example/mcp"})).is_ok());
        assert!(judge(set_up, json!({"aud": ["a b", "A"]})).is_err());
    }

    #[test]
    fn scopes_are_read_in_each_spelling_and_an_expired_token_is_not_asked_for_more() {
        let set_up = |it: &mut IssuerConfig| it.required_scopes = vec!["a".into(), "b".into()];
        for name in ["scope", "scp"] {
            for value in [json!("b  a"), json!(["a", "b"])] {
                assert_eq!(grant(set_up, json!({name: value})).scope_names().count(), 2);
            }
        }
        assert_eq!(judge(set_up, json!({"scope": "a"})), Ok(Verdict::NeedsScope("a b".into())));
        assert_eq!(grant(set_up, json!({"exp": 70})).expiry(), Some(at(100)));
    }

    #[test]
    fn groups_are_found_by_name_or_path_and_may_have_spaces() {
        assert!(grant(|_| {}, json!({"groups": ["z", "On call"]})).is_in_group("On call"));
        assert!(!grant(|_| {}, json!({"groups": "On call"})).is_in_group("On"));
        let by_path = |it: &mut IssuerConfig| it.groups_claim = "realm_access.roles".into();
        assert!(grant(by_path, json!({"realm_access": {"roles": ["a"]}})).is_in_group("a"));
        let by_url = |it: &mut IssuerConfig| it.groups_claim = "https://a.example/roles".into();
        assert!(grant(by_url, json!({"https://a.example/roles": {"a": {}}})).is_in_group("a"));
    }

    #[test]
    fn a_principal_says_that_it_is_the_issuers() {
        assert_eq!(grant(|_| {}, json!({"client_id": "ci"})).principal(), "oauth:ann");
        assert_eq!(grant(|_| {}, json!({"sub": 7})).principal(), "oauth:7");
        let client = json!({"sub": null, "client_id": "ann"});
        assert_eq!(grant(|_| {}, client).principal(), "oauth-client:ann");
        let by_email = |it: &mut IssuerConfig| it.principal_claim = "email".into();
        assert_eq!(grant(by_email, json!({"email": "a@b"})).principal(), "oauth:a@b");
        assert!(judge(by_email, json!({"email": "a@b", "email_verified": false})).is_err());
        // The people of one application would all be one principal.
        assert!(judge(by_email, json!({"client_id": "ci"})).is_err());
    }
}
