//! What the log says of a handshake that has failed.

use std::io;

use rustls::{AlertDescription, Error, PeerIncompatible};

pub(super) fn describe(error: &io::Error) -> String {
    use AlertDescription::*;
    let phrase = match super::cause(error) {
        None => "the client hung up, as some do when they refuse the certificate",
        Some(Error::AlertReceived(UnknownCA)) => {
            "the client does not trust the certificate's issuer, or the chain is incomplete"
        }
        Some(Error::AlertReceived(CertificateExpired)) => {
            "the client finds the certificate expired, or not valid yet"
        }
        Some(Error::AlertReceived(BadCertificate | CertificateUnknown)) => {
            "the client refuses the certificate, perhaps for its names"
        }
        Some(Error::PeerIncompatible(
            PeerIncompatible::Tls12NotOffered
            | PeerIncompatible::SignatureAlgorithmsExtensionRequired,
        )) => "the client offers neither TLS 1.2 nor 1.3",
        Some(Error::NoApplicationProtocol) => "the client does not offer HTTP/1.1",
        Some(Error::InvalidMessage(_)) => "the client sent what is not TLS",
        Some(other) => return other.to_string(),
    };
    phrase.into()
}
