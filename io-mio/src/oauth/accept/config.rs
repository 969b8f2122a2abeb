//! Which issuer's tokens are accepted, and how they are read.

use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

use mcploop_core::RemoteServer;

use crate::oauth::web::Web;
use crate::outgoing::Outgoing;

/// An [`Issuer`](super::Issuer)'s settings. Start from [`IssuerConfig::new`] and set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct IssuerConfig {
    /// Exactly as its tokens have it in `iss`. It must be `https`, or on loopback.
    pub url: String,
    /// Values of `aud` that are good on every route, as the public URL is. A route's own URL is
    /// good on that route.
    pub audiences: Vec<String>,
    /// A token that lacks one of these gets 403.
    pub required_scopes: Vec<String>,
    /// More scopes that clients are told to ask for. `URI/NAME` takes the place of a required `NAME`.
    pub asked_scopes: Vec<String>,
    /// The principal is `oauth:` and this claim's value. A name with dots may be a path.
    pub principal_claim: String,
    /// The claim that lists the caller's groups. A name with dots may be a path.
    pub groups_claim: String,
    /// How far the issuer's clock may be off.
    pub leeway: Duration,
    /// The client id and secret with which to ask about tokens that are no JWTs (RFC 7662).
    /// Without them, those are refused.
    pub introspection_client: Option<(String, String)>,
    /// Where to ask, if the issuer's metadata does not say.
    pub introspection_url: Option<String>,
    /// How the issuer is reached.
    pub outgoing: Outgoing,
}

impl IssuerConfig {
    /// The claims `sub` and `groups`, a leeway of 30 s, and [`Outgoing::from_env`].
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            audiences: Vec::new(),
            required_scopes: Vec::new(),
            asked_scopes: Vec::new(),
            principal_claim: "sub".into(),
            groups_claim: "groups".into(),
            leeway: Duration::from_secs(30),
            introspection_client: None,
            introspection_url: None,
            outgoing: Outgoing::from_env(),
        }
    }

    /// Fails where [`Issuer::new`](super::Issuer::new) would, for these settings. Nothing is sent.
    pub fn check(&self) -> io::Result<()> {
        self.web().map(drop)
    }

    /// Entra has a client ask for `api://ID/NAME`, and puts `NAME` in the token.
    pub(super) fn scopes_to_ask_for(&self) -> Vec<String> {
        let mut scopes = self.asked_scopes.clone();
        for required in &self.required_scopes {
            let short = |it: &String| it.rsplit('/').next() == Some(required);
            if !scopes.iter().any(|it| it == required || short(it)) {
                scopes.push(required.clone());
            }
        }
        scopes
    }

    /// The way to the issuer, if the settings are good.
    pub(super) fn web(&self) -> io::Result<Web> {
        let invalid = |why: String| io::Error::new(ErrorKind::InvalidInput, why);
        let mut scopes = self.required_scopes.iter().chain(&self.asked_scopes);
        if let Some(scope) = scopes.find(|scope| !is_scope(scope)) {
            return Err(invalid(format!("{scope:?} is no scope: it must be one word of ASCII")));
        }
        self.reach().map_err(|why| invalid(format!("the issuer cannot be used: {why}")))
    }

    fn reach(&self) -> Result<Web, String> {
        let url = &self.url;
        let server = RemoteServer::new(url).map_err(|why| why.to_string())?;
        if url.contains(['?', '#', '@']) || url.contains(char::is_whitespace) {
            return Err("its URL must have no user, query, fragment or space".into());
        }
        if let Some((issuer, _)) = url.split_once("/.well-known/") {
            return Err(format!("that is the URL of a document; give its own, such as {issuer}"));
        }
        let web = Web::new(self.outgoing.clone(), server.origin());
        web.check(url)?;
        if let Some(url) = &self.introspection_url {
            self.introspection_client
                .as_ref()
                .ok_or("introspection needs a client id and secret")?;
            web.check(url).map_err(|why| format!("for introspection, {why}"))?;
        }
        self.outgoing.check(&server).map_err(|why| why.to_string())?;
        Ok(web)
    }
}

/// As RFC 6749, 3.3 has it.
fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic() && !b"\"\\".contains(&it))
}

impl fmt::Debug for IssuerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("IssuerConfig").field("url", &self.url).finish_non_exhaustive()
    }
}
