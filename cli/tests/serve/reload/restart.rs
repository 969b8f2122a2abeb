//! A restart under `--state-dir`, which takes up the edits that a reload would.

use std::process::Command;

use mcploop_tests::process::{ServerProcess, signal};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use super::{CONFIG, Folder, Session, entry, initialize, list, plain};
use crate::support::MCPLOOP;

const FLAGS: [&str; 3] = ["--state-dir", "state", "--on-demand"];

fn stop(mut server: ServerProcess) -> String {
    server.signal("TERM");
    assert!(server.wait().success());
    server.log()
}

fn resume<'a>(server: &'a ServerProcess, name: &str, id: &str) -> Session<'a> {
    Session { server, path: format!("/servers/{name}/mcp"), id: id.into() }
}

/// Has a new client list the tools of `a`, and says whether that took a child.
fn needs_a_child(folder: &Folder) -> bool {
    let server = folder.serve(&FLAGS);
    let tools = Session::open(&server, "a").post(rpc::request(1, "tools/list", json!({}))).reply();
    assert!(tools["result"]["tools"].is_array(), "{tools}");
    stop(server).contains("fake child is up")
}

#[test]
fn sessions_follow_their_servers_names_unless_those_are_gone_or_stateful() {
    let stateful = || entry(json!({"mcploop": {"stateful": true}}));
    let servers = [("a", plain()), ("gone", plain()), ("was", stateful()), ("is", plain())];
    let folder = Folder::with(&servers);
    let server = folder.serve(&FLAGS);
    let ids = servers.each_ref().map(|(name, _)| Session::open(&server, name).id);
    let old_child = resume(&server, "a", &ids[0]).pid();
    stop(server);

    folder.write(CONFIG, &list(&[("is", stateful()), ("was", plain()), ("a", plain())]));
    let server = folder.serve(&FLAGS);
    let session = resume(&server, "a", &ids[0]);
    assert_ne!(session.pid(), old_child);
    session.ask().assert_finishes();
    for at in 1..4 {
        assert_eq!(resume(&server, servers[at].0, &ids[at]).call("whoami").status, 404);
    }
    server.wait_for_log("their path is no longer served");
    server.wait_for_log("their server is stateful now");
}

#[test]
fn a_server_is_remembered_until_its_command_or_one_of_its_files_changes() {
    let with = |secret: &str, word: &str| {
        let mut entry = entry(json!({"env": {"KEY": secret}}));
        entry["args"].as_array_mut().unwrap().push(Value::from(word));
        [("a", entry)]
    };
    let folder = Folder::with(&with("hunter2", "script"));
    folder.write("script", "one");
    assert_eq!([(); 3].map(|()| needs_a_child(&folder)), [true, false, false]);
    let stored = folder.read("state/servers.json");
    assert!(!stored.contains("hunter2"), "{stored}");

    let edits: [&dyn Fn(); 4] = [
        &|| folder.write("script", "another"),
        &|| folder.write(CONFIG, &list(&with("hunter3", "script"))),
        &|| folder.write(CONFIG, &list(&with("hunter3", "other"))),
        &|| folder.write("state/servers.json", &stored[..stored.len() / 2]),
    ];
    for edit in edits {
        edit();
        assert_eq!([(); 2].map(|()| needs_a_child(&folder)), [true, false]);
    }
    assert!(folder.0.join("state/servers.json.damaged").exists());

    // A crash forgets nothing of it.
    drop(folder.serve(&FLAGS));
    assert!(!needs_a_child(&folder));

    // What the old version said does not pass for the new one's word.
    let server = folder.serve(&FLAGS);
    folder.write("other", "upgraded while it runs");
    stop(server);
    assert!(needs_a_child(&folder));
}

/// The sample must never change: it stands for the files that users have. Its digest is that of this
/// machine's command, and it was learned in 2100, so that it is never due to be learned again.
#[test]
fn version_1_of_the_servers_file_is_read_whole() {
    let folder = Folder::with(&[("a", plain())]);
    let stored = || folder.read("state/servers.json").parse::<Value>().unwrap();
    assert!(needs_a_child(&folder));
    let digest = stored()["servers"]["a"]["command"].take();
    let text = include_str!("servers-v1.json").replace("DIGEST", digest.as_str().unwrap());
    folder.write("state/servers.json", &text);
    let sample: Value = text.parse().unwrap();
    let said = &sample["servers"]["a"]["said"]["said"][0];

    let server = folder.serve(&FLAGS);
    assert_eq!(server.exchange(&initialize("a")).reply()["result"], said["greeting"]);
    let session = Session::open(&server, "a");
    for (method, key, outcome) in [
        ("tools/list", "tools", "result"),
        ("prompts/list", "prompts", "result"),
        ("resources/list", "resources", "result"),
        ("resources/templates/list", "resourceTemplates", "error"),
    ] {
        let reply = session.post(rpc::request(1, method, json!({}))).reply();
        assert_eq!(reply[outcome], said[key][outcome], "{reply}");
    }
    // So that what is read below has been written anew.
    folder.write("state/servers.json", "");
    assert!(!stop(server).contains("fake child is up"));
    assert_eq!(stored(), sample);
}

