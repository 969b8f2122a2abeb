//! Connections to remote servers. Every server and proxy here is the test's own, on loopback.

mod connecting;
mod mocks;
mod proxies;
#[cfg(windows)]
mod resting;
mod supervised;
mod tokens;
mod trust;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcploop_mio::{Outgoing, RemoteServer};
use mcploop_tests::client::PATIENCE;

/// It is removed on drop.
struct TempFile(PathBuf);

impl TempFile {
    fn new(text: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("outgoing-{}-{count}.pem", std::process::id());
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::write(&path, text).unwrap();
        Self(path)
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

fn trusting(pem: &str) -> Outgoing {
    Outgoing::direct().ca_file(&TempFile::new(pem).0).unwrap()
}

/// The body of a 200, or the error.
fn get(outgoing: &Outgoing, url: &str) -> Result<String, String> {
    let fetched = outgoing.get(&RemoteServer::new(url).unwrap(), PATIENCE);
    let (status, body) = fetched.map_err(|error| error.to_string())?;
    assert_eq!(status, 200);
    Ok(String::from_utf8(body).unwrap())
}
