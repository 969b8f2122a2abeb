//! Logs in to a remote server.
//!
//! `source` decides what a request or a refusal calls for. That is a token from the `store`, a
//! refresh by `grant`, a person in a `window`, or the client's own credentials in `machine`.

mod assertion;
mod callback;
mod challenge;
mod client;
mod grant;
mod issuer;
mod machine;
mod page;
mod prompt;
mod record;
mod registration;
mod scopes;
mod source;
mod store;
mod window;

use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcploop_core::{Origin, RemoteServer};

use self::assertion::SigningKey;
use self::callback::Redirect;
pub use self::prompt::LoginPrompt;
use self::prompt::Show;
use self::scopes::Scopes;
use self::store::Store;
use super::discovery::split_url;
use super::web::Web;
use crate::Outgoing;

type Advice = Box<dyn Fn(&str) -> String + Send + Sync>;

/// Gets OAuth tokens for one remote server, once that asks for them. It keeps them in a folder,
/// which any number of processes may share.
///
/// ```no_run
/// use std::sync::Arc;
/// use mcploop_mio::{Login, RemoteServer, ServerEntry};
///
/// let url = "https://tickets.example.com/mcp";
/// let login = Login::new(url)?.folder("logins").prompt(|it| eprintln!("Open {}", it.url()));
/// let entry = ServerEntry::remote("tickets", "", RemoteServer::new(url)?).tokens(Arc::new(login));
/// # Ok::<(), mcploop_mio::Error>(())
/// ```
pub struct Login {
    url: String,
    origin: Origin,
    headers: Vec<(String, String)>,
    web: Web,
    folder: Option<PathBuf>,
    account: String,
    given: client::Given,
    scopes: Scopes,
    redirect: Option<Redirect>,
    timeout: Duration,
    prompt: Option<Box<Show>>,
    advice: Option<Advice>,
    /// With client credentials.
    machine: Option<Mutex<machine::Machine>>,
    restraint: Mutex<source::Restraint>,
}

impl Login {
    /// For the MCP server at `url`.
    pub fn new(url: &str) -> io::Result<Self> {
        let origin = RemoteServer::new(url).map_err(invalid)?.origin().clone();
        Ok(Self {
            url: url.trim().into(),
            web: Web::new(Outgoing::from_env(), &origin),
            origin,
            headers: Vec::new(),
            folder: None,
            account: String::new(),
            given: client::Given::default(),
            scopes: Scopes::default(),
            redirect: None,
            timeout: Duration::from_secs(600),
            prompt: None,
            advice: None,
            machine: None,
            restraint: Mutex::default(),
        })
    }

    /// Where logins are kept. It is made at the first one. Only client credentials need none.
    #[must_use]
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Keeps this login apart from others to the same server.
    #[must_use]
    pub fn account(self, name: &str) -> Self {
        Self { account: name.into(), ..self }
    }

    /// In place of [`Outgoing::from_env`].
    #[must_use]
    pub fn outgoing(self, outgoing: Outgoing) -> Self {
        Self { web: Web::new(outgoing, &self.origin), ..self }
    }

    /// A header that the server needs before it says where to log in. No other origin gets it.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// A client that is already registered. Without one, it registers itself.
    #[must_use]
    pub fn client(mut self, id: &str, secret: Option<&str>) -> Self {
        (self.given.id, self.given.secret) = (Some(id.into()), secret.map(String::from));
        self
    }

    /// Has the client prove itself by `private_key_jwt`, with an RSA, P-256 or P-384 key. An error
    /// is a phrase to follow the name of the key's file.
    pub fn client_key(mut self, pem: &[u8]) -> io::Result<Self> {
        self.given.key = Some(Arc::new(SigningKey::from_pem(pem).map_err(invalid)?));
        Ok(self)
    }

    /// The URL of a client ID metadata document, for an issuer that takes those.
    pub fn client_metadata_url(mut self, url: &str) -> io::Result<Self> {
        let is_tls = RemoteServer::new(url).map_err(invalid)?.origin().is_tls();
        if !is_tls || split_url(url).1.is_empty() {
            return Err(invalid("it must begin with https:// and have a path"));
        }
        self.given.metadata_url = Some(url.into());
        Ok(self)
    }

    /// Gets tokens as the [`client`](Self::client) itself, with no person, and stores none.
    #[must_use]
    pub fn client_credentials(self) -> Self {
        Self { machine: Some(Mutex::default()), ..self }
    }

    /// Uses only this issuer, so that the server cannot have the client's secret sent elsewhere.
    #[must_use]
    pub fn issuer(mut self, issuer: &str) -> Self {
        self.given.issuer = Some(issuer.into());
        self
    }

    /// Asks for these scopes at first, in place of those that the server names. Spaces part them.
    #[must_use]
    pub fn scope(self, scope: &str) -> Self {
        Self { scopes: Scopes::parse(scope), ..self }
    }

    /// Where the browser comes back to: `http`, on loopback. By default that is
    /// `http://127.0.0.1:PORT/callback`, with a port that is free.
    pub fn redirect_uri(self, uri: &str) -> io::Result<Self> {
        Ok(Self { redirect: Some(Redirect::parse(uri).map_err(invalid)?), ..self })
    }

    /// How long a person may take. The default is 10 minutes.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Lets it ask a person, whom `show` sends to the issuer's page. That must not wait. Without
    /// this, only a stored login is used.
    #[must_use]
    pub fn prompt(self, show: impl Fn(&LoginPrompt<'_>) + Send + Sync + 'static) -> Self {
        Self { prompt: Some(Box::new(show)), ..self }
    }

    /// Ends each error that a new login would mend. `advise` gets the scopes to ask for, or nothing
    /// if the usual ones will do.
    #[must_use]
    pub fn advice(self, advise: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { advice: Some(Box::new(advise)), ..self }
    }

    /// Logs in now, in place of any stored login, and blocks until that is done. A browser on another
    /// machine cannot come back here, so the address at which it ends may come from `pasted`.
    pub fn log_in(&self, pasted: Option<&Receiver<String>>) -> io::Result<()> {
        self.log_in_anew(pasted).map_err(|why| io::Error::other(as_text(&why)))
    }

    /// Forgets the stored login, and asks its issuer to revoke it. It returns whether there was one.
    /// If it is not revoked, that is logged.
    pub fn log_out(&self) -> io::Result<bool> {
        self.forget().map_err(|why| io::Error::other(as_text(&why)))
    }

    /// Lets no login of this process begin a refresh any more, and blocks while one is at it, for 10 s
    /// at most. Call it before exiting: the old refresh token is spent by then, and the new one would
    /// be lost.
    pub fn finish_refreshes() {
        *source::IS_ENDING.write().unwrap_or_else(PoisonError::into_inner) = true;
    }

    fn store(&self) -> Result<Store, String> {
        let folder = self.folder.as_ref().ok_or("there is no folder to keep a login in")?;
        let query = self.url.split('#').next().and_then(|url| url.split_once('?'));
        let (path, query) = (split_url(&self.url).1, query.map_or("", |(_, query)| query));
        Ok(Store::new(folder, &format!("{}{path}?{query}\n{}", self.origin, self.account)))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Login({})", self.origin)
    }
}

fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.to_string())
}

/// An error may quote a peer, and ends up on terminals.
fn as_text(why: &str) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() || c.is_alphanumeric();
    why.chars().take(1000).map(|c| if is_plain(c) { c } else { ' ' }).collect()
}

/// Milliseconds since 1970. Other processes must be able to read a time, so it is the wall clock's.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn random_text() -> Result<String, String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|why| format!("there are no random numbers: {why}"))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
