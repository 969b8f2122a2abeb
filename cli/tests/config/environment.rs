//! `env`, `envFile` and `PATH`, and that their values stay out of sight.

use crate::support::{Home, PATH};

/// Between the folders of `PATH`.
const AND: &str = if cfg!(windows) { ";" } else { ":" };
const FILE: &str = "project/.vscode/mcp.json";

fn home(entry: &str) -> Home {
    let entry = format!(r#"{{ "command": "report", "args": ["a"], {entry} }}"#);
    Home::with(FILE, &format!(r#"{{ "servers": {{ "a": {entry} }} }}"#))
}

#[test]
fn an_env_file_comes_between_the_inherited_variables_and_env() {
    let home = home(r#""envFile": ".env", "env": { "BOTH": "entry", "GONE": null }"#);
    home.write(
        "project/.env",
        "\u{feff}# was='old\r\nexport TOKEN=file\r\nBOTH=file\nGONE=1\nPRICE=pa$$word${HOME}\n\
        WORDS = two words # note\nQUOTED=\"a # b\\nc\"\nRAW='C:\\new'\nEMPTY=\nTWICE=1\nTWICE=2",
    );
    let [mut server] = home.start(&[FILE], ["a"]);
    server.env.retain(|name, _| name != "HOME" && name != "PATH");
    let pairs: Vec<_> = server.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let expected = [
        "BOTH=entry",
        "EMPTY=",
        "PRICE=pa$$word${HOME}",
        "QUOTED=a # b\nc",
        "RAW=C:\\new",
        "TOKEN=file",
        "TWICE=2",
        "WORDS=two words",
    ];
    assert_eq!(pairs, expected);
    assert_eq!(home.check(&[FILE]).stderr, "");
}

#[test]
fn a_missing_env_file_skips_its_entry() {
    let check = home(r#""envFile": "~/absent.env""#).check(&[FILE]);
    check.assert_says(&["skipped", "envFile", "HOME/absent.env"]);
}

#[test]
fn null_takes_a_variable_away() {
    let home = home(r#""env": { "TOKEN": null, "FLAG": null }"#);
    let [server] = home.start(&[FILE, "--env=FLAG=1"], ["a"]);
    assert_eq!(server.env.keys().collect::<Vec<_>>(), ["HOME", "PATH"]);
}

#[test]
fn vs_code_adds_to_path_and_the_others_replace_it() {
    let home = home(r#""env": { "PATH": "/opt/bin" }"#);
    assert_eq!(home.start(&[FILE], ["a"])[0].env["PATH"], format!("{}{AND}/opt/bin", *PATH));
    let entry = r#"{ "command": "report", "args": ["a"], "env": { "PATH": "/opt/bin+${PATH}" } }"#;
    let entry = entry.replace('+', AND);
    home.write("a.json", &format!(r#"{{ "mcpServers": {{ "a": {entry} }} }}"#));
    assert_eq!(home.start(&["a.json"], ["a"])[0].env["PATH"], format!("/opt/bin{AND}{}", *PATH));
}

#[test]
fn a_command_that_path_cannot_start_is_told_why() {
    let home = Home::with("bin/plain", "");
    home.write("a.json", r#"{ "mcpServers": { "a": { "command": "plain" } } }"#);
    let check = home.check(&["a.json", &format!("--env=PATH=/absent{AND}../bin")]);
    check.assert_says(&["it is on PATH as", "/bin/plain', which is not executable"]);
    assert!(!home.check(&["a.json"]).stderr.contains("executable"));

    let mut home = Home::with("a.json", r#"{ "mcpServers": { "a": { "command": "sh" } } }"#);
    home.env.push(("HOME", "/"));
    let check = home.check(&["a.json", "--env=PATH=~/bin"]);
    assert!(!check.passed);
    check.assert_says(&["not on PATH", "~"]);
}

#[test]
fn check_shows_no_part_of_a_secret() {
    let list =
        |env: &str| format!(r#"{{ "mcpServers": {{ "a": {{ "command": "report", {env} }} }} }}"#);
    for (file, text, expected) in [
        ("a.json", list(r#""envFile": "a.env", "env": { "B": "s3cret" }"#), "line 2"),
        ("a.json", list(r#""env": { "A": "x${s3cret!}y" }"#), "env.A"),
        (".mcp.json", list(r#""env": { "A": "x${s3cret}y" }"#), "env.A"),
        ("a.json", list(r#""env": ["A=s3cret"]"#), "not an object"),
        ("a.json", list(r#""env": { "A=s3cret": "" }"#), "has a '='"),
        ("a.json", list(r#""env": { "A": s3cret }"#), "line 1"),
        (".gemini/settings.json", list(r#""env": { "A": "pa$s3cret" }"#), "env.A"),
        ("a.toml", "[mcp_servers.a.env]\nA = s3cret".into(), "line 2, column 5"),
        ("a.toml", "[mcp_servers.a.env]\nA = \"s3cret".into(), "line 2"),
    ] {
        let home = Home::with(file, &text);
        home.write("a.env", "A=s3cret\ns3cret alone\nKEY=-----BEGIN\ns3cretAb==\ns3cretA=\n");
        let check = home.check(&[file]);
        check.assert_says(&[expected]);
        assert!(!format!("{check:?}").contains("s3cret"), "{check:?}");
    }
}
