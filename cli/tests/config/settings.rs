//! Each server's settings, from flags and from under the key `mcploop`.

use std::process::Command;

use crate::support::{Check, Home, PATH};

/// Checks a file whose server `a` has `within` in its entry.
fn check(within: &str, flags: &[&str]) -> Check {
    let list = format!(r#""a": {{ "command": "true", {within} }}, "b": {{ "command": "true" }}"#);
    let home = Home::with("a.json", &format!(r#"{{ "mcpServers": {{ {list} }} }}"#));
    home.check(&[&["a.json"], flags].concat())
}

fn check_file(text: &str) -> Check {
    Home::with("a.json", text).check(&["a.json"])
}

fn check_lone(flags: &[&str]) -> Check {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcploop"));
    let output = command
        .args(["serve", "--check"])
        .args(flags)
        .arg("true")
        .env("PATH", &*PATH)
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Check { passed: output.status.success(), stdout, stderr }
}

/// The lines of `--check` that show settings, with no warning beside them.
#[track_caller]
fn shown(check: &Check) -> Vec<&str> {
    assert!(check.passed && check.stderr.is_empty(), "{check:?}");
    check.stdout.lines().filter_map(|line| line.strip_prefix("  settings ")).collect()
}

#[test]
fn settings_are_read_from_every_clients_file() {
    let ours = r#""mcploop": { "share": "everyone", "onDemand": true, "idleStop": 90,
        "callTimeout": "2m", "hangTimeout": "never", "//": "a comment", "stateful": null }"#;
    let toml = "[mcp_servers.a]\ncommand = 'true'\n[mcp_servers.a.mcploop]\nshare = 'everyone'\n\
        onDemand = true\nidleStop = 90\ncallTimeout = '2m'\nhangTimeout = 'never'";
    for (file, text) in [
        ("a.json", r#"{ "mcpServers": { "a": { "command": "true", OURS } } }"#),
        ("project/.mcp.json", r#"{ "a": { "command": "true", OURS } }"#),
        ("project/.vscode/mcp.json", r#"{ "servers": { "a": { "command": "true", OURS } } }"#),
        ("project/opencode.json", r#"{ "mcp": { "a": { "command": ["true"], OURS } } }"#),
        (
            "project/.zed/settings.json",
            r#"{ "context_servers": { "a": { "command": { "path": "true" }, OURS } } }"#,
        ),
        ("a.json", r#"{ "mcpServers": { "a": { "transport": { "command": "true", OURS } } } }"#),
        (".codex/config.toml", toml),
    ] {
        let check = Home::with(file, &text.replace("OURS", ours)).check(&[file]);
        let expected = "share=everyone onDemand=true idleStop=90s callTimeout=2m hangTimeout=never";
        assert_eq!(shown(&check), [expected], "{file}");
    }
}

#[test]
fn an_entry_wins_over_the_flags_and_only_differences_are_shown() {
    assert_eq!(shown(&check(r#""mcploop": {}"#, &["--max-starting=2"])), [""; 0]);
    let flags =
        ["--shared", "--on-demand", "--idle-stop=5m", "--call-timeout=9", "--hang-timeout=1"];
    let of_flags = "share=principal onDemand=true idleStop=5m callTimeout=9s hangTimeout=1s";
    let own = r#""mcploop": { "share": "session", "onDemand": false, "callTimeout": "never" }"#;
    assert_eq!(shown(&check(own, &flags)), ["idleStop=5m hangTimeout=1s", of_flags]);
    assert_eq!(
        shown(&check(r#""mcploop": { "stateful": true }"#, &flags)),
        ["stateful=true onDemand=true callTimeout=9s hangTimeout=1s", of_flags]
    );
}

#[test]
fn a_mistake_under_our_key_names_the_server_and_the_key() {
    for (settings, words) in [
        (r#"{ "shared": true }"#, &["\"shared\"", "mean \"share\""][..]),
        (r#"{ "on_demand": true }"#, &["\"on_demand\"", "mean \"onDemand\""]),
        (r#"{ "statefull": null }"#, &["\"statefull\"", "mean \"stateful\""]),
        (r#"{ "callTiemout": 1 }"#, &["mean \"callTimeout\""]),
        (r#"{ "colour": 1 }"#, &["\"colour\"", "share, stateful, onDemand"]),
        (r#"{ "share": true }"#, &["\"share\"", "session, principal or everyone"]),
        (r#"{ "share": ["everyone"] }"#, &["\"share\"", "session, principal or everyone"]),
        (r#"{ "stateful": "maybe" }"#, &["\"stateful\"", "true or false"]),
        (r#"{ "idleStop": "soon" }"#, &["\"idleStop\"", "a duration"]),
        (r#"{ "hangTimeout": -1 }"#, &["\"hangTimeout\"", "a duration"]),
        (r#"{ "callTimeout": 0 }"#, &["\"callTimeout\"", "say never"]),
        (r#"{ "idleStop": 1, "idleStop": 2 }"#, &["\"idleStop\"", "twice"]),
        (r#"{ "stateful": true, "share": "principal" }"#, &["\"stateful\" and \"share\""]),
        (r#"{ "idleStop": "5m", "stateful": true }"#, &["\"stateful\" and \"idleStop\""]),
        (r#""everyone""#, &["\"mcploop\"", "an object"]),
    ] {
        let check = check(&format!(r#""mcploop": {settings}"#), &[]);
        check.assert_fails(&[&["a.json", "server \"a\""], words].concat());
    }
    let agreeing = r#""mcploop": { "stateful": true, "share": "session", "idleStop": "never" }"#;
    assert_eq!(shown(&check(agreeing, &[])), ["stateful=true"]);
}

#[test]
fn a_setting_beside_the_command_is_told_where_it_belongs() {
    for (within, advice) in [
        (r#""stateful": true"#, r#""mcploop": { "stateful""#),
        (r#""idle_stop": 5"#, r#""mcploop": { "idleStop""#),
        (r#""mcploop.share": "everyone""#, r#""mcploop": { "share""#),
        (r#""mcpLoop": { "share": "everyone" }"#, r#"spelled "mcploop""#),
    ] {
        let check = check(within, &[]);
        assert!(check.passed && !check.stdout.contains("settings"), "{check:?}");
        check.assert_says(&["server \"a\"", "is ignored", advice]);
    }
}

#[test]
fn our_key_at_the_top_of_a_file_is_neither_ignored_nor_a_server() {
    let server = r#""a": { "command": "true" }"#;
    for list in [server.into(), format!(r#""mcpServers": {{ {server} }}"#)] {
        for (top, word) in [
            (r#""mcploop": { "principles": {} }"#, "\"principles\""),
            (r#""mcploop": { "share": "everyone" }"#, "its own entry"),
        ] {
            check_file(&format!("{{ {list}, {top} }}")).assert_fails(&["a.json", word]);
        }
        let check = check_file(&format!(r#"{{ {list}, "mcploop": {{}} }}"#));
        assert_eq!((check.servers(), &*check.stderr), (vec!["a"], ""));
    }
    assert_eq!(check_file(r#"{ "mcploop": { "command": "true" } }"#).servers(), ["mcploop"]);
}

#[test]
fn a_lone_command_takes_its_settings_from_flags_that_agree() {
    assert_eq!(shown(&check_lone(&["--stateful", "--share=session"])), ["stateful=true"]);
    assert_eq!(shown(&check_lone(&["--shared", "--share=principal"])), ["share=principal"]);
    for flags in [
        ["--shared", "--share=everyone"],
        ["--share=session", "--shared"],
        ["--stateful", "--shared"],
        ["--share=everyone", "--stateful"],
        ["--stateful", "--idle-stop=1m"],
        ["--stateful", "--stateless"],
    ] {
        check_lone(&flags).assert_fails(&flags.map(|flag| flag.split('=').next().unwrap()));
    }
    check_lone(&["--share=all"]).assert_fails(&["--share", "'all'", "everyone"]);
    check_lone(&["--max-starting=0"]).assert_fails(&["--max-starting", "above 0"]);
    check("", &["--stateful"]).assert_fails(&["--stateful", "entries"]);
}
