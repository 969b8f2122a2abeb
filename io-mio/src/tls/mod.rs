//! TLS, as a server and as a client. All of the protocol and its cryptography is rustls's.

mod failures;
mod identity;
mod incoming;
mod pem;
mod stream;

use std::io;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use self::identity::TlsIdentity;
pub(crate) use self::incoming::encryption;
#[cfg(feature = "oauth")]
pub(crate) use self::pem::private_key;
#[cfg(feature = "bridge")]
pub(crate) use self::pem::read_certificates;
pub(crate) use self::stream::TlsStream;

/// Named outright, since rustls has no default in a program that also links another.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// What TLS objected to, if it was not the socket that failed.
pub(crate) fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
