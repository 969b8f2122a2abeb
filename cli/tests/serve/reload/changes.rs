//! What a good file changes, and what it leaves alone.

use super::*;
#[cfg(unix)]
use crate::child;
use crate::support::wait_for_end;

#[test]
fn servers_come_go_and_restart_and_the_others_are_untouched() {
    let folder = Folder::with(&[("kept", plain()), ("gone", plain()), ("changed", plain())]);
    let server = folder.serve(&[]);
    let sessions = ["kept", "gone", "changed"].map(|name| Session::open(&server, name));
    let [kept_pid, gone_pid, changed_pid] = sessions.each_ref().map(Session::pid);
    let running = sessions.each_ref().map(Session::ask);
    let [kept, gone, changed] = &sessions;
    assert_eq!(server.exchange(&initialize("new")).status, 404);
    #[cfg(unix)]
    assert_eq!(server.status("Threads"), 1);

    let other = entry(json!({"env": {"KEY": "s3cret"}}));
    let outcome =
        folder.reload(&server, &[("new", plain()), ("changed", other), ("kept", plain())]);
    assert_eq!(outcome, summary(["new", "gone", "changed", ""], 1));
    server.wait_for_log(&format!("server=new url=http://{}/servers/new/mcp", server.address()));
    assert_eq!([gone.call("whoami").status, server.exchange(&initialize("gone")).status], [404; 2]);
    for call in running {
        call.assert_finishes();
    }
    wait_for_end(gone_pid);
    wait_for_end(changed_pid);
    assert_eq!(kept.pid(), kept_pid);
    assert_eq!(changed.inspect()["env"]["KEY"], "s3cret");
    assert_eq!(Session::open(&server, "new").inspect()["env"]["KEY"], Value::Null);
    assert!(!server.log().contains("s3cret"));
    #[cfg(unix)]
    mcploop_tests::process::eventually("the reading thread to end", || {
        (server.status("Threads") == 1).then_some(())
    });
}

