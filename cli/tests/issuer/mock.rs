//! An issuer's metadata, keys and introspection, below a path as Keycloak has them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::SystemTime;

use mcploop_tests::client::PATIENCE;
use serde_json::{Value, json};

use crate::RESOURCE;
use crate::signer::{Signer, with};

#[derive(Default)]
pub struct State {
    url: String,
    pub keys: Vec<Value>,
    /// For its metadata.
    pub changes: Option<Value>,
    /// The answer about each opaque token that is active.
    pub opaque: Value,
    /// What its path of RFC 8414 answers, if not 404.
    pub first_document: Option<(u16, Value)>,
    /// It answers 503 to everything.
    pub is_down: bool,
    /// It answers nothing, until that is set back.
    pub hangs: bool,
    /// Each request's head and body.
    pub seen: Vec<String>,
}

pub struct Mock(Arc<(Mutex<State>, Condvar)>);

impl Mock {
    pub fn start(signers: &[&Signer]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/realms/a", listener.local_addr().unwrap());
        let keys = signers.iter().map(|it| it.jwk()).collect();
        let shared =
            Arc::new((Mutex::new(State { url, keys, ..State::default() }), Condvar::new()));
        let mock = Self(shared.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mock = Self(shared.clone());
                thread::spawn(move || {
                    mock.serve(&socket);
                    // Under Wine a process that another test starts has it too, so closing is no end.
                    socket.shutdown(Shutdown::Write)
                });
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        self.lock().url.clone()
    }

    /// It leads here too, but by no name of loopback.
    pub fn url_beyond_loopback(&self) -> String {
        self.url().replace("127.0.0.1", "0.0.0.0")
    }

    pub fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.0.1.notify_all();
    }

    /// The requests that had this text.
    pub fn seen(&self, text: &str) -> Vec<String> {
        self.lock().seen.iter().filter(|it| it.contains(text)).cloned().collect()
    }

    /// Those of a good token, with these changes.
    pub fn claims(&self, changes: Value) -> Value {
        with(
            json!({"iss": self.url(), "sub": "ann", "aud": RESOURCE, "exp": now() + 3600}),
            changes,
        )
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap()
    }

    fn serve(&self, mut socket: &TcpStream) -> Option<()> {
        let (mut reader, mut request) = (BufReader::new(socket), String::new());
        while reader.read_line(&mut request).ok()? > 2 {}
        let length =
            request.lines().find_map(|it| it.strip_prefix("Content-Length: ")?.parse().ok());
        reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
        let mut state = self.lock();
        state.seen.push(request.clone());
        let state = self.0.1.wait_timeout_while(state, PATIENCE, |it| it.hangs).ok()?.0;
        let (status, body) = state.answer(&request)?;
        drop(state);
        let headers = format!("Connection: close\r\nLocation: {}", self.url_beyond_loopback());
        write!(socket, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}").ok()
    }
}

impl State {
    fn answer(&self, request: &str) -> Option<(u16, Value)> {
        let url = &self.url;
        Some(match request.split(' ').nth(1)? {
            _ if self.is_down => (503, Value::Null),
            "/realms/a/.well-known/openid-configuration" => {
                let metadata = json!({
                    "issuer": url,
                    "jwks_uri": format!("{url}/keys"),
                    "introspection_endpoint": format!("{url}/introspect"),
                });
                (200, with(metadata, self.changes.clone().unwrap_or(json!({}))))
            }
            "/.well-known/oauth-authorization-server/realms/a" => {
                self.first_document.clone().unwrap_or((404, Value::Null))
            }
            "/realms/a/keys" => (200, json!({"keys": self.keys})),
            "/realms/a/introspect" => {
                let token = request.split("token=").nth(1)?.split('&').next()?;
                (200, self.opaque.get(token).cloned().unwrap_or(json!({"active": false})))
            }
            _ => (404, Value::Null),
        })
    }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
