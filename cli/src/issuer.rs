//! The `--oauth-*` flags, with which `serve` and `demo` accept an identity provider's tokens.

// Without the feature the flags are only read, to be refused.
#![cfg_attr(not(feature = "oauth"), allow(dead_code, unused_imports))]

use std::path::PathBuf;
use std::time::Duration;

use mcploop_mio::{Applicant, Config, Outgoing};

use crate::flags::Flag;
use crate::remote::parse_secret;
use crate::units::parse_duration;
use crate::{Failure, text_file, usage_error};

/// How the principals of an issuer's tokens begin, and the rights that are for their roles.
const PREFIXES: [&str; 4] = ["oauth:", "oauth-client:", "scope:", "group:"];
const MOST_LEEWAY: Duration = Duration::from_secs(600);

/// Decides on the requests that have no token of `--token-file`.
pub type Authenticator = Box<dyn Fn(Applicant) + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct IssuerFlags {
    url: Option<String>,
    audiences: Vec<String>,
    required_scopes: Vec<String>,
    asked_scopes: Vec<String>,
    principal_claim: Option<String>,
    groups_claim: Option<String>,
    leeway: Option<Duration>,
    introspection_url: Option<String>,
    introspection_id: Option<String>,
    pub introspection_secret_file: Option<PathBuf>,
    /// One of the flags that were given.
    given: Option<String>,
}

impl IssuerFlags {
    /// Takes a flag that begins with `--oauth-`.
    pub fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        self.given = Some(flag.name.into());
        match flag.name {
            "--oauth-issuer" => self.url = Some(flag.value(parse_text)?),
            "--oauth-audience" => self.audiences.extend(flag.value(parse_list)?),
            "--oauth-scope" => self.required_scopes.extend(flag.value(parse_list)?),
            "--oauth-ask-scope" => self.asked_scopes.extend(flag.value(parse_list)?),
            "--oauth-principal-claim" => self.principal_claim = Some(flag.value(parse_text)?),
            "--oauth-groups-claim" => self.groups_claim = Some(flag.value(parse_text)?),
            "--oauth-leeway" => self.leeway = Some(flag.value(parse_leeway)?),
            "--oauth-introspection-url" => self.introspection_url = Some(flag.value(parse_text)?),
            "--oauth-introspection-id" => self.introspection_id = Some(flag.value(parse_text)?),
            "--oauth-introspection-secret-file" => {
                self.introspection_secret_file = Some(flag.path()?)
            }
            _ => return Err(flag.unknown()),
        }
        Ok(())
    }

    pub fn has_issuer(&self) -> bool {
        self.url.is_some()
    }
}

#[cfg(feature = "oauth")]
impl IssuerFlags {
    /// Says what is wrong with the flags, and sends nothing.
    pub fn check(&self, server: &Config, outgoing: &Outgoing) -> Result<(), Failure> {
        self.config(server, outgoing).map(drop)
    }

    /// Has `server` publish the metadata, if there is an issuer.
    pub fn start(
        &self,
        server: &mut Config,
        outgoing: &Outgoing,
    ) -> Result<Option<Authenticator>, Failure> {
        let Some(config) = self.config(server, outgoing)? else { return Ok(None) };
        let issuer = mcploop_mio::Issuer::new(config, server)?;
        Ok(Some(Box::new(move |applicant| issuer.check(applicant))))
    }

    fn config(
        &self,
        server: &Config,
        outgoing: &Outgoing,
    ) -> Result<Option<mcploop_mio::IssuerConfig>, Failure> {
        let Some(flag) = &self.given else { return Ok(None) };
        let url =
            self.url.as_ref().ok_or_else(|| usage_error(format!("{flag} needs --oauth-issuer")))?;
        if server.public_url.is_none() {
            return Err(usage_error(
                "--oauth-issuer needs --public-url, the URL that tokens are for",
            ));
        }
        let mut config = mcploop_mio::IssuerConfig::new(url);
        config.audiences = self.audiences.clone();
        config.required_scopes = self.required_scopes.clone();
        config.asked_scopes = self.asked_scopes.clone();
        config.principal_claim = self.principal_claim.clone().unwrap_or(config.principal_claim);
        config.groups_claim = self.groups_claim.clone().unwrap_or(config.groups_claim);
        config.leeway = self.leeway.unwrap_or(config.leeway);
        config.outgoing = outgoing.clone();
        config.introspection_url = self.introspection_url.clone();
        config.introspection_client = match (
            &self.introspection_id,
            &self.introspection_secret_file,
        ) {
            (Some(id), Some(file)) => Some((id.clone(), text_file::parse(file, parse_secret)?)),
            (None, None) => None,
            _ => {
                return Err(usage_error(
                    "--oauth-introspection-id and --oauth-introspection-secret-file need each other",
                ));
            }
        };
        config.check().map_err(|why| usage_error(why.to_string()))?;
        Ok(Some(config))
    }
}

#[cfg(not(feature = "oauth"))]
impl IssuerFlags {
    pub fn check(&self, _: &Config, _: &Outgoing) -> Result<(), Failure> {
        let Some(flag) = &self.given else { return Ok(()) };
        let advice = "build it without --no-default-features";
        Err(format!("{flag} needs OAuth, and this mcploop was built without it: {advice}").into())
    }

    pub fn start(
        &self,
        server: &mut Config,
        outgoing: &Outgoing,
    ) -> Result<Option<Authenticator>, Failure> {
        self.check(server, outgoing).map(|()| None)
    }
}

/// Whether a name of a principal, or of an entry of the rights, is for an issuer's tokens.
pub fn is_issuers(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// An empty value is usually a variable that failed to expand.
fn parse_text(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it is empty")
}

fn parse_list(text: &str) -> Result<Vec<String>, &'static str> {
    let text = parse_text(text)?;
    Ok(text.split([',', ' ']).filter(|item| !item.is_empty()).map(String::from).collect())
}

fn parse_leeway(text: &str) -> Result<Duration, String> {
    let leeway = parse_duration(text).map_err(|why| why.to_string())?;
    if leeway > MOST_LEEWAY { Err("expected 10m at most".into()) } else { Ok(leeway) }
}
