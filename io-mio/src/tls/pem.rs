//! Certificates and keys, from files as people save them. No error quotes one, since it may hold a
//! key.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A system's whole bundle of roots is a quarter of a MiB, but `/dev/zero` has no end.
const LARGEST_FILE: u64 = 16 << 20;

/// The certificates of a file, in its order. There is at least one. An error names the file.
#[cfg(feature = "bridge")]
pub(crate) fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let certificates = Pem::new(&read_file(path)?).certificates();
    certificates.map_err(|why| invalid(format!("{} {why}", path.display())))
}

/// The one key in a file's bytes. An error is a phrase that follows the file's name.
#[cfg(feature = "oauth")]
pub(crate) fn private_key(bytes: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    Pem::new(bytes).key()
}

pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read {
        Ok(count) if count as u64 <= LARGEST_FILE => Ok(bytes),
        Ok(_) => Err(invalid(format!("{} is larger than 16 MiB", path.display()))),
        Err(error) => {
            Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))
        }
    }
}

pub(super) fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

/// The text of a file. Its errors are phrases that follow the file's name.
pub(super) struct Pem {
    text: String,
    /// It starts as DER and PKCS #12 do.
    is_binary: bool,
}

impl Pem {
    /// PEM is ASCII. So dropping all else removes byte-order marks, and turns UTF-16 into it.
    pub(super) fn new(bytes: &[u8]) -> Self {
        let ascii = bytes.iter().filter(|byte| matches!(byte, 1..=0x7f));
        let ascii: String = ascii.map(|&byte| char::from(byte)).collect();
        let mut text = String::new();
        // `cat` joins two files on one line if the first has no newline at its end.
        for line in ascii.replace("----------BEGIN ", "-----\n-----BEGIN ").split(['\r', '\n']) {
            text.push_str(line.trim());
            text.push('\n');
        }
        Self { text, is_binary: matches!(bytes, [0x30, 0x80..=0x84, ..] | [0x30, _, 0x02, ..]) }
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, &'static str> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.bytes()).collect();
        match found {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            Err(_) if self.has_encrypted_key() => Err(ENCRYPTED),
            Err(error) => Err(damage(&error)),
            Ok(_) if self.is_binary => {
                Err("is not PEM; convert it with `openssl x509 -inform der` or `openssl pkcs12`")
            }
            Ok(_) if self.text.contains("CERTIFICATE REQUEST-----") => {
                Err("has a request for a certificate, and not the certificate")
            }
            Ok(_) if self.has_key() => Err("has a private key and no certificate"),
            Ok(_) => Err("has no certificate: no line is -----BEGIN CERTIFICATE-----"),
        }
    }

    pub(super) fn key(&self) -> Result<PrivateKeyDer<'static>, &'static str> {
        let found: Result<Vec<_>, _> = PrivateKeyDer::pem_slice_iter(self.bytes()).collect();
        match found {
            Ok(keys) if keys.len() > 1 => Err("has more than one private key"),
            Ok(mut keys) if keys.len() == 1 => Ok(keys.remove(0)),
            _ if self.has_encrypted_key() => Err(ENCRYPTED),
            Err(error) => Err(damage(&error)),
            Ok(_) if self.is_binary => {
                Err("is not PEM; convert it with `openssl pkey -inform der` or `openssl pkcs12`")
            }
            Ok(_) if self.text.contains("OPENSSH PRIVATE KEY-----") => {
                Err("has an SSH key, and not the key of a certificate")
            }
            Ok(_) if self.has_certificate() => Err("has a certificate and no private key"),
            Ok(_) => Err("has no private key: no line is -----BEGIN PRIVATE KEY-----"),
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.text.contains("-----BEGIN CERTIFICATE-----\n")
    }

    pub(super) fn has_key(&self) -> bool {
        self.text.contains(" PRIVATE KEY-----\n")
    }

    fn has_encrypted_key(&self) -> bool {
        self.text.contains("BEGIN ENCRYPTED PRIVATE KEY") || self.text.contains("4,ENCRYPTED")
    }

    fn bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

const ENCRYPTED: &str = "has a key that needs a passphrase; remove that with `openssl pkey`";

fn damage(error: &pem::Error) -> &'static str {
    match error {
        pem::Error::MissingSectionEnd { .. } => "is cut short: a block has no -----END line",
        pem::Error::IllegalSectionStart { .. } => "has a -----BEGIN that is not a line of its own",
        _ => "is damaged: a block is not base64",
    }
}
