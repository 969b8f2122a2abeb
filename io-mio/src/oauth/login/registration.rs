//! Dynamic client registration (RFC 7591).

use mcploop_core::SingleRequest;
use serde_json::{Value, json};

use super::client::{BASIC, METHODS, NONE, POST, method_for_secret};
use super::grant::{complaint, number};
use super::issuer::Issuer;
use super::record::{Client, Registration, text};
use super::scopes::Scopes;
use super::{Login, now};
use crate::outgoing::Response;

impl Registration {
    pub(super) fn serves(&self, issuer: &Issuer, scopes: &Scopes) -> bool {
        self.issuer == issuer.id
            && self.expires_at.is_none_or(|end| now() < end)
            && (self.scopes.is_empty() || self.scopes.covers(scopes))
    }
}

impl Login {
    pub(super) fn register(
        &self,
        issuer: &Issuer,
        redirect_uri: &str,
        scopes: &Scopes,
    ) -> Result<Registration, String> {
        if issuer.text("registration_endpoint").is_none() {
            let id = &issuer.id;
            return Err(format!("{id} lets no client register itself, so it needs a client id"));
        }
        let url = self.endpoint(issuer, "registration_endpoint")?;
        let is_public = issuer.lists(METHODS, NONE) == Some(true);
        let mut grant_types = vec!["authorization_code"];
        if issuer.lists("grant_types_supported", "refresh_token") != Some(false) {
            grant_types.push("refresh_token");
        }
        let plain = json!({
            "client_name": "mcploop",
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": grant_types,
            "response_types": ["code"],
            "token_endpoint_auth_method": if is_public { NONE } else { method_for_secret(issuer) },
        });
        // Some issuers grant only the scopes that a client has registered. Others refuse to register
        // those of a resource.
        let (mut request, mut scopes) = (plain.clone(), scopes.clone());
        if !scopes.is_empty() {
            request["scope"] = scopes.to_string().into();
        }
        let mut response = self.post_json(&url, &request)?;
        if response.status == 400 && !scopes.is_empty() {
            (response, scopes) = (self.post_json(&url, &plain)?, Scopes::default());
        }
        let answer = response.object().unwrap_or_default();
        let (200..300, Some(id)) = (response.status, text(&answer, "client_id")) else {
            let why = complaint(response.status, &answer, &[]);
            return Err(format!("{} does not register this client: {why}", issuer.id));
        };
        let secret = text(&answer, "client_secret");
        let method = match answer["token_endpoint_auth_method"].as_str() {
            _ if secret.is_none() => NONE,
            Some(method @ (NONE | BASIC | POST)) => method,
            _ if is_public && issuer.lists(METHODS, method_for_secret(issuer)) == Some(false) => {
                NONE
            }
            _ => method_for_secret(issuer),
        };
        Ok(Registration {
            issuer: issuer.id.clone(),
            client: Client { id, secret, method: method.into(), is_given: false },
            redirect_uri: redirect_uri.into(),
            scopes: if answer["scope"].is_string() { scopes } else { Scopes::default() },
            expires_at: number(&answer["client_secret_expires_at"])
                .map(|at| at.saturating_mul(1000)),
        })
    }

    fn post_json(&self, url: &str, body: &Value) -> Result<Response, String> {
        let server = self.web.check(url)?;
        self.web.send(&server, &|http, now, to| {
            SingleRequest::post_json(http, now, to, body.to_string())
        })
    }
}
