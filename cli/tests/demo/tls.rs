//! `--tls-cert` and `--tls-key`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use mcploop_tests::certificates::{Authority, Identity};
use mcploop_tests::client::Client;
use mcploop_tests::process::ServerProcess;

use crate::command_line::{assert_fails_in_one_line, banner};
use crate::{demo, hello, start};

/// A certificate's file and its key's.
struct Files {
    folder: PathBuf,
    paths: [String; 2],
}

impl Files {
    fn new(name: &str, identity: &Identity) -> Self {
        let name = format!("tls-{name}-{}", std::process::id());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        let paths = ["cert.pem", "key.pem"].map(|name| folder.join(name).display().to_string());
        let files = Self { folder, paths };
        files.write(&identity.certificate, &identity.key);
        files
    }

    fn write(&self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) {
        fs::write(&self.paths[0], certificate).unwrap();
        fs::write(&self.paths[1], key).unwrap();
    }

    fn flags<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["--tls-cert", &self.paths[0], "--tls-key", &self.paths[1]], more].concat()
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn is_trusted(server: &ServerProcess, authority: &Authority) -> bool {
    let client = Client::connect_tls(server.address(), authority);
    client.is_ok_and(|mut client| client.exchange(&hello()).status == 200)
}

#[test]
fn the_urls_say_https_and_a_host_that_the_certificate_names() {
    for (names, more, root) in [
        (&["localhost", "127.0.0.1"][..], &[][..], "https://127.0.0.1:"),
        (&["localhost"], &[], "https://localhost:"),
        (&["*.mcp.example"], &["--allow-host", "a.mcp.example:443"], "https://a.mcp.example:"),
    ] {
        let files = Files::new("banner", &Authority::new().issue(names));
        let banner = banner(&files.flags(more));
        assert!(banner.contains(&format!(r#""url": "{root}"#)), "{banner}");
        assert!(!banner.contains("http://"), "{banner}");
    }
}

#[test]
fn each_fault_of_the_files_is_one_line_that_names_it() {
    let authority = Authority::new();
    let (good, other) = (authority.issue(&["localhost"]), authority.issue(&["localhost"]));
    let (Identity { certificate, key }, expired) = (&good, authority.issue_expired(&["localhost"]));
    let files = Files::new("faults", &good);
    let block = |kind: &str| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
    let legacy = key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1);
    let backwards = authority.pem() + certificate;
    let faults: [(&str, &str, &str); 14] = [
        (certificate, &other.key, "key.pem is not the key of the certificate in"),
        (key, certificate, "swap them"),
        (certificate, certificate, "key.pem has a certificate and no private key"),
        (key, key, "cert.pem has a private key and no certificate"),
        (certificate, &block("ENCRYPTED PRIVATE KEY"), "key.pem has a key that needs a passphrase"),
        (certificate, &legacy, "key.pem has a key that needs a passphrase"),
        (certificate, &block("PRIVATE KEY"), "key.pem has a key that is damaged"),
        (certificate, &key[..100], "key.pem is cut short"),
        (certificate, "", "key.pem has no private key"),
        (certificate, &(other.key.clone() + key), "key.pem has more than one"),
        (&block("CERTIFICATE"), key, "cert.pem has a certificate that is damaged"),
        (&block("CERTIFICATE REQUEST"), key, "cert.pem has a request for a certificate"),
        (&backwards, key, "cert.pem must have the server's own certificate first"),
        (&expired.certificate, &expired.key, "expired on 2001-01-01T00:00:00Z"),
    ];
    for (certificate, key, naming) in faults {
        files.write(certificate, key);
        assert_fails_in_one_line(&mut demo(&files.flags(&[])), naming);
    }
    files.write(b"\x30\x82\x01\x00", key);
    assert_fails_in_one_line(&mut demo(&files.flags(&[])), "cert.pem is not PEM");
    fs::remove_file(&files.paths[0]).unwrap();
    assert_fails_in_one_line(&mut demo(&files.flags(&[])), "cannot read");
    assert_fails_in_one_line(&mut demo(&files.flags(&[])[2..]), "go together");
    assert_fails_in_one_line(&mut demo(&["--tls-cert", ""]), "--tls-cert needs a file");
}

#[test]
fn a_wrong_name_and_a_date_to_come_are_warnings() {
    let files = Files::new("warnings", &Authority::new().issue_premature(&["a.example", "::1"]));
    let names = ["--public-url", "https://b.example:8443/x", "--allow-host", "A.example,::1,*"];
    let server = start(&files.flags(&names));
    assert!(server.wait_for_log("not valid until 2199-01-01").contains(" warn "));
    server.wait_for_log("the certificate is not for b.example: it names a.example, ");
    server.wait_for_log("whoever reaches");
    assert_eq!(server.log().matches("is not for").count(), 1);
    start(&files.flags(&[])).wait_for_log("is not for localhost");
}

#[test]
fn a_hangup_takes_a_new_pair_and_keeps_the_old_in_place_of_a_bad_one() {
    let (old, new) = (Authority::new(), Authority::new());
    let (first, second) = (old.issue(&["localhost"]), new.issue(&["localhost"]));
    let files = Files::new("reload", &first);
    let server = start(&files.flags(&[]));
    files.write(&second.certificate, &first.key);
    server.signal("HUP");
    assert!(server.wait_for_log("stay as they were").contains("is not the key of"));
    assert_eq!(server.log().lines().count(), 1);
    assert!(is_trusted(&server, &old));

    files.write(&second.certificate, &second.key);
    server.signal("HUP");
    server.wait_for_log("reloaded");
    assert!(is_trusted(&server, &new) && !is_trusted(&server, &old));
    server.wait_for_log("the client does not trust the certificate's issuer");
}

#[test]
fn failed_handshakes_get_a_few_lines_and_health_checks_none() {
    let authority = Authority::new();
    let files = Files::new("flood", &authority.issue(&["localhost"]));
    let mut server = start(&files.flags(&[]));
    drop(TcpStream::connect(server.address()).unwrap());
    assert!(is_trusted(&server, &authority));
    assert_eq!(server.exchange(&hello()).status, 400);
    for _ in 0..100 {
        let mut socket = TcpStream::connect(server.address()).unwrap();
        socket.write_all(&[0xff; 16]).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
    server.signal("TERM");
    assert!(server.wait().success());
    let log = server.log();
    let failures: Vec<_> = log.lines().filter(|line| line.contains("handshake failed")).collect();
    assert!(failures[0].contains("plain HTTP") && failures[1].contains("not TLS"), "{log}");
    assert_eq!(failures.len(), 5, "{log}");
}
