//! The certificate and key that a listener presents, and what can be wrong with them.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use mcploop_core::Time;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, Error, RootCertStore, ServerConfig};

use super::pem::{Pem, invalid, read_file};
use crate::clock::wall_time;

/// A certificate, its chain and its key, for [`Runner::listen_tls`](crate::Runner::listen_tls).
///
/// Clones share them. So keep one, and any thread can [`replace`](Self::replace) a certificate
/// that has been renewed.
#[derive(Clone)]
pub struct TlsIdentity(Arc<Mutex<Current>>);

#[derive(Clone)]
struct Current {
    config: Arc<ServerConfig>,
    certificate: CertificateDer<'static>,
    /// By the wall clock.
    valid_from: Time,
    valid_until: Time,
    has_reported_expiry: bool,
}

impl TlsIdentity {
    /// Reads two PEM files, which may be the same one: the certificate followed by its chain, and
    /// its key with no passphrase.
    ///
    /// An error is one line that names the file and the cause. A certificate that has expired is
    /// one. A certificate that is not valid yet is not, since a clock that is behind explains that.
    pub fn from_files(certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        Self::read(certificate.as_ref(), key.as_ref())
    }

    /// Like [`from_files`](Self::from_files), for what the files would hold.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> io::Result<Self> {
        Self::new(
            (&Pem::new(certificate), "the certificate's PEM"),
            (&Pem::new(key), "the key's PEM"),
        )
    }

    /// Presents `new` on the connections that follow. Open ones go on as they are.
    ///
    /// It refuses to give up a certificate that is valid for one that is not valid yet.
    pub fn replace(&self, new: &Self) -> io::Result<()> {
        let (new, now) = (new.lock().clone(), wall_time());
        let mut current = self.lock();
        if now < new.valid_from && (current.valid_from..=current.valid_until).contains(&now) {
            let from = date(new.valid_from);
            return Err(invalid(format!("the new certificate is not valid until {from}")));
        }
        *current = new;
        Ok(())
    }

    /// Whether the certificate is for `host`: a DNS name, or an IP address with no brackets.
    // This and the next are for the command's banner and warnings.
    #[doc(hidden)]
    pub fn is_for(&self, host: &str) -> bool {
        check_name(&self.lock().certificate, host).is_ok()
    }

    /// Why a client that calls one of `hosts` would refuse the certificate now, a line for each
    /// reason. Whether it trusts the issuer is not known here.
    #[doc(hidden)]
    pub fn objections(&self, hosts: &[&str]) -> Vec<String> {
        let Current { certificate, valid_from, valid_until, .. } = self.lock().clone();
        let (now, mut objections) = (wall_time(), Vec::new());
        if now < valid_from {
            let from = date(valid_from);
            objections.push(format!("the certificate is not valid until {from}, by this clock"));
        }
        if now > valid_until {
            objections.push(format!("the certificate expired on {}", date(valid_until)));
        }
        for host in hosts {
            if let Err(names) = check_name(&certificate, host) {
                objections.push(format!("the certificate is not for {host}: {names}"));
            }
        }
        objections
    }

    /// For a new connection. The first that finds the certificate expired says so.
    pub(super) fn config(&self) -> Arc<ServerConfig> {
        let mut current = self.lock();
        if wall_time() > current.valid_until && !current.has_reported_expiry {
            current.has_reported_expiry = true;
            let on = date(current.valid_until);
            log::error!("the certificate expired on {on}, so clients will refuse it");
        }
        current.config.clone()
    }

    fn read(certificate: &Path, key: &Path) -> io::Result<Self> {
        let chain = Pem::new(&read_file(certificate)?);
        // A pipe can be read only once.
        let apart = if key == certificate { None } else { Some(Pem::new(&read_file(key)?)) };
        let names = (certificate.to_string_lossy(), key.to_string_lossy());
        Self::new((&chain, &names.0), (apart.as_ref().unwrap_or(&chain), &names.1))
    }

    /// Each text comes with what an error is to call it.
    fn new((chain, chain_name): (&Pem, &str), (key, key_name): (&Pem, &str)) -> io::Result<Self> {
        let in_chain = |why: &str| invalid(format!("{chain_name} {why}"));
        let in_key = |why: &str| invalid(format!("{key_name} {why}"));
        if chain.has_key() && !chain.has_certificate() && key.has_certificate() {
            return Err(in_chain(&format!(
                "has the key and {key_name} the certificate: swap them"
            )));
        }
        let (chain, key) = (chain.certificates().map_err(in_chain)?, key.key().map_err(in_key)?);
        let provider = super::provider();
        let key = provider.key_provider.load_private_key(key).map_err(|_| in_key(UNUSABLE_KEY))?;
        let has_key = |certificate: &CertificateDer<'_>| {
            let parsed = ParsedCertificate::try_from(certificate);
            parsed.is_ok_and(|parsed| Some(parsed.subject_public_key_info()) == key.public_key())
        };
        let certificate = chain[0].clone();
        let (valid_from, valid_until) = validity(&certificate).ok_or_else(|| in_chain(UNUSABLE))?;
        match chain.iter().position(has_key) {
            Some(0) => {}
            Some(_) => return Err(in_chain("must have the server's own certificate first")),
            None => {
                return Err(in_key(&format!("is not the key of the certificate in {chain_name}")));
            }
        }
        if wall_time() > valid_until {
            return Err(in_chain(&format!(
                "has a certificate that expired on {}",
                date(valid_until)
            )));
        }
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        let (config, has_reported_expiry) = (Arc::new(config), false);
        let current = Current { config, certificate, valid_from, valid_until, has_reported_expiry };
        Ok(Self(Arc::new(Mutex::new(current))))
    }

    /// Nothing that can wait is done under it.
    fn lock(&self) -> MutexGuard<'_, Current> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for TlsIdentity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TlsIdentity").finish_non_exhaustive()
    }
}

