//! Accepts the access tokens of an identity provider.
//!
//! `checker` has the threads and the one lock. The parts that it uses have no clock, and only
//! `published` and `introspect` make requests.

mod cache;
mod checker;
mod claims;
mod config;
mod introspect;
mod jwt;
mod lane;
mod published;

use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use mcploop_core::{Applicant, Config, ProtectedResource};

use self::checker::Checker;
pub use self::config::IssuerConfig;

const MOST_QUEUED: usize = 1024;

/// An identity provider whose access tokens are accepted. Clones share its keys and its cache.
///
/// A token's principal is `oauth:` and its `sub`, or `oauth-client:` and its `client_id` if it has
/// none. Its [`Grant`](crate::Grant) has the scopes, groups and claims. For a list of tokens beside
/// it, set [`Authentication::TokensOrHost`](crate::Authentication).
///
/// ```no_run
/// use mcploop_mio::{App, Config, Issuer, IssuerConfig, Runner};
///
/// let mut config = Config::default();
/// config.public_url = Some("https://mcp.example.com".parse()?);
/// let issuer = Issuer::new(IssuerConfig::new("https://id.example.com/realms/staff"), &mut config)?;
/// let app: App = App::new("notes", "1.0.0").authenticator(move |_, it| issuer.check(it));
/// let runner = Runner::new(app, config)?;
/// # Ok::<(), mcploop_mio::Error>(())
/// ```
#[derive(Clone)]
pub struct Issuer(Arc<Checker>);

impl Issuer {
    /// Has `server` publish the metadata that leads clients to the issuer, for which it needs a
    /// [`public_url`](Config::public_url). It does not wait for the issuer, which may be down.
    pub fn new(mut config: IssuerConfig, server: &mut Config) -> io::Result<Self> {
        let Some(public_url) = server.public_url.as_ref().map(|url| url.as_str().to_owned()) else {
            let why = "tokens are for a URL, so `Config::public_url` is needed";
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        };
        let web = config.web()?;
        let mut resource = ProtectedResource::new(format!("{public_url}/mcp"), &config.url);
        resource.scopes = config.scopes_to_ask_for();
        server.protected_resource = Some(resource);
        config.audiences.push(public_url);
        // Past `calls` undecided requests all get 503, so the four queues must stay well below it.
        let most_jobs = (server.limits.calls / 8).clamp(1, MOST_QUEUED);
        Ok(Self(Checker::start(config, web, most_jobs)))
    }

    /// Gives the verdict: at once for a token that is known, and else from a worker thread. It never
    /// waits, so it is for an [authenticator](crate::App::authenticator).
    pub fn check(&self, applicant: Applicant) {
        self.0.check(applicant);
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Issuer")
    }
}
