//! `--state-dir`: sessions across a restart, and the folder that they wait in.

use std::fs;
use std::path::{Path, PathBuf};
#[cfg(unix)]
use std::{fs::Permissions, os::unix::fs::PermissionsExt};

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11};
use serde_json::json;

use crate::command_line::assert_fails_in_one_line;
use crate::{demo, metric, start};

/// A state folder that does not exist yet, and nor does its parent.
struct State(PathBuf);

impl State {
    fn new(test: &str) -> Self {
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("restart-{test}"));
        let _ = fs::remove_dir_all(&parent);
        Self(parent.join("state"))
    }

    fn flag(&self) -> String {
        format!("--state-dir={}", self.0.display())
    }

    fn start(&self) -> ServerProcess {
        start(&[&self.flag()])
    }

    /// Leaves one session in the folder, and returns its id.
    fn save_a_session(&self) -> String {
        let server = self.start();
        let session = server.connect().initialize(V2025_11);
        stop(server);
        session
    }

    fn file(&self) -> PathBuf {
        self.0.join("sessions.json")
    }
}

/// Returns its log.
fn stop(mut server: ServerProcess) -> String {
    server.signal("TERM");
    assert!(server.wait().success());
    server.log()
}

fn echo(server: &ServerProcess, session: &str) -> u16 {
    let call = rpc::call(1, "echo", json!({"text": "hello"}));
    server.exchange(&Request::post(call).session(session)).status
}

#[cfg(unix)]
fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_session_outlives_each_stop_and_is_kept_in_private() {
    let state = State::new("outlives");
    let session = state.save_a_session();
    for _ in 0..2 {
        #[cfg(unix)]
        assert_eq!((mode(&state.0), mode(&state.file())), (0o700, 0o600));
        let server = state.start();
        assert_eq!(echo(&server, &session), 200);
        let log = stop(server);
        assert!(
            log.contains("sessions restored sessions=1") && log.contains("reason=saved"),
            "{log}"
        );
        assert!(!log.contains(" warn ") && !log.contains(&session), "{log}");
    }
}

#[test]
fn a_closed_session_does_not_come_back_after_a_crash() {
    let state = State::new("crash");
    let session = state.save_a_session();
    let mut server = state.start();
    assert!(!state.file().exists());
    assert_eq!(server.exchange(&Request::delete(&session)).status, 200);
    server.signal("KILL");
    server.wait();
    assert_eq!(echo(&state.start(), &session), 404);
}

#[test]
fn a_second_signal_still_saves() {
    let state = State::new("at-once");
    let server = start(&[&state.flag(), "--drain-timeout", "1h"]);
    let session = server.connect().initialize(V2025_11);
    let mut sleeper = server.connect();
    sleeper.send(&Request::post(rpc::call(1, "sleep", json!({"ms": 3_600_000}))).session(&session));
    sleeper.head();
    server.signal("TERM");
    server.wait_for_log("stopping");
    stop(server);
    assert_eq!(echo(&state.start(), &session), 200);
}

#[test]
fn a_start_that_fails_loses_nothing() {
    let state = State::new("failed-start");
    let session = state.save_a_session();
    let other = start(&[]);
    let port = other.address().port().to_string();
    for (flag, value) in [("--port", &*port), ("--token-file", "absent.txt"), ("--node-id", "a.b")]
    {
        assert_fails_in_one_line(&mut demo(&[&state.flag(), flag, value]), value);
    }
    assert_eq!(echo(&state.start(), &session), 200);
}

#[test]
fn two_processes_cannot_share_the_folder() {
    let state = State::new("shared");
    let first = state.start();
    let holder =
        if cfg!(windows) { String::new() } else { format!("another process (pid {})", first.id()) };
    let naming = format!("{holder} is using it");
    for _ in 0..2 {
        assert_fails_in_one_line(&mut demo(&[&state.flag()]), &naming);
    }
}

#[test]
fn a_file_that_cannot_be_used_is_set_aside_whole() {
    let state = State::new("damaged");
    let session = state.save_a_session();
    let saved = fs::read_to_string(state.file()).unwrap();
    for (text, kept_as) in [
        (&saved[..saved.len() / 2], "sessions.json.damaged"),
        ("", "sessions.json.damaged.2"),
        (&saved.replacen(r#""version":1"#, r#""version":2"#, 1), "sessions.json.newer"),
    ] {
        fs::write(state.file(), text).unwrap();
        let server = state.start();
        let warning = server.wait_for_log("was set aside");
        assert!(warning.contains(" warn ") && warning.contains(kept_as), "{warning}");
        assert_eq!((echo(&server, &session), metric(&server, "sessions")), (404, 0));
        stop(server);
        assert_eq!(fs::read_to_string(state.0.join(kept_as)).unwrap(), text);
    }
}

#[cfg(unix)]
#[test]
fn a_folder_that_others_can_write_to_is_refused_and_one_that_they_can_read_is_pointed_out() {
    let state = State::new("rights");
    let session = state.save_a_session();
    for mode in [0o770, 0o707] {
        fs::set_permissions(&state.0, Permissions::from_mode(mode)).unwrap();
        assert_fails_in_one_line(&mut demo(&[&state.flag()]), "other users can write to it");
    }
    fs::set_permissions(&state.0, Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(state.file(), Permissions::from_mode(0o644)).unwrap();
    let server = state.start();
    server.wait_for_log("other users can look into --state-dir");
    server.wait_for_log("other users could open this file");
    assert_eq!(echo(&server, &session), 200);
    stop(server);
    assert_eq!(mode(&state.file()), 0o600);
}

#[test]
fn a_path_that_is_no_folder_gets_one_line() {
    let state = State::new("no-folder");
    state.save_a_session();
    let file = state.file().display().to_string();
    assert_fails_in_one_line(&mut demo(&["--state-dir", &file]), "it is not a directory");
    #[cfg(unix)]
    assert_fails_in_one_line(demo(&["--state-dir=~/state"]).current_dir(&state.0), "home folder");
}

#[test]
fn a_failure_to_save_is_an_error_in_the_log() {
    let state = State::new("unsaved");
    let server = state.start();
    fs::create_dir_all(state.file().join("in the way")).unwrap();
    let log = stop(server);
    assert!(log.contains(" error the sessions could not be saved"), "{log}");
}
