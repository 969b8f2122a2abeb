//! Connections to remote servers: it carries out what an [`HttpClient`](mcploop_core::HttpClient)
//! asks. A connection passes `names`, `race`, `tunnel` and `tls`, in the order that `opening` keeps.

mod names;
mod network;
mod no_proxy;
mod opening;
mod proxy;
mod race;
mod single;
mod stream;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod tokens;
mod tunnel;

use std::io::{self, ErrorKind};
use std::path::Path;

use mcploop_core::RemoteServer;

pub(crate) use self::network::Network;
use self::proxy::Proxies;
#[cfg(feature = "oauth")]
pub(crate) use self::single::Response;
use self::tls::Trust;
pub use self::tokens::TokenSource;

/// How remote servers are reached: through which proxy, and trusting which certificates.
///
/// An `https` server needs the cargo feature `tls`. Its certificate is always verified, against the
/// system's roots and those of [`ca_file`](Self::ca_file). `SSL_CERT_FILE` and `SSL_CERT_DIR` take
/// the place of the system's. These are read at the first connection, and clones share them.
///
/// ```no_run
/// use mcploop_mio::{BridgeConfig, Outgoing, RemoteServer, ServerEntry, Supervisor};
///
/// let tickets = RemoteServer::new("https://tickets.example.com/mcp")?;
/// let servers = [ServerEntry::remote("tickets", "", tickets)];
/// let supervisor = Supervisor::with_servers(servers, BridgeConfig::default())
///     .outgoing(Outgoing::from_env().ca_file("company-ca.pem")?);
/// # Ok::<(), mcploop_mio::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Outgoing {
    proxies: Proxies,
    trust: Trust,
}

impl Outgoing {
    /// Uses no proxy, whatever the environment says.
    pub fn direct() -> Self {
        Self { proxies: Proxies::default(), trust: Trust::default() }
    }

    /// Takes the [`proxy`](Self::proxy) from `HTTPS_PROXY`, or else `ALL_PROXY`, and its exceptions
    /// from `NO_PROXY`. A name in lower case goes before the same in upper case.
    ///
    /// An `http` server is never reached through a proxy. Where `HTTP_PROXY` or `ALL_PROXY` would
    /// apply to one, a warning says so.
    pub fn from_env() -> Self {
        let read = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Self { proxies: Proxies::from_variables(read), ..Self::direct() }
    }

    /// Reaches `https` servers through the HTTP proxy at `url`, with CONNECT. That is
    /// `[http://][USER:PASSWORD@]HOST[:PORT]`. Anything else is an error for each server that needs
    /// the proxy, and for no other.
    ///
    /// `no_proxy` lists the exceptions, with commas: `*`, a domain with all below it, an address or
    /// a CIDR range. A domain or an address may have a port. Loopback is always an exception.
    #[must_use]
    pub fn proxy(self, url: &str, no_proxy: &str) -> Self {
        Self { proxies: Proxies::given(url, no_proxy), ..self }
    }

    /// Also trusts the certificates in this PEM file, which is read now. It may hold a server's own
    /// certificate, if that is self-signed. It fails without the cargo feature `tls`.
    pub fn ca_file(self, path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { trust: self.trust.with_file(path.as_ref())?, ..self })
    }

    /// Fails if no connection to `server` could ever be made: it needs TLS and this build has none,
    /// or it needs a proxy that cannot be used. Nothing is sent.
    pub fn check(&self, server: &RemoteServer) -> io::Result<()> {
        let refuse = |why| io::Error::new(ErrorKind::InvalidInput, why);
        if server.origin().is_tls() {
            tls::check(server.origin().host()).map_err(refuse)?;
        }
        self.proxies.choose(server.origin()).map(drop).map_err(refuse)
    }
}

/// The system's words, as part of a sentence: "connection refused".
fn phrase(error: &io::Error) -> String {
    use io::ErrorKind::{ConnectionAborted, ConnectionRefused, ConnectionReset};
    // Windows has a long sentence for each of these, in the user's language.
    if cfg!(windows)
        && error.raw_os_error().is_some()
        && matches!(error.kind(), ConnectionAborted | ConnectionRefused | ConnectionReset)
    {
        return error.kind().to_string();
    }
    let text = error.to_string();
    let mut text = text.split(" (os error ").next().unwrap_or_default().to_owned();
    if error.raw_os_error().is_some() {
        text.make_ascii_lowercase();
        text.truncate(text.trim_end_matches('.').len());
    }
    text
}

pub(crate) fn no_thread(error: &io::Error) -> String {
    format!("no worker thread could be started ({})", phrase(error))
}
