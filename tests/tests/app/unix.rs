//! Unix sockets. Their buffers are small, so backpressure is tested here too.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use mcploop_mio::{App, Config, Handler, Level, NoArguments, Runner, SendError, Tool, Wire};
use mcploop_tests::client::PATIENCE;
use mcploop_tests::process::eventually;
use mcploop_tests::request::Request;
use mcploop_tests::response::ResponseReader;
use mcploop_tests::rpc;
use serde_json::json;

use crate::lines::Lines;
use crate::support::{Served, receive};

/// A socket's path must be short, so it is not under the build directory.
fn socket_path(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("mcploop-{}-{name}", std::process::id()))
}

fn serve(name: &str, wire: Wire, app: impl FnOnce() -> App + Send + 'static) -> (Served, PathBuf) {
    let path = socket_path(name);
    let served = Served::start_with(move || {
        let mut config = Config::default();
        config.limits.stream_bytes = 64 * 1024;
        let mut runner = Runner::new(app(), config).unwrap();
        runner.listen_unix(path, wire).unwrap();
        runner
    });
    (served, socket_path(name))
}

fn connect(path: &PathBuf) -> (Lines, UnixStream) {
    let socket = UnixStream::connect(path).unwrap();
    let mut lines = Lines::new(socket.try_clone().unwrap(), socket.try_clone().unwrap());
    lines.initialize();
    (lines, socket)
}

fn greeter() -> App {
    App::new("a", "1").tool("hi", "", |cx, NoArguments| Ok(format!("{:?}", cx.header("host"))))
}

#[test]
fn http_is_served_and_the_file_is_removed_at_the_end() {
    let (served, path) = serve("http", Wire::Http, greeter);
    let mut socket = UnixStream::connect(&path).unwrap();
    let call = Request::stateless(rpc::call(1, "hi", json!({}))).header("Connection", "close");
    socket.write_all(&call.to_bytes()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let (mut bytes, mut reader) = (Vec::new(), ResponseReader::default());
    socket.read_to_end(&mut bytes).unwrap();
    reader.feed(&bytes);
    assert_eq!(rpc::text_of(&reader.take().unwrap().reply()), r#"Some("localhost")"#);
    drop(served);
    assert!(!path.exists());
}

#[test]
fn each_connection_of_lines_is_a_session_and_its_end_stops_no_other() {
    let (closed, closes) = mpsc::channel();
    let app = move || {
        greeter()
            .on_close(move |_, session| closed.send(session.reason().as_str()).unwrap_or_default())
    };
    let (_served, path) = serve("lines", Wire::Lines, app);
    let ((_first, socket), (mut second, _)) = (connect(&path), connect(&path));
    socket.shutdown(std::net::Shutdown::Both).unwrap();
    assert_eq!(receive(&closes), "disconnected");
    assert_eq!(rpc::text_of(&second.exchange(&rpc::call(1, "hi", json!({})))), "None");
}

#[test]
fn only_a_dead_servers_socket_is_replaced() {
    let path = socket_path("taken");
    let listen =
        || Runner::new(greeter(), Config::default()).unwrap().listen_unix(&path, Wire::Http);
    std::fs::write(&path, "precious").unwrap();
    assert_eq!(listen().unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "precious");
    std::fs::remove_file(&path).unwrap();

    let living = UnixListener::bind(&path).unwrap();
    assert_eq!(listen().unwrap_err().kind(), ErrorKind::AddrInUse);
    drop(living);
    // A child that another test is starting can hold the descriptor for a moment.
    eventually("the socket to be replaced", || listen().ok());
}

const NOTICES: u64 = 4000;
/// Far more notices than the stream's budget and the socket's buffers hold.
const MOST_AHEAD: u64 = 1000;

/// Starts a blocking handler that logs as fast as it may, and waits until it gets no further.
fn stalled(
    name: &str,
) -> (Served, Lines, UnixStream, Arc<AtomicU64>, mpsc::Receiver<Result<(), SendError>>) {
    let (sent, (ended, endings)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
    let counter = sent.clone();
    let (served, path) = serve(name, Wire::Lines, move || {
        let flood = Handler::blocking(move |caller, NoArguments| {
            ended.send((1..=NOTICES).try_for_each(|n| {
                counter.store(n, SeqCst);
                caller.log(Level::Info, (n, "x".repeat(1000)))
            }))?;
            Ok("poured")
        });
        App::new("a", "1").with_tool(Tool::new("flood", ""), flood)
    });
    let (mut lines, socket) = connect(&path);
    lines.send(&rpc::call(1, "flood", json!({})));
    eventually("the handler to stall", || {
        let before = sent.load(SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        (before > 0 && before == sent.load(SeqCst)).then_some(())
    });
    (served, lines, socket, sent, endings)
}

#[test]
fn a_blocking_handler_waits_for_a_slow_reader_and_loses_nothing() {
    let (served, mut lines, _socket, sent, endings) = stalled("slow");
    served.ping(&served.open_session());
    for n in 1..=NOTICES {
        assert!(sent.load(SeqCst) < n + MOST_AHEAD, "{sent:?} were sent, and {n} read");
        assert_eq!(lines.next()["params"]["data"][0], n);
    }
    assert_eq!((rpc::text_of(&lines.next()), receive(&endings)), ("poured", Ok(())));
}

#[test]
fn a_waiting_handler_is_let_go_when_its_reader_leaves() {
    let (_served, lines, socket, _, endings) = stalled("gone");
    socket.shutdown(std::net::Shutdown::Both).unwrap();
    drop((lines, socket));
    assert_eq!(receive(&endings), Err(SendError::Gone));
}
