//! The driver on real standard streams. This program is both ends: it runs itself as the server,
//! which is why it has no test harness to write to its stdout.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use mcploop_mio::{App, Handler, Tool};
use mcploop_tests::process::eventually;
use mcploop_tests::rpc::{self, V2025_11, text_of};
use serde_json::{Value, json};

const SERVE: &str = "MCPLOOP_TEST_SERVE";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn main() {
    if std::env::var_os(SERVE).is_some() {
        let later = Handler::deferred(|cx, Text { text }, reply| {
            cx.after(Duration::from_millis(20), |_| reply.send(Ok(text)));
        });
        let app = App::new("stdio", "1").with_tool(Tool::new("later", "Echoes, later"), later);
        return mcploop_mio::serve_stdio(app).unwrap();
    }
    pipes_carry_large_messages_in_both_eras();
    #[cfg(unix)]
    one_socket_can_be_both_streams();
    files_are_served_to_their_end();
    a_closed_stdout_ends_the_server();
    println!("stdio: ok");
}

fn start(stdin: impl Into<Stdio>, stdout: impl Into<Stdio>) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(SERVE, "1").stdin(stdin).stdout(stdout).stderr(Stdio::null()).spawn().unwrap()
}

fn assert_exits_cleanly(mut server: Child) {
    assert!(eventually("the server to exit", || server.try_wait().unwrap()).success());
}

fn later(text: &str) -> Value {
    rpc::call(1, "later", json!({"text": text}))
}

fn converse(mut input: impl Write, output: impl Read) {
    let (text, mut lines) = ("x".repeat(2 << 20), BufReader::new(output).lines());
    let mut ask = |message: Value| -> Value {
        // On Windows, a write of no bytes reads like the end of the pipe.
        assert_eq!(input.write(b"").unwrap(), 0);
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
        serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap()
    };
    assert!(text_of(&ask(rpc::stateless(later(&text)))) == text);
    assert_eq!(ask(rpc::initialize(V2025_11, json!({})))["result"]["protocolVersion"], V2025_11);
    assert!(text_of(&ask(later(&text))) == text);
}

fn pipes_carry_large_messages_in_both_eras() {
    let mut server = start(Stdio::piped(), Stdio::piped());
    converse(server.stdin.take().unwrap(), server.stdout.take().unwrap());
    assert_exits_cleanly(server);
}

/// Node gives its children sockets, not pipes.
#[cfg(unix)]
fn one_socket_can_be_both_streams() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    let (ours, theirs) = UnixStream::pair().unwrap();
    let theirs = OwnedFd::from(theirs);
    let server = start(theirs.try_clone().unwrap(), theirs);
    converse(&ours, &ours);
    drop(ours);
    assert_exits_cleanly(server);
}

fn files_are_served_to_their_end() {
    let directory = env!("CARGO_TARGET_TMPDIR");
    let [input, output] =
        ["in", "out"].map(|end| format!("{directory}/{}.{end}", std::process::id()));
    let text = "x".repeat(10_000);
    fs::write(&input, vec![rpc::stateless(later(&text)).to_string(); 100].join("\n")).unwrap();
    assert_exits_cleanly(start(File::open(&input).unwrap(), File::create(&output).unwrap()));
    let replies = fs::read_to_string(&output).unwrap();
    assert_eq!(replies.lines().filter(|line| line.contains(&text)).count(), 100);
    [input, output].into_iter().try_for_each(fs::remove_file).unwrap();
}

fn a_closed_stdout_ends_the_server() {
    let mut server = start(Stdio::piped(), Stdio::piped());
    drop(server.stdout.take());
    let mut input = server.stdin.take().unwrap();
    input.write_all(format!("{}\n", rpc::ping(1)).as_bytes()).unwrap();
    assert_exits_cleanly(server);
}
