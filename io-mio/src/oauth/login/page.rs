//! The issuer's page for a person: its URL, and the answer that the browser brings back from it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::callback::Callback;
use super::grant::complaint;
use super::issuer::Issuer;
use super::record::{Pending, Record, Registration};
use super::scopes::Scopes;
use super::{Login, millis, now, random_text};
use crate::oauth::discovery::split_url;
use crate::oauth::web::encode_form;

/// What a browser would read otherwise than we do, or a script around one might act on.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'\'')
    .add(b'\\')
    .add(b'`')
    .add(b'$')
    .add(b'<')
    .add(b'>')
    .add(b'|')
    .add(b'^');

/// A login that is ready for its person.
pub(super) struct Prepared {
    pub(super) pending: Pending,
    pub(super) callback: Callback,
    /// If the client has just registered.
    pub(super) registration: Option<Registration>,
}

impl Login {
    /// Fails if no person could log in there.
    pub(super) fn check_issuer(&self, issuer: &Issuer, record: &Record) -> Result<(), String> {
        let id = &issuer.id;
        if issuer.lists("code_challenge_methods_supported", "S256") != Some(true) {
            return Err(format!("{id} does not say that it supports PKCE with S256"));
        }
        self.endpoint(issuer, "authorization_endpoint")?;
        self.endpoint(issuer, "token_endpoint")?;
        if let Some(grant) = record.tokens.as_ref().map(|tokens| &tokens.grant)
            && (grant.client.is_given && self.given.id.as_ref() == Some(&grant.client.id))
            && (grant.issuer != *id && self.given.issuer.is_none())
        {
            let own = &grant.issuer;
            return Err(format!(
                "its issuer is now {id}, and the client is one of {own}; if that is right, log out first"
            ));
        }
        Ok(())
    }

    pub(super) fn prepare(
        &self,
        issuer: &Issuer,
        scopes: &Scopes,
        record: &Record,
    ) -> Result<Prepared, String> {
        let mut scopes = scopes.clone();
        // On its own it would take the place of the issuer's default scopes.
        if !scopes.is_empty() && issuer.lists("scopes_supported", "offline_access") == Some(true) {
            scopes.add("offline_access");
        }
        let given = self.given.client_at(issuer);
        let known = record.registration.as_ref().filter(|it| it.serves(issuer, &scopes));
        let callback = match (&self.redirect, known.and_then(|it| Callback::at(&it.redirect_uri))) {
            (Some(redirect), Some(callback)) if callback.uri == redirect.uri => callback,
            (Some(redirect), other) => {
                drop(other);
                redirect.listen()?
            }
            (None, Some(callback)) => callback,
            (None, None) => Callback::on_any_port()?,
        };
        let known = known.filter(|known| known.redirect_uri == callback.uri);
        let (mut registration, has_old_client) =
            (None, given.is_none() && known.is_some_and(|it| !it.client.is_given));
        let client = match (given, known) {
            (Some(client), _) => client,
            (None, Some(known)) => known.client.clone(),
            (None, None) => {
                registration.insert(self.register(issuer, &callback.uri, &scopes)?).client.clone()
            }
        };
        let mut pending = Pending {
            grant: self.grant_at(issuer, client, scopes)?,
            page: String::new(),
            redirect_uri: callback.uri.clone(),
            state: random_text()?,
            verifier: random_text()?,
            needs_iss: issuer.metadata["authorization_response_iss_parameter_supported"] == true,
            has_old_client,
            opened_at: now(),
            expires_at: now().saturating_add(millis(self.timeout)),
            code: None,
        };
        pending.page =
            self.page_url(&self.endpoint(issuer, "authorization_endpoint")?, &pending)?;
        Ok(Prepared { pending, callback, registration })
    }

    /// It is put together from the origin that was checked, so that a browser goes to just that.
    fn page_url(&self, endpoint: &str, pending: &Pending) -> Result<String, String> {
        let origin = self.web.check(endpoint)?.origin().to_string();
        let target = endpoint[split_url(endpoint).0.len()..].split('#').next().unwrap_or("");
        let (grant, scope) = (&pending.grant, pending.grant.scopes.to_string());
        let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(&pending.verifier));
        let mut fields = vec![
            ("response_type", "code"),
            ("client_id", &grant.client.id),
            ("redirect_uri", &pending.redirect_uri),
            ("state", &pending.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &grant.resource),
        ];
        if !scope.is_empty() {
            fields.push(("scope", &scope));
        }
        // An OpenID provider drops that scope otherwise.
        if grant.scopes.has("offline_access") && !target.contains("prompt=") {
            fields.push(("prompt", "consent"));
        }
        let joint = if target.contains('?') { '&' } else { '?' };
        let target = utf8_percent_encode(target, UNSAFE);
        Ok(format!("{origin}{target}{joint}{}", encode_form(&fields)))
    }
}

impl Pending {
    /// The code in a redirect's query, or why there will be none. `None` if it is not of this login.
    pub(super) fn read_answer(&self, query: &str) -> Option<Result<String, String>> {
        let field = |name: &str| {
            let mut fields = form_urlencoded::parse(query.as_bytes());
            fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        // Digests are compared, so that the time which that takes says nothing of the state.
        if Sha256::digest(field("state")?) != Sha256::digest(&self.state) {
            return None;
        }
        let issuer = &self.grant.issuer;
        Some(match (field("iss"), field("error"), field("code")) {
            (Some(iss), ..) if iss != *issuer => {
                Err(format!("the answer is from another issuer than {issuer}"))
            }
            (None, ..) if self.needs_iss => {
                Err(format!("the answer does not name its issuer, though {issuer} always does"))
            }
            (_, Some(error), _) => {
                let answer =
                    json!({"error": error, "error_description": field("error_description")});
                Err(format!("{issuer} refused: {}", complaint(400, &answer, &[])))
            }
            (_, None, Some(code)) if !code.is_empty() => Ok(code),
            _ => Err(format!("the answer of {issuer} has no code")),
        })
    }
}