#[test]
fn the_order_of_servers_and_of_variables_is_no_change() {
    let [one, other] = [r#"{ "A": "1", "B": "2" }"#, r#"{ "B": "2", "A": "1" }"#]
        .map(|env| move |text: String| text.replace(r#""ENV""#, env));
    let (a, b) = (("a", entry(json!({"env": "ENV"}))), ("b", plain()));
    let folder = Folder::with(&[]);
    folder.write(CONFIG, &one(list(&[a.clone(), b.clone()])));
    let server = folder.serve(&[]);
    let sessions = ["a", "b"].map(|name| Session::open(&server, name));
    let pids = sessions.each_ref().map(Session::pid);
    folder.write(CONFIG, &other(list(&[b, a])));
    assert_eq!(reload(&server), summary([""; 4], 2));
    assert_eq!(sessions.each_ref().map(Session::pid), pids);
    assert_eq!(Session::open(&server, "a").inspect()["env"]["A"], "1");
}

#[cfg(unix)]
#[test]
fn each_part_of_a_command_restarts_it_and_so_does_its_env_file() {
    let mut current = entry(json!({"envFile": "a.env"}));
    let folder = Folder::with(&[("a", current.clone())]);
    folder.write("a.env", "KEY=old");
    let server = folder.serve(&[]);
    let session = Session::open(&server, "a");
    let mut words = child::command_line();
    std::os::unix::fs::symlink(words.remove(0), folder.0.join("link")).unwrap();
    words.push("--test-threads=1".into());
    for (key, value) in
        [("command", json!(folder.0.join("link"))), ("args", json!(words)), ("cwd", json!("/"))]
    {
        let before = session.pid();
        current[key] = value;
        assert_eq!(
            folder.reload(&server, &[("a", current.clone())]),
            summary(["", "", "a", ""], 0)
        );
        assert_ne!(session.pid(), before, "{key}");
    }
    folder.write("a.env", "KEY=new");
    assert_eq!(reload(&server), summary(["", "", "a", ""], 0));
    let child = session.inspect();
    assert_eq!((&child["env"]["KEY"], &child["cwd"]), (&json!("new"), &json!("/")));
}

#[test]
fn a_change_of_settings_alone_is_applied() {
    let with = |settings| [("a", entry(json!({"mcploop": settings})))];
    let folder = Folder::with(&with(json!({})));
    let server = folder.serve(&[]);
    let sessions = [(); 2].map(|()| Session::open(&server, "a"));
    let pids = sessions.each_ref().map(Session::pid);
    assert_ne!(pids[0], pids[1]);

    let reconfigured = summary(["", "", "", "a"], 0);
    assert_eq!(folder.reload(&server, &with(json!({"callTimeout": "1h"}))), reconfigured);
    assert_eq!(sessions.each_ref().map(Session::pid), pids);
    let restarted = summary(["", "", "a", ""], 0);
    assert_eq!(folder.reload(&server, &with(json!({"share": "everyone"}))), restarted);
    assert_eq!(sessions[0].pid(), sessions[1].pid());
    let hurried = json!({"share": "everyone", "callTimeout": "50ms"});
    assert_eq!(folder.reload(&server, &with(hurried)), reconfigured);
    assert!(sessions[0].call("never").reply()["error"].to_string().contains("timeout"));
    assert_eq!(folder.reload(&server, &with(json!({"stateful": true}))), restarted);
}

#[test]
fn a_stateful_servers_sessions_end_when_it_restarts() {
    let with = |key| [("a", entry(json!({"env": {"KEY": key}, "mcploop": {"stateful": true}})))];
    let folder = Folder::with(&with("old"));
    let server = folder.serve(&["--stateless"]);
    let session = Session::open(&server, "a");
    let pid = session.pid();
    assert_eq!(folder.reload(&server, &with("new")), summary(["", "", "a", ""], 0));
    wait_for_end(pid);
    assert_eq!(session.call("whoami").status, 404);
    assert_eq!(Session::open(&server, "a").inspect()["env"]["KEY"], "new");
}

#[cfg(unix)]
#[test]
fn a_server_that_is_turned_off_and_on_comes_back_with_the_limits_of_the_start() {
    let folder = Folder::with(&[("a", plain()), ("b", plain())]);
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -Sn 200; exec "$0" serve --port 0 --config "$1""#,
        crate::support::MCPLOOP,
        CONFIG,
    ]);
    let server = ServerProcess::start(shell.current_dir(&folder.0).env(child::ERA, "Handshake"));
    let old = Session::open(&server, "b");
    let limits = old.inspect()["limits"].take();

    let off = entry(json!({"disabled": true}));
    assert_eq!(
        folder.reload(&server, &[("a", plain()), ("b", off)]),
        summary(["", "b", "", ""], 1)
    );
    let on = entry(json!({"env": {"KEY": "new"}}));
    assert_eq!(folder.reload(&server, &[("a", plain()), ("b", on)]), summary(["b", "", "", ""], 1));
    let child = Session::open(&server, "b").inspect();
    assert_eq!((&child["env"]["KEY"], &child["limits"]), (&json!("new"), &limits));
    assert_eq!(old.call("whoami").status, 404);

    folder.write(".claude/settings.json", r#"{ "disabledMcpjsonServers": ["b"] }"#);
    assert_eq!(reload(&server), summary(["", "b", "", ""], 1));
}

#[test]
fn a_new_servers_url_is_the_public_one() {
    let folder = Folder::with(&[("a", plain())]);
    let server = folder.serve(&["--public-url", "https://mcp.example/tools"]);
    folder.reload(&server, &[("a", plain()), ("my files", plain())]);
    server.wait_for_log("url=https://mcp.example/tools/servers/my%20files/mcp");
    assert!(!server.log().contains("tools/servers/a/"));
    Session::open(&server, "my%20files").pid();
}

#[test]
fn a_reload_during_a_stop_is_ignored() {
    let folder = Folder::with(&[("a", plain())]);
    let mut server = folder.serve(&["--drain-timeout", "1m"]);
    let session = Session::open(&server, "a");
    let running = session.ask();
    server.signal("TERM");
    server.wait_for_log("stopping");
    folder.write(CONFIG, &list(&[("b", plain())]));
    server.signal("HUP");
    server.wait_for_log("the reload is ignored");
    running.assert_finishes();
    assert!(server.wait().success());
    assert_eq!(outcomes(&server), [""; 0]);
}
