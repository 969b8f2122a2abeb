//! Who mcploop is to an issuer, and how it proves that.

use std::sync::Arc;

use super::Login;
use super::assertion::SigningKey;
use super::issuer::Issuer;
use super::record::{Client, Grant};
use crate::outgoing::Response;

pub(super) const NONE: &str = "none";
pub(super) const BASIC: &str = "client_secret_basic";
pub(super) const POST: &str = "client_secret_post";
const JWT: &str = "private_key_jwt";
pub(super) const METHODS: &str = "token_endpoint_auth_methods_supported";

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// What the user has said of the client.
#[derive(Default)]
pub(super) struct Given {
    pub(super) id: Option<String>,
    pub(super) secret: Option<String>,
    pub(super) key: Option<Arc<SigningKey>>,
    pub(super) metadata_url: Option<String>,
    pub(super) issuer: Option<String>,
}

impl Given {
    /// `None` if it has to register.
    pub(super) fn client_at(&self, issuer: &Issuer) -> Option<Client> {
        let takes_documents = issuer.metadata["client_id_metadata_document_supported"] == true;
        let id = match (&self.id, &self.metadata_url) {
            (Some(id), _) => id,
            (None, Some(url)) if takes_documents => url,
            _ => return None,
        };
        let method = match (&self.key, &self.secret) {
            (Some(_), _) => JWT,
            (None, Some(_)) => method_for_secret(issuer),
            (None, None) => NONE,
        };
        let secret = self.secret.clone();
        Some(Client { id: id.clone(), secret, method: method.into(), is_given: self.id.is_some() })
    }
}

/// Basic is what every issuer must take, unless it says otherwise.
pub(super) fn method_for_secret(issuer: &Issuer) -> &'static str {
    match (issuer.lists(METHODS, BASIC), issuer.lists(METHODS, POST)) {
        (Some(false), Some(true)) => POST,
        _ => BASIC,
    }
}

impl Login {
    /// The one that is given now may have replaced the one that was stored.
    pub(super) fn secret_of<'a>(&'a self, client: &'a Client) -> Option<&'a str> {
        match &self.given.secret {
            Some(secret) if self.given.id.as_ref() == Some(&client.id) => Some(secret),
            _ => client.secret.as_deref(),
        }
    }

    /// Posts a form as the client of `grant`.
    pub(super) fn post_as_client(
        &self,
        grant: &Grant,
        url: &str,
        fields: &[(&str, &str)],
    ) -> Result<Response, String> {
        let (client, mut fields) = (&grant.client, fields.to_vec());
        let assertion;
        match (client.method.as_str(), self.secret_of(client)) {
            (JWT, _) => {
                let key = self.given.key.as_ref();
                let key = key.ok_or("the login was made with a client key, and none is given")?;
                assertion = key.assertion(&client.id, &grant.issuer)?;
                fields.push(("client_assertion_type", ASSERTION_TYPE));
                fields.push(("client_assertion", &assertion));
            }
            (BASIC, Some(secret)) => {
                return self.web.post_form(url, Some((&client.id, secret)), &fields);
            }
            (POST, Some(secret)) => fields.push(("client_secret", secret)),
            _ => {}
        }
        fields.push(("client_id", &client.id));
        self.web.post_form(url, None, &fields)
    }
}
