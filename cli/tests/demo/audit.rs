//! `--audit-log`, as a file.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::{demo, hello, start};

/// A path in an empty folder of this test's own.
fn path_for(test: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("audit-{test}"));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder.join("audit.jsonl")
}

fn auditing(path: &Path) -> ServerProcess {
    start(&["--audit-log", path.to_str().unwrap()])
}

fn outcomes(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str::<Value>(line).unwrap()["outcome"].take()).collect()
}

fn wait_for_lines(path: &Path, count: usize) {
    eventually("the audit log's lines", || (outcomes(path).len() == count).then_some(()));
}

fn stop(mut server: ServerProcess) -> String {
    server.signal("TERM");
    assert!(server.wait().success());
    server.log()
}

#[test]
fn a_dash_is_not_taken_for_the_name_of_a_file() {
    // Were it taken, the missing token file would be the error.
    let output = demo(&["--audit-log", "-", "--token-file", "missing"]).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && error.contains("/dev/stdout"), "{error}");
}

#[test]
fn the_file_is_private_is_appended_to_and_has_the_calls_that_a_stop_cuts_short() {
    let path = path_for("stop");
    let server = auditing(&path);
    server.exchange(&hello());
    server.exchange(&Request::stateless(rpc::call(1, "echo", json!({"wrong": "hello"}))));
    stop(server);
    let server = start(&["--audit-log", path.to_str().unwrap(), "--drain-timeout", "0"]);
    let sleep = Request::stateless(rpc::call(1, "sleep", json!({"ms": 600_000})));
    let _client = mcploop_tests::client::Client::start(server.address(), &sleep);
    eventually("the call", || (crate::metric(&server, "calls_in_flight") == 1).then_some(()));
    stop(server);
    assert_eq!(outcomes(&path), ["ok", "tool_error", "error"]);
    assert!(!fs::read_to_string(&path).unwrap().contains("hello"));
    #[cfg(unix)]
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn sighup_opens_the_file_again_and_keeps_the_old_one_if_it_cannot() {
    let path = path_for("rotation");
    let [first, second] = ["1", "2"].map(|suffix| path.with_extension(suffix));
    let server = auditing(&path);
    server.exchange(&hello());
    wait_for_lines(&path, 1);
    fs::rename(&path, &first).unwrap();
    server.signal("HUP");
    eventually("a new file", || path.exists().then_some(()));
    server.exchange(&hello());
    wait_for_lines(&path, 1);

    fs::rename(&path, &second).unwrap();
    fs::create_dir(&path).unwrap();
    server.signal("HUP");
    server.wait_for_log("cannot reopen the audit log");
    server.exchange(&hello());
    stop(server);
    assert_eq!([outcomes(&first).len(), outcomes(&second).len()], [1, 2]);
}

#[test]
fn a_path_that_cannot_be_opened_stops_the_command_with_one_line() {
    let unread_pipe = path_for("unopened");
    let folder = unread_pipe.parent().unwrap();
    let mut paths = vec![folder.join("missing/audit"), folder.into()];
    if cfg!(unix) {
        assert!(Command::new("mkfifo").arg(&unread_pipe).status().unwrap().success());
        paths.push(unread_pipe);
    }
    for path in paths {
        let output = demo(&["--audit-log", path.to_str().unwrap()]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.lines().count() == 1, "{said}");
        assert!(said.contains(&format!("cannot open --audit-log {}: ", path.display())), "{said}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_no_call_and_loses_no_line_in_silence() {
    let server = auditing(Path::new("/dev/full"));
    assert_eq!(server.status("Threads"), 1, "a thread before the first line");
    for _ in 0..3 {
        assert_eq!(server.exchange(&hello()).status, 200);
    }
    let dropped = || crate::metric(&server, "audit_lines_dropped_total");
    eventually("the count", || (dropped() == 3).then_some(()));
    let log = stop(server);
    assert_eq!(log.matches("the audit log is losing lines").count(), 1, "{log}");
    assert!(log.contains("the audit log has lost lines file=/dev/full lines=3"), "{log}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_stalls_holds_up_no_call_and_each_line_is_written_or_reported() {
    let path = path_for("stalled");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    // Opened both ways, a named pipe waits for no other end.
    let pipe = fs::OpenOptions::new().read(true).write(true).open(&path).unwrap();
    let server = auditing(&path);
    let mut client = server.connect();
    // With no session each is refused, in a line of 300 to 350 bytes. That is 10 MiB in all.
    let batch = Request::post(json!(vec![rpc::request(1, &"m".repeat(200), json!({})); 250]));
    for _ in 0..140 {
        assert_eq!(client.exchange(&batch).status, 400);
    }
    let lost = crate::metric(&server, "audit_lines_dropped_total") as usize;
    let reader = std::io::BufReader::new(fs::File::open(&path).unwrap());
    drop(pipe);
    let lines = std::thread::spawn(|| std::io::BufRead::lines(reader).count());
    let log = stop(server);
    let written = lines.join().unwrap();
    assert!(lost > 0 && written > (8 << 20) / 350, "{lost} lost, {written} written");
    assert_eq!(written + lost, 140 * 250);
    assert!(log.contains(&format!(" lines={lost}\n")), "{log}");
}