#[test]
fn a_servers_file_of_a_later_release_is_set_aside() {
    let folder = Folder::with(&[("a", plain())]);
    let newer = r#"{"format":"mcploop-servers","version":2,"servers":5}"#;
    assert!(needs_a_child(&folder));
    folder.write("state/servers.json", newer);
    assert!(stop(folder.serve(&FLAGS)).contains("a later release wrote it"));
    assert_eq!(folder.read("state/servers.json.newer"), newer);
}

#[test]
fn what_a_later_release_kept_of_one_server_is_asked_again() {
    let folder = Folder::with(&[("a", plain())]);
    assert!(needs_a_child(&folder));
    let newer = folder.read("state/servers.json").replace(r#""format":1"#, r#""format":2"#);
    folder.write("state/servers.json", &newer);
    let server = folder.serve(&FLAGS);
    server.wait_for_log("what the server said before cannot be read");
    server.wait_for_log("fake child is up");
}

#[test]
fn a_server_that_a_reload_added_or_changed_is_remembered() {
    let with = |word: &str| {
        let mut entry = plain();
        entry["args"].as_array_mut().unwrap().push(Value::from(word));
        [("a", entry)]
    };
    let reload_to = |folder: &Folder, server: ServerProcess, word| {
        folder.reload(&server, &with(word));
        Session::open(&server, "a").post(rpc::request(1, "tools/list", json!({})));
        stop(server);
    };
    for before in [[("b", plain())], with("old")] {
        let folder = Folder::with(&before);
        folder.write("script", "one");
        reload_to(&folder, folder.serve(&FLAGS), "script");
        assert!(!needs_a_child(&folder));

        // This reload restarts nothing, so what is remembered is still the old version's word.
        let server = folder.serve(&FLAGS);
        folder.write("script", "upgraded while it runs");
        reload_to(&folder, server, "script");
        assert!(needs_a_child(&folder));
    }
}

#[test]
fn the_log_names_the_server_and_principal_of_a_session_whose_token_is_gone() {
    let folder = Folder::with(&[("a", plain())]);
    folder.write("tokens", "ann secret");
    let server = folder.serve(&["--state-dir", "state", "--token-file", "tokens"]);
    assert_eq!(server.exchange(&initialize("a").bearer("secret")).status, 200);
    stop(server);
    let log = stop(folder.serve(&FLAGS));
    assert!(log.contains(r#"has no token" server=a principal=ann"#), "{log}");
}

#[cfg(unix)]
#[test]
fn no_child_has_a_descriptor_of_the_folder() {
    let folder = Folder::with(&[("a", plain())]);
    let server = folder.serve(&FLAGS);
    let descriptors = Session::open(&server, "a").inspect()["descriptors"].to_string();
    assert!(descriptors.contains("pipe:") && !descriptors.contains("/state"), "{descriptors}");
}

#[test]
fn a_check_leaves_the_folder_alone() {
    let folder = Folder::with(&[("a", plain())]);
    let mut check = Command::new(MCPLOOP);
    check.args(["serve", "--check", "--config", CONFIG]).args(FLAGS).current_dir(&folder.0);
    assert!(check.output().unwrap().status.success());
    assert!(!folder.0.join("state").exists());
}

/// A service manager may send its SIGTERM to every process of the service.
#[test]
fn a_session_whose_child_ends_during_the_drain_is_saved_all_the_same() {
    let folder = Folder::with(&[("a", plain())]);
    let mut server = folder.serve(&["--state-dir", "state", "--drain-timeout", "1m"]);
    let (busy, idle) = (Session::open(&server, "a"), Session::open(&server, "a"));
    let (asking, child, id) = (busy.ask(), idle.pid(), idle.id);
    server.signal("TERM");
    server.wait_for_log("stopping");
    signal(child, if cfg!(windows) { "KILL" } else { "TERM" });
    server.wait_for_log(&format!("pid={child} status="));
    asking.assert_finishes();
    assert!(server.wait().success());
    assert_ne!(resume(&folder.serve(&FLAGS), "a", &id).pid(), child);
}