const UNUSABLE_KEY: &str = "has a key that is damaged, or none of these kinds: \
    RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, Ed25519";
const UNUSABLE: &str = "has a certificate that is damaged, or not X.509 version 3 \
    (it needs a subjectAltName)";

/// rustls tells a certificate's dates only in its objections, so it is asked about two times at
/// which none is valid. It looks at the dates before the issuer.
fn validity(certificate: &CertificateDer<'_>) -> Option<(Time, Time)> {
    let (parsed, roots) = (ParsedCertificate::try_from(certificate).ok()?, RootCertStore::empty());
    let objection_at = |seconds| {
        let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &[], time, &[]) {
            Err(Error::InvalidCertificate(objection)) => Some(objection),
            _ => None,
        }
    };
    let from = match objection_at(0) {
        Some(CertificateError::NotValidYetContext { not_before, .. }) => not_before.as_secs(),
        _ => 0,
    };
    let CertificateError::ExpiredContext { not_after, .. } = objection_at(u64::MAX)? else {
        return None;
    };
    let time = |seconds| Time::ZERO + Duration::from_secs(seconds);
    Some((time(from), time(not_after.as_secs())))
}

/// The error says which names the certificate does have.
fn check_name(certificate: &CertificateDer<'_>, host: &str) -> Result<(), String> {
    let name = ServerName::try_from(host).map_err(|_| "no certificate can name that")?;
    let outcome = ParsedCertificate::try_from(certificate);
    let presented = match outcome.and_then(|parsed| verify_server_name(&parsed, &name)) {
        Ok(()) => return Ok(()),
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
            presented,
            ..
        })) => presented,
        Err(_) => Vec::new(),
    };
    // Each is like `DnsName("mcp.example")`.
    let names = presented.iter().filter_map(|name| name.split(['(', ')']).nth(1));
    match names.map(|name| name.trim_matches('"')).collect::<Vec<_>>().as_slice() {
        [] => Err("it has no subjectAltName".into()),
        names @ [_, _, _, _, _, _, ..] => {
            Err(format!("it names {} and more", names[..5].join(", ")))
        }
        names => Err(format!("it names {}", names.join(", "))),
    }
}

fn date(time: Time) -> String {
    time.to_rfc3339().replace(".000Z", "Z")
}
