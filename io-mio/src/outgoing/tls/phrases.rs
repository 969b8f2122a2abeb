//! Why TLS with a server failed, in plain words. Nothing that the server wrote is quoted.

use std::fmt::Debug;
use std::io::{self, ErrorKind};

use rustls::{AlertDescription, CertificateError, Error};

/// `None` if TLS has nothing to add to the system's words.
pub(in crate::outgoing) fn explain(error: &io::Error, is_handshake: bool) -> Option<String> {
    let Some(cause) = crate::tls::cause(error) else {
        let is_cut = matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        let phrase = "it hung up during the TLS handshake; it may not speak TLS on that port";
        return (is_handshake && is_cut).then(|| phrase.into());
    };
    Some(match cause {
        Error::InvalidCertificate(fault) => of_certificate(fault),
        Error::InvalidMessage(_) if is_handshake => {
            "it does not speak TLS on that port; its URL may need http://".into()
        }
        Error::AlertReceived(AlertDescription::CertificateRequired) => {
            "it wants a client certificate, and none can be given".into()
        }
        Error::AlertReceived(AlertDescription::NoApplicationProtocol) => {
            "it does not speak HTTP/1.1".into()
        }
        Error::AlertReceived(AlertDescription::ProtocolVersion) | Error::PeerIncompatible(_) => {
            "it has neither TLS 1.2 nor 1.3 with a cipher that is safe".into()
        }
        Error::AlertReceived(alert) => {
            format!("it ended TLS with alert {} ({})", u8::from(*alert), in_words(alert))
        }
        Error::PeerMisbehaved(how) => format!("it broke the rules of TLS ({})", in_words(how)),
        Error::General(text) => format!("TLS failed: {text}"),
        other => format!("TLS failed ({})", in_words(other)),
    })
}

fn of_certificate(fault: &CertificateError) -> String {
    use CertificateError::*;
    match fault {
        // Another CA of the same name leads to a bad signature, or to one for another kind of key.
        UnknownIssuer | BadSignature | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "its certificate is from an unknown issuer; to trust it, \
            give the issuer's certificate, or a self-signed one itself, as a CA file (--ca-file)"
                .into()
        }
        Expired | ExpiredContext { .. } => "its certificate has expired".into(),
        NotValidYet | NotValidYetContext { .. } => {
            "its certificate is not valid yet, by this machine's clock".into()
        }
        NotValidForNameContext { expected, presented } if presented.is_empty() => {
            format!("its certificate has no subjectAltName, and needs {} there", expected.to_str())
        }
        NotValidForNameContext { expected, .. } => {
            format!("its certificate is for another name than {}", expected.to_str())
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "its certificate is not one for a server".into()
        }
        UnsupportedSignatureAlgorithmContext { .. } => {
            "its certificate is signed with an algorithm that is unsafe or unknown".into()
        }
        Other(other) => match other.0.downcast_ref() {
            // `openssl x509 -req` makes those, unless it is given an extension.
            Some(webpki::Error::UnsupportedCertVersion) => {
                "its certificate has no subjectAltName, and is not X.509 version 3".into()
            }
            _ => format!("its certificate is not valid ({})", in_words(&other.0)),
        },
        other => format!("its certificate is not valid ({})", in_words(other)),
    }
}

/// The name of a variant, without its fields. rustls and webpki display most errors as `Debug` does.
fn in_words(variant: &dyn Debug) -> String {
    let mut words = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric) {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words.trim_end_matches(" context").into()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::OtherError;
    use rustls::pki_types::CertificateDer;
    use rustls::server::ParsedCertificate;

    use super::*;

    /// rustls would not present one, so no mock server can.
    #[test]
    fn a_certificate_of_version_1_is_told_what_it_lacks() {
        // Its signed part has a serial number where the version would be.
        let der = CertificateDer::from_slice(b"\x30\x0a\x30\x03\x02\x01\x01\x30\x00\x03\x01\x00");
        let error = io::Error::other(ParsedCertificate::try_from(&der).err().unwrap());
        let expected = "its certificate has no subjectAltName, and is not X.509 version 3";
        assert_eq!(explain(&error, true).unwrap(), expected);
    }

    #[test]
    fn a_trusted_namesake_with_another_kind_of_key_leaves_the_issuer_unknown() {
        let fault = CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext {
            signature_algorithm_id: vec![6, 8, 42],
            public_key_algorithm_id: vec![6, 9, 42],
        };
        assert_eq!(of_certificate(&fault), of_certificate(&CertificateError::UnknownIssuer));
    }

    #[test]
    fn an_error_with_no_phrase_of_its_own_is_named_in_words() {
        let of_webpki = OtherError(Arc::new(webpki::Error::NameConstraintViolation));
        let unexpected =
            Error::InappropriateMessage { expect_types: Vec::new(), got_type: 99.into() };
        for (error, expected) in [
            (CertificateError::BadEncoding.into(), "its certificate is not valid (bad encoding)"),
            (
                CertificateError::Other(of_webpki).into(),
                "its certificate is not valid (name constraint violation)",
            ),
            (Error::AlertReceived(40.into()), "it ended TLS with alert 40 (handshake failure)"),
            (unexpected, "TLS failed (inappropriate message)"),
        ] {
            assert_eq!(explain(&io::Error::other(error), true).unwrap(), expected);
        }
    }
}
