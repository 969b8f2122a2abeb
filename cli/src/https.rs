//! `--tls-cert` and `--tls-key`.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use mcploop_mio::{Application, Runner, TlsIdentity};

use crate::flags::Options;
use crate::secret_files::can_be_read_again;
use crate::{Failure, reload, usage_error};

#[derive(Clone, Debug)]
pub struct Https {
    identity: TlsIdentity,
    certificate_file: PathBuf,
    key_file: PathBuf,
    /// What clients call this server, without ports or brackets.
    hosts: Vec<String>,
}

impl Https {
    pub fn load(options: &Options) -> Result<Option<Self>, Failure> {
        let (certificate_file, key_file) = match (options.tls_cert.clone(), options.tls_key.clone())
        {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => (certificate, key),
            _ => {
                let why = "--tls-cert and --tls-key go together; they may name the same file";
                return Err(usage_error(why));
            }
        };
        let identity = TlsIdentity::from_files(&certificate_file, &key_file)?;
        Ok(Some(Self { identity, certificate_file, key_file, hosts: hosts(options) }))
    }

    pub fn listen<A: Application>(
        &self,
        runner: &mut Runner<A>,
        addresses: &[SocketAddr],
    ) -> io::Result<SocketAddr> {
        runner.listen_tls(addresses, &self.identity)
    }

    /// A name to print in place of `ip`, unless the certificate is for that address.
    pub fn name_for(&self, ip: &str) -> Option<&str> {
        if self.identity.is_for(ip) {
            return None;
        }
        self.hosts.iter().find(|host| self.identity.is_for(host)).map(String::as_str)
    }

    /// These are no errors. A proxy in front may present another certificate, and a clock that is
    /// behind may catch up.
    pub fn warn_of_objections(&self) {
        let mut hosts: Vec<_> = self.hosts.iter().map(String::as_str).collect();
        if hosts == ["localhost"] && self.identity.is_for("127.0.0.1") {
            hosts.clear();
        }
        for objection in self.identity.objections(&hosts) {
            log::warn!(file = &*self.certificate_file.to_string_lossy(); "{objection}");
        }
    }

    pub fn rereading(&self) -> reload::Read {
        let https = self.clone();
        Box::new(move || {
            let Self { identity, certificate_file, key_file, .. } = &https;
            if can_be_read_again(Some(certificate_file)) && can_be_read_again(Some(key_file)) {
                let new = TlsIdentity::from_files(certificate_file, key_file);
                new.and_then(|new| identity.replace(&new)).map_err(|error| error.to_string())?;
                log::info!(certificate = &*certificate_file.to_string_lossy(); "reloaded");
                https.warn_of_objections();
            }
            Ok(Box::new(|_| {}))
        })
    }
}

/// `--host` counts only if no name is given, since clients need not call the address that is bound.
fn hosts(options: &Options) -> Vec<String> {
    let public = options.config.public_url.as_ref().and_then(|url| url.as_str().split('/').nth(2));
    let allowed = options.config.allowed_hosts.iter().map(String::as_str);
    let mut hosts = Vec::new();
    for host in public.into_iter().chain(allowed).filter(|&host| host != "*") {
        let host = match host.strip_prefix('[') {
            Some(address) => address.split(']').next(),
            None => host.split(':').next(),
        };
        let host = host.unwrap_or_default().to_ascii_lowercase();
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    let is_any = options.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_unspecified());
    if hosts.is_empty() && !is_any {
        hosts.push(options.host.to_ascii_lowercase());
    }
    hosts
}
