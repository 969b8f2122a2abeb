//! `--config` and other flags, given more than once.

use std::process::Command;

use mcploop_tests::process::ServerProcess;

use crate::support::Home;

fn home() -> Home {
    let home = Home::with(
        "user.json",
        r#"{ "mcpServers": { "a": { "command": "report", "args": ["a"] },
            "both": { "command": "report", "args": ["both", "user"] } } }"#,
    );
    let both = "[mcp_servers.both]\ncommand = 'report'\nargs = ['both', 'project']";
    home.write("project/.codex/config.toml", both);
    home
}

#[test]
fn every_file_is_served_and_a_later_name_wins_aloud() {
    let (home, files) = (home(), ["user.json", "project/.codex/config.toml"]);
    let [a, both] = home.start(&files, ["a", "both"]);
    assert_eq!(
        (&*a.cwd, &*both.cwd, &*both.args[0]),
        ("HOME/elsewhere", "HOME/project", "project")
    );
    home.check(&files).assert_says(&["both", "skipped", "user.json", "config.toml", "rename"]);
}

#[test]
fn a_file_that_is_given_twice_is_read_once() {
    let check = home().check(&["user.json", "project/../user.json"]);
    assert_eq!((check.servers(), check.stderr.lines().count()), (vec!["a", "both"], 1));
    check.assert_says(&["user.json", "more than once"]);
}

#[test]
fn a_file_with_nothing_to_serve_stops_no_other_and_a_broken_one_does() {
    let home = home();
    home.write("empty.json", r#"{ "mcpServers": {} }"#);
    let check = home.check(&["user.json", "empty.json"]);
    assert_eq!(check.servers(), ["a", "both"]);
    check.assert_says(&["empty.json", "no servers"]);

    let check = home.check(&["absent.json", "user.json"]);
    assert!(!check.passed);
    check.assert_says(&["absent.json"]);
}

#[test]
fn a_flag_that_overrides_itself_is_named() {
    for (first, second, named) in [
        ("--cwd=/absent", "--cwd=/", "--cwd"),
        ("--token-file=a", "--token-file=b", "--token-file"),
        ("--max-calls=1", "--max-calls=2", "--max-calls"),
        ("-v", "--quiet", "--verbose or --quiet"),
        ("--env=KEY=s3cret", "--env=KEY=s3cret2", "--env KEY"),
    ] {
        let home = home();
        home.write("elsewhere/b", "ann secret");
        let check = home.check(&["user.json", first, second]);
        assert!(check.passed && !check.stderr.contains("s3cret"), "{check:?}");
        check.assert_says(&[named, "only the last counts"]);
    }
    let adding_up = ["user.json", "--env=A=1", "--env=B=1", "--allow-host=a", "--allow-host=b"];
    assert_eq!(home().check(&adding_up).stderr, "");

    let mut demo = Command::new(env!("CARGO_BIN_EXE_mcploop"));
    demo.args(["demo", "--port", "0", "--node-id", "a", "--node-id", "b"]);
    ServerProcess::start(&mut demo).wait_for_log("--node-id is given more than once");
}
