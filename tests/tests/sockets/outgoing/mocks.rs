//! A remote server and a proxy, with a blocking thread for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use mcploop_tests::certificates::rustls::{ServerConfig, ServerConnection, StreamOwned};
use mcploop_tests::client::PATIENCE;

use crate::server::{V2025_11, Value, json, rpc};

const EVENTS_HEAD: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n";

/// It listens until it is dropped.
pub struct Listening {
    pub address: SocketAddr,
    is_over: Arc<AtomicBool>,
}

impl Listening {
    /// `serve` gets each connection with its number.
    pub fn on(
        listener: TcpListener,
        serve: impl Fn(usize, TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (address, serve) = (listener.local_addr().unwrap(), Arc::new(serve));
        let is_over = Arc::new(AtomicBool::new(false));
        let seen = is_over.clone();
        thread::spawn(move || {
            let streams = listener.incoming().take_while(|_| !seen.load(Ordering::SeqCst));
            for (number, stream) in streams.enumerate() {
                let (stream, serve) = (stream.unwrap(), serve.clone());
                stream.set_read_timeout(Some(PATIENCE)).unwrap();
                stream.set_nodelay(true).unwrap();
                // Under Wine a process that another test starts has it too, so closing is no end.
                let own = cfg!(windows).then(|| stream.try_clone().unwrap());
                thread::spawn(move || {
                    let _ = serve(number, stream);
                    own.map(|it| it.shutdown(Shutdown::Write))
                });
            }
        });
        Self { address, is_over }
    }

    /// It answers the first bytes of each connection with these, and hangs up.
    pub fn answering(answer: impl Into<Vec<u8>>) -> Self {
        let answer = answer.into();
        Self::on(loopback(), move |_, mut stream| {
            let _ = stream.read(&mut [0; 16 * 1024])?;
            stream.write_all(&answer)
        })
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

pub fn loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// An address that refuses connections. It is that of a connection's own end, so nobody else can
/// come to listen there while the rest is kept.
pub fn refusing() -> (SocketAddr, impl Sized) {
    let listener = loopback();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (stream.local_addr().unwrap(), (listener, stream))
}

/// A request that the server has read.
#[derive(Debug)]
pub struct Heard {
    pub connection: usize,
    pub head: String,
    pub message: Value,
    /// The name, protocol and kind of the connection's handshake.
    pub tls: String,
}

/// A 2025-11-25 server with sessions. A GET of any path but `/mcp` gets "hello", and a body over
/// 8 MB is refused unread. A tool returns its text, but `stall` never returns, `flood` streams until
/// its connection is closed, `chatter` logs first, and `hang_up` closes the connection afterwards.
/// `locked` wants the bearer token `key`.
pub struct Remote {
    pub listening: Listening,
    heard: Receiver<Heard>,
}

impl Remote {
    pub fn plain() -> Self {
        Self::on(loopback(), None)
    }

    pub fn secure(config: Arc<ServerConfig>) -> Self {
        Self::on(loopback(), Some(config))
    }

    pub fn on(listener: TcpListener, tls: Option<Arc<ServerConfig>>) -> Self {
        let (tell, heard) = mpsc::channel();
        let listening = Listening::on(listener, move |number, mut stream| {
            let Some(config) = &tls else { return converse(stream, number, "", &tell) };
            let mut tls = ServerConnection::new(config.clone()).unwrap();
            while tls.is_handshaking() {
                tls.complete_io(&mut stream)?;
            }
            let (name, kind) = (tls.server_name().unwrap_or("-"), tls.handshake_kind().unwrap());
            let protocol = String::from_utf8_lossy(tls.alpn_protocol().unwrap_or(b"-"));
            let handshake = format!("{name} {protocol} {kind:?}");
            converse(StreamOwned::new(tls, stream), number, &handshake, &tell)
        });
        Self { listening, heard }
    }

    /// `start` is the scheme and the host.
    pub fn url(&self, start: &str, path: &str) -> String {
        format!("{start}:{}{path}", self.listening.address.port())
    }

    /// Skips to the next request that has `text` in its head or its body.
    #[track_caller]
    pub fn hear(&self, text: &str) -> Heard {
        loop {
            let heard = self.heard.recv_timeout(PATIENCE).expect("the server heard nothing");
            if heard.head.contains(text) || heard.message.to_string().contains(text) {
                return heard;
            }
        }
    }

    pub fn heard_so_far(&self) -> Vec<Heard> {
        self.heard.try_iter().collect()
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn converse(
    stream: impl Read + Write,
    connection: usize,
    tls: &str,
    tell: &Sender<Heard>,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head = read_head(&mut reader)?;
        let lower = head.to_lowercase();
        let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
        if body.len() > 8_000_000 {
            return reader.get_mut().write_all(b"HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n");
        }
        reader.read_exact(&mut body)?;
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (answer, tool) = (answer(&head, &message), message["params"]["name"].clone());
        let heard = Heard { connection, head, message, tls: tls.into() };
        if tool == "hang_up" {
            reader.into_inner().write_all(answer.as_bytes())?;
            return tell.send(heard).map_err(io::Error::other);
        }
        let _ = tell.send(heard);
        match tool.as_str() {
            Some("stall") => continue,
            Some("flood") => return flood(reader.get_mut()),
            Some("chatter") => return chatter(reader.get_mut(), &answer),
            _ => reader.get_mut().write_all(answer.as_bytes())?,
        }
        reader.get_mut().flush()?;
    }
}

pub const LOCKED_CHALLENGE: &str = "Bearer error=\"insufficient_scope\"";

fn answer(head: &str, message: &Value) -> String {
    if message["params"]["name"] == "locked" && !head.contains("Bearer key\r\n") {
        return format!(
            "HTTP/1.1 403 X\r\nWWW-Authenticate: {LOCKED_CHALLENGE}\r\nContent-Length: 0\r\n\r\n"
        );
    }
    let result = |result| rpc::result(message["id"].clone(), result).to_string();
    let (status, body) = match message["method"].as_str() {
        _ if head.starts_with("GET /mcp") => (405, String::new()),
        _ if head.starts_with("GET") => (200, "hello".into()),
        _ if head.starts_with("DELETE") => (200, String::new()),
        _ if message["id"].is_null() => (202, String::new()),
        Some("server/discover") => (400, String::new()),
        Some("initialize") => {
            let (info, offers) = (json!({"name": "mock", "version": "1"}), json!({"tools": {}}));
            let said =
                json!({"protocolVersion": V2025_11, "capabilities": offers, "serverInfo": info});
            (200, result(said))
        }
        Some("tools/call") => {
            let text = &message["params"]["arguments"]["text"];
            (200, result(json!({"content": [{"type": "text", "text": text}]})))
        }
        Some("tools/list") => (200, result(json!({"tools": []}))),
        _ => (200, result(json!({}))),
    };
    let session = if message["method"] == "initialize" { "Mcp-Session-Id: s1\r\n" } else { "" };
    format!(
        "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\n{session}\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub const CHATTER_LINES: usize = 160;

/// More than the stream and the socket of a client hold.
fn chatter(stream: &mut impl Write, answer: &str) -> io::Result<()> {
    stream.write_all(EVENTS_HEAD)?;
    let padding = "x".repeat(65_536);
    for line in 0..CHATTER_LINES {
        let params = format!(r#"{{"level":"error","logger":"{line}","data":"{padding}"}}"#);
        let log =
            format!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{params}}}"#);
        stream.write_all(format!("data: {log}\n\n").as_bytes())?;
    }
    let (_, result) = answer.split_once("\r\n\r\n").unwrap();
    stream.write_all(format!("data: {result}\n\n").as_bytes())
}

/// Comments, which reach no client, so that nothing pauses the stream.
fn flood(stream: &mut impl Write) -> io::Result<()> {
    stream.write_all(EVENTS_HEAD)?;
    let (comments, started) = (": more\n".repeat(10_000), std::time::Instant::now());
    for _ in (0..1_000_000).take_while(|_| started.elapsed() < 2 * PATIENCE) {
        stream.write_all(comments.as_bytes())?;
    }
    Ok(())
}

/// It leads every tunnel to one server, whatever name was asked for.
pub struct Proxy {
    pub listening: Listening,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn to(remote: &Remote) -> Self {
        let (target, heads) = (remote.listening.address, Arc::new(Mutex::new(Vec::new())));
        let seen = heads.clone();
        let listening = Listening::on(loopback(), move |_, mut client| {
            let head = read_head(&mut BufReader::new(&client))?;
            seen.lock().unwrap().push(head);
            let server = TcpStream::connect(target)?;
            for byte in b"HTTP/1.0 200 Connection established\r\nProxy-Agent: mock\r\n\r\n" {
                client.write_all(&[*byte])?;
            }
            let pass = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Both)
            };
            thread::scope(|scope| {
                scope.spawn(|| pass(&client, &server));
                pass(&server, &client)
            })
        });
        Self { listening, heads }
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}
