//! Files that change nothing.

use std::fs;

use super::*;

#[track_caller]
fn assert_failed(outcome: &str, why: &str) {
    assert!(
        outcome.starts_with("error reload failed") && outcome.contains(why),
        "{why}: {outcome}"
    );
}

#[test]
fn a_broken_file_changes_nothing_and_the_log_says_why() {
    let folder = Folder::with(&[("a", plain()), ("b", plain())]);
    let server = folder.serve(&[]);
    let sessions = ["a", "b"].map(|name| Session::open(&server, name));
    let pids = sessions.each_ref().map(Session::pid);
    // Each of these would also remove `b` and add `new`.
    let with = |a| list(&[("a", entry(a)), ("new", plain())]);
    let whole = with(json!({}));
    for (text, why) in [
        (String::new(), "it is empty"),
        (whole[..whole.len() - 2].into(), "line 1, column"),
        ("{}".into(), "it lists no servers"),
        (list(&[]), "no server that can run"),
        (list(&[("a", entry(json!({"disabled": true})))]), "no server that can run"),
        (whole.replacen('{', r#"{ "mcploop": { "principals": [] },"#, 1), "principals"),
        (with(json!({"mcploop": {"shar": "everyone"}})), "did you mean"),
        (with(json!({"command": "no-such-program"})), r#"server \"a\": cannot start"#),
        (with(json!({"command": null})), r#"server \"a\": it has no \"command\""#),
        (with(json!({"args": "-y"})), "not an array"),
        (with(json!({"cwd": "absent"})), "not a directory"),
        (with(json!({"envFile": "absent.env"})), "absent.env"),
        (with(json!({"disabled": "ture"})), "neither true nor false"),
    ] {
        folder.write(CONFIG, &text);
        assert_failed(&reload(&server), why);
        assert_eq!(sessions.each_ref().map(Session::pid), pids, "{why}");
        assert_eq!(server.exchange(&initialize("new")).status, 404, "{why}");
    }
    fs::remove_file(folder.0.join(CONFIG)).unwrap();
    assert_failed(&reload(&server), "cannot read .mcp.json");
    folder.write(CONFIG, &whole);
    assert_eq!(reload(&server), summary(["new", "b", "", ""], 1));
}

#[test]
fn an_entry_that_never_ran_is_skipped_as_at_the_start() {
    let missing = entry(json!({"command": "no-such-program"}));
    let folder = Folder::with(&[("a", plain()), ("old", missing.clone())]);
    let server = folder.serve(&[]);
    let servers = [("a", plain()), ("old", missing.clone()), ("bad", missing), ("good", plain())];
    assert_eq!(folder.reload(&server, &servers), summary(["good", "", "", ""], 1));
    server.wait_for_log(r#"server "bad" is skipped"#);
    assert_eq!(folder.reload(&server, &[("old", plain())]), summary(["old", "a,good", "", ""], 0));
}

#[test]
fn a_settings_file_that_breaks_starts_no_server_that_it_had_turned_off() {
    let folder = Folder::with(&[("a", plain()), ("off", plain())]);
    folder.write(".claude/settings.json", "broken from the start");
    folder.write(".claude/settings.local.json", r#"{ "disabledMcpjsonServers": ["off"] }"#);
    let server = folder.serve(&[]);
    assert_eq!(reload(&server), summary([""; 4], 1));
    folder.write(".claude/settings.local.json", r#"{ "disabledMcpjsonServers": ["off" }"#);
    assert_failed(&reload(&server), "settings.local.json: line 1");
    assert_eq!(server.exchange(&initialize("off")).status, 404);
}
