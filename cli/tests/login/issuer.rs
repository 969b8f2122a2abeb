//! A server and its issuer, at one port. Every secret that it makes has `s3cret` in it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use mcploop_tests::rpc;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub type Fields = HashMap<String, String>;
/// A status, headers and a body.
type Answer = (u16, String, Value);

/// The client that is registered ahead of time, and its secret.
pub const CLIENT: (&str, &str) = ("known", "client-s3cret");

#[derive(Default)]
pub struct State {
    pub origin: String,
    /// The issuer's.
    pub metadata: Value,
    /// The server's.
    pub resource: Value,
    /// In place of the server's usual refusal.
    pub refusal: Option<(u16, String)>,
    pub expires_in: Value,
    pub gives_no_refresh_token: bool,
    pub is_down: bool,
    pub token_delay: Duration,
    /// Scopes that it leaves out of every token.
    pub withheld: &'static str,
    pub clients: Vec<String>,
    pub registrations: usize,
    /// Each that is good, with its scope.
    pub access_tokens: Fields,
    pub refresh_tokens: Fields,
    /// Each request to the token endpoint, and to that for revocation.
    pub grants: Vec<Fields>,
    pub revoked: Vec<String>,
    codes: HashMap<String, Fields>,
    serial: usize,
}

/// Its tool `whoami` returns the token, without the secret part. `write` needs that scope.
pub struct Issuer(Arc<Mutex<State>>);

pub fn fields(query: &str) -> Fields {
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

impl Issuer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": format!("{origin}/id"),
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
        });
        let resource = json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [format!("{origin}/id")],
            "scopes_supported": ["read"],
        });
        let state =
            State { origin, metadata, resource, expires_in: 3600.into(), ..State::default() };
        let issuer = Self(Arc::new(Mutex::new(state)));
        let state = issuer.0.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    serve(&socket, &state);
                    // Under Wine a process that another test starts has it too, so closing is no end.
                    socket.shutdown(Shutdown::Write)
                });
            }
        });
        issuer
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.state().origin)
    }

    /// The refresh tokens that it was sent, in order.
    pub fn refreshes(&self) -> Vec<String> {
        self.state().grants.iter().filter_map(|it| it.get("refresh_token").cloned()).collect()
    }

    /// Plays the person who says yes on `page`, and gives the address that the browser is sent to.
    pub fn approve(&self, page: &str) -> String {
        let (mut state, asked) = (self.state(), fields(page.split_once('?').unwrap().1));
        assert_eq!(asked["resource"], state.resource["resource"]);
        let code = state.secret("code");
        let address = format!("{}?code={code}&state={}", asked["redirect_uri"], asked["state"]);
        state.codes.insert(code, asked);
        address
    }
}

fn serve(mut socket: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(socket);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let head: Vec<_> = lines.collect();
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let (line, body) = (head.first()?.strip_suffix(" HTTP/1.1")?, String::from_utf8(body).ok()?);
    let mut state = state.lock().unwrap();
    let (status, headers, body) = state.answer(line, header("authorization"), &body);
    let delay = if line == "POST /token" { state.token_delay } else { Duration::ZERO };
    drop(state);
    thread::sleep(delay);
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let headers = format!("{headers}Content-Type: application/json\r\nConnection: close\r\n");
    write!(socket, "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
        .ok()
}

fn plain(status: u16, body: Value) -> Answer {
    (status, String::new(), body)
}

fn refusal(status: u16, challenge: &str) -> Answer {
    (status, format!("WWW-Authenticate: {challenge}\r\n"), Value::Null)
}

impl State {
    fn secret(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}{}-s3cret", self.serial)
    }

    fn answer(&mut self, line: &str, authorization: &str, body: &str) -> Answer {
        match line.split('?').next().unwrap() {
            "POST /mcp" => self.mcp(authorization, &body.parse().unwrap()),
            "GET /mcp" | "DELETE /mcp" => plain(405, Value::Null),
            "GET /.well-known/oauth-protected-resource/mcp" => plain(200, self.resource.clone()),
            _ if self.is_down => plain(503, Value::Null),
            "GET /.well-known/oauth-authorization-server/id" => plain(200, self.metadata.clone()),
            "POST /register" => {
                self.registrations += 1;
                self.clients.push(format!("client{}", self.registrations));
                plain(201, json!({"client_id": self.clients.last()}))
            }
            "POST /token" => self.token(authorization, &fields(body)),
            "POST /revoke" => {
                self.revoked.push(fields(body)["token"].clone());
                plain(200, Value::Null)
            }
            _ => plain(404, Value::Null),
        }
    }

    fn token(&mut self, authorization: &str, form: &Fields) -> Answer {
        self.grants.push(form.clone());
        let basic = format!("Basic {}", STANDARD.encode([CLIENT.0, CLIENT.1].join(":")));
        if authorization != basic
            && !form.get("client_id").is_some_and(|it| self.clients.contains(it))
        {
            return plain(401, json!({"error": "invalid_client"}));
        }
        let scope = match form["grant_type"].as_str() {
            "authorization_code" => self.codes.remove(&form["code"]).and_then(|asked| {
                let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                let fits = asked["code_challenge"] == challenge
                    && asked["redirect_uri"] == form["redirect_uri"]
                    && asked["resource"] == form["resource"];
                fits.then(|| asked["scope"].clone())
            }),
            "refresh_token" if self.gives_no_refresh_token => {
                self.refresh_tokens.get(&form["refresh_token"]).cloned()
            }
            "refresh_token" => self.refresh_tokens.remove(&form["refresh_token"]),
            _ => form.get("scope").cloned(),
        };
        let Some(scope) = scope else {
            // Some issuers quote what they were sent.
            let quoted = form.get("refresh_token").or(form.get("code"));
            return plain(400, json!({"error": "invalid_grant", "error_description": quoted}));
        };
        let access = self.secret("access");
        let mut answer =
            json!({"access_token": access, "token_type": "bEARER", "expires_in": self.expires_in});
        self.access_tokens.insert(access, scope.replace(self.withheld, ""));
        if !self.gives_no_refresh_token {
            let refresh = self.secret("refresh");
            answer["refresh_token"] = refresh.as_str().into();
            self.refresh_tokens.insert(refresh, scope);
        }
        plain(200, answer)
    }

    fn mcp(&self, authorization: &str, message: &Value) -> Answer {
        if let Some((status, challenge)) = &self.refusal {
            return refusal(*status, challenge);
        }
        let token = authorization.strip_prefix("Bearer ").unwrap_or("");
        let Some(scope) = self.access_tokens.get(token) else {
            let url = format!("{}/.well-known/oauth-protected-resource/mcp", self.origin);
            return refusal(401, &format!(r#"Bearer resource_metadata="{url}""#));
        };
        let result = match message["method"].as_str().unwrap_or("") {
            _ if message["id"].is_null() => return plain(202, Value::Null),
            "server/discover" => return plain(400, Value::Null),
            "initialize" => json!({
                "protocolVersion": rpc::V2025_11,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }),
            "tools/list" => {
                json!({"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]})
            }
            _ if message["params"]["name"] == "write" && !scope.contains("write") => {
                return refusal(403, r#"Bearer error="insufficient_scope", scope="write""#);
            }
            _ => json!({"content": [{"type": "text", "text": token.replace("-s3cret", "")}]}),
        };
        plain(200, rpc::result(message["id"].clone(), result))
    }
}
