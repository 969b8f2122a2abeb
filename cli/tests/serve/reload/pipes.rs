//! Files that keep their reader waiting.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use mcploop_tests::process::eventually;

use super::*;

fn make_pipe(folder: &Folder) -> PathBuf {
    let path = folder.0.join(CONFIG);
    fs::remove_file(&path).unwrap();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

/// Makes the config file a pipe, and sends SIGHUP. The reading lasts until the result is dropped.
fn hang(folder: &Folder, server: &ServerProcess) -> File {
    let path = make_pipe(folder);
    let writer = std::thread::spawn(move || File::options().write(true).open(path).unwrap());
    server.signal("HUP");
    eventually("the pipe to be opened", || writer.is_finished().then_some(()));
    writer.join().unwrap()
}

#[test]
fn calls_go_on_while_a_file_hangs_and_the_newest_contents_are_applied_last() {
    let folder = Folder::with(&[("a", plain())]);
    let server = folder.serve(&["--reload-timeout", "never"]);
    let session = Session::open(&server, "a");
    let pid = session.pid();
    let mut pipe = hang(&folder, &server);
    folder.write(CONFIG, &list(&[("a", plain()), ("newest", plain())]));
    for _ in 0..5 {
        server.signal("HUP");
        assert_eq!((session.pid(), server.status("Threads")), (pid, 2));
    }
    server.wait_for_log("still reading the servers");
    assert_eq!(outcomes(&server), [""; 0]);

    pipe.write_all(list(&[("a", plain()), ("older", plain())]).as_bytes()).unwrap();
    drop(pipe);
    server.wait_for_log("added=newest");
    let statuses = ["older", "newest"].map(|name| server.exchange(&initialize(name)).status);
    assert_eq!((statuses, session.pid()), ([404, 200], pid));
}

#[test]
fn what_a_pipe_gives_is_applied() {
    let folder = Folder::with(&[("a", plain())]);
    let server = folder.serve(&["--reload-timeout", "never"]);
    hang(&folder, &server).write_all(list(&[("b", plain())]).as_bytes()).unwrap();
    server.wait_for_log(&summary(["b", "a", "", ""], 0));
}

#[test]
fn a_pipe_that_gives_nothing_is_given_up_on_and_a_regular_file_never_is() {
    let folder = Folder::with(&[("a", plain())]);
    let server = folder.serve(&["--reload-timeout", "1ms"]);
    make_pipe(&folder);
    assert!(reload(&server).contains("no writer finished it in 1ms (--reload-timeout)"));
    assert_eq!(folder.reload(&server, &[("a", plain())]), summary([""; 4], 1));
}

#[test]
fn a_file_that_hangs_keeps_no_token_from_being_revoked_and_no_stop_from_ending() {
    let folder = Folder::with(&[("a", plain())]);
    folder.write("tokens", "ann old");
    let mut server = folder.serve(&["--token-file", "tokens", "--reload-timeout", "never"]);
    folder.write("tokens", "ann new");
    let _pipe = hang(&folder, &server);
    server.wait_for_log("reloaded tokens=1");
    let statuses = ["old", "new"].map(|it| server.exchange(&initialize("a").bearer(it)).status);
    assert_eq!(statuses, [401, 200]);
    server.signal("TERM");
    assert!(server.wait().success());
    assert!(!server.log().contains("reload failed"));
}
