//! `mcploop.principals`: what `--check` shows of it, and the mistakes that stop the command.

use crate::support::{Check, Home};

const SERVERS: &str = r#""mcpServers": {
    "files": { "command": "true" },
    "git": { "command": "true", "mcploop": { "prefix": "g" } },
    "my notes": { "command": "true" },
    "off": { "command": "true", "disabled": true } }"#;

fn file(principals: &str) -> String {
    format!(r#"{{ {SERVERS}, "mcploop": {{ "principals": {principals} }} }}"#)
}

/// With a token for each of `holders`.
fn check_for(holders: &[&str], principals: &str) -> Check {
    let home = Home::with("a.json", &file(principals));
    let lines = holders.iter().enumerate().map(|(at, name)| format!("{name} secret-{at}\n"));
    home.write("elsewhere/tokens", &lines.collect::<String>());
    home.check(&["a.json", "--token-file=tokens"])
}

fn check_ann(settings: &str) -> Check {
    check_for(&["ann"], &format!(r#"{{ "ann": {settings} }}"#))
}

/// What follows the servers.
#[track_caller]
fn rights(check: &Check) -> &str {
    let start = ["\nprincipal ", "\nany other"].iter().find_map(|it| check.stdout.find(it));
    &check.stdout[start.unwrap_or_else(|| panic!("{check:?}")) + 1..]
}

#[test]
fn check_shows_who_may_use_what_and_no_credential() {
    let principals = r#"{
        "_note": "a remark",
        "*": { "allow": ["git__log"] },
        "readers": { "allow": ["files__*", "git__*"], "deny": ["git__reset"], "readOnly": true },
        "_ci": { "allow": ["*"], "deny": ["my notes__*"], "//": "a remark",
            "env": { "git": { "KEY": "${TOKEN}", "USER": "s3cret" }, "off": { "KEY": "${UNSET}" } } },
        "gone": { "allow": [] } }"#;
    let check = check_for(&["readers", "_ci", "gone"], principals);
    let expected = r#"principal readers
  allow    files__* git__*
  deny     git__reset
  may use  files: all; read-only
  may use  git: all but what is denied; read-only
principal _ci
  allow    *
  deny     "my notes__*"
  may use  files: all
  may use  git: all; own children, with KEY USER
principal gone
  may use  nothing
any other principal
  allow    git__log
  may use  git: part, with no resources
variables that no server inherits
  TOKEN
"#;
    assert_eq!((rights(&check), &*check.stderr), (expected, ""));
    assert!(!["hunter2", "s3cret", "/personal"].iter().any(|it| check.stdout.contains(it)));
}

#[test]
fn those_not_listed_get_nothing_unless_there_are_no_principals() {
    let check = check_for(&["ann", "bob", "ann"], "{}");
    assert_eq!(rights(&check), "any other principal\n  who      ann bob\n  may use  nothing\n");
    check.assert_says(&["is empty", "nobody"]);
    let check = Home::with("a.json", &format!("{{ {SERVERS} }}")).check(&["a.json"]);
    assert_eq!(check.stdout.matches("  for      every caller\n").count(), 3, "{check:?}");
}

#[test]
fn principals_are_read_from_any_file_and_from_one_of_their_own() {
    let ann = r#"{ "ann": { "allow": ["a__*"], "env": { "a": { "KEY": "${TOKEN}" } } } }"#;
    let (a, ours) =
        (r#""a": { "command": "true" }"#, format!(r#""mcploop": {{ "principals": {ann} }}"#));
    let toml = "[mcp_servers.a]\ncommand = 'true'\n\
        [mcploop.principals.ann]\nallow = ['a__*']\nenv.a.KEY = '${TOKEN}'";
    for files in [
        &[("a.json", format!(r#"{{ "servers": {{ {a} }}, {ours} }}"#))][..],
        &[("project/.mcp.json", format!("{{ {a}, {ours} }}"))],
        &[("project/.mcp.json", format!(r#"{{ {a}, "mcploop.principals": {ann} }}"#))],
        &[(".codex/config.toml", toml.into())],
        &[("rights.json", format!("{{ {ours} }}")), ("a.json", format!("{{ {a} }}"))],
    ] {
        let home = Home::with("elsewhere/tokens", "ann secret");
        let mut words = vec!["--token-file=tokens"];
        for (path, text) in files {
            home.write(path, text);
            words.push(path);
        }
        let check = home.check(&words);
        assert!(
            rights(&check).contains("  may use  a: all; own children, with KEY\n"),
            "{check:?}"
        );
        assert_eq!(check.stderr, "");
    }
}

#[test]
fn a_mistake_in_a_principal_names_its_place_and_no_value() {
    for (settings, words) in [
        (r#"["*"]"#, &["must be an object"][..]),
        ("null", &["must be an object"]),
        (r#"{ "alow": ["*"] }"#, &["\"alow\"", "mean \"allow\""]),
        (r#"{ "read_only": true }"#, &["mean \"readOnly\""]),
        (r#"{ "colour": 1 }"#, &["allow, deny, readOnly, env"]),
        (r#"{ "allow": "*" }"#, &["\"allow\" is not an array"]),
        (r#"{ "deny": null }"#, &["\"deny\" is not an array"]),
        (r#"{ "deny": [["git__reset"]] }"#, &["\"deny\"", "not text"]),
        (r#"{ "deny": ["git__reset"], "deny": [] }"#, &["\"deny\" is given twice"]),
        (r#"{ "readOnly": "yes" }"#, &["\"readOnly\"", "true or false"]),
        (r#"{ "readOnly": null }"#, &["\"readOnly\"", "true or false"]),
        (r#"{ "env": ["s3cret"] }"#, &["\"env\" must be an object of servers"]),
        (r#"{ "env": { "KEY": "s3cret" } }"#, &["\"KEY\"", "{ \"SERVER\": {"]),
        (r#"{ "env": { "file": {} } }"#, &["\"file\"", "mean \"files\""]),
        (r#"{ "env": { "tickets": {} } }"#, &["\"tickets\"", "files, git, my notes"]),
        (r#"{ "env": { "git": "s3cret" } }"#, &["\"env.git\" must be an object"]),
        (r#"{ "env": { "git": {}, "git": {} } }"#, &["\"git\" is given twice"]),
        (r#"{ "env": { "git": { "A": "s3cret", "A": "" } } }"#, &["\"A\" is given twice"]),
        (r#"{ "env": { "git": { "A": ["s3cret"] } } }"#, &["server \"git\"", "env.A"]),
        (r#"{ "env": { "git": { "A": "${UNSET}" } } }"#, &["server \"git\"", "UNSET is not set"]),
        (r#"{ "env": { "git": { "A": "a${s3cret}" } } }"#, &["\"env.A\" refers to is not set"]),
        (r#"{ "env": { "git": { "A": "${input:key}" } } }"#, &["only its editor"]),
        (r#"{ "allow": ["*"], "env": { "git": { "PATH": "/proc" } } }"#, &["cannot start"]),
    ] {
        let check = check_ann(settings);
        check.assert_fails(&[&["principal \"ann\""], words].concat());
        assert!(!check.stderr.contains("s3cret"), "{check:?}");
    }
    for (principals, words) in [
        ("null", &["must be an object of principals"][..]),
        (r#"["ann"]"#, &["must be an object of principals"]),
        (r#"{ "ann": { "allow": [] }, "ann": { "allow": ["*"] } }"#, &["\"ann\" is given twice"]),
        (r#"{ "*": { "env": { "git": {} } } }"#, &["principal \"*\"", "list each by name"]),
    ] {
        check_for(&["ann"], principals).assert_fails(&[&["a.json"], words].concat());
    }
}

#[test]
fn a_credential_that_is_not_set_stops_the_command_in_any_clients_file() {
    let text = file(r#"{ "ann": { "allow": ["*"], "env": { "git": { "KEY": "${UNSET}" } } } }"#);
    for path in ["project/.mcp.json", "project/.gemini/settings.json"] {
        Home::with(path, &text).check(&[path]).assert_fails(&["\"ann\"", "UNSET is not set"]);
    }
}

#[test]
fn rights_in_a_wrong_place_or_in_two_places_stop_the_command() {
    let (server, ann) = (r#""a": { "command": "true" }"#, r#"{ "ann": { "deny": ["*"] } }"#);
    for (text, word) in [
        (r#""principals": ANN"#, "under \"principals\""),
        (r#""mcpLoop": { "principals": {} }"#, "mcpLoop.principals"),
        (r#""mcplop": { "principals": ANN }"#, "mcplop.principals"),
        (r#""mcploop": { "principles": ANN }"#, "mcploop.principles"),
        (r#""mcploop": { "principals": {}, "readOnly": true }"#, "\"readOnly\""),
        (r#""mcploop.principals.ann": { "deny": ["*"] }"#, "principals.ann"),
        (r#""settings": { "mcploop": { "principals": {} } }"#, "settings.mcploop.principals"),
        (r#""servers": { "mcploop": { "principals": ANN } }"#, "servers.mcploop.principals"),
        (r#""mcploop": { "principals": ANN, "principals": {} }"#, "twice"),
        (r#""mcploop": { "principals": ANN }, "mcploop": { "principals": {} }"#, "twice"),
        (r#""mcploop": { "principals": ANN }, "mcploop.principals": {}"#, "twice"),
    ] {
        for list in [server.into(), format!(r#""mcpServers": {{ {server} }}"#)] {
            let home = Home::with("a.json", &format!("{{ {list}, {} }}", text.replace("ANN", ann)));
            home.check(&["a.json"]).assert_fails(&["a.json", word]);
        }
    }
    let home = Home::with("a.json", &file(ann));
    home.write("b.json", &file("{}"));
    home.check(&["a.json", "b.json"]).assert_fails(&["b.json", "twice", "a.json"]);

    let home = Home::with("project/.mcp.json", &format!("{{ {server} }}"));
    home.write("project/.claude/settings.json", &file(ann));
    home.check(&["project/.mcp.json"]).assert_fails(&["would not be enforced"]);

    let named_so = r#"{ "principals": { "command": "true", "env": { "env": "a" } } }"#;
    assert_eq!(Home::with("a.json", named_so).check(&["a.json"]).servers(), ["principals"]);
}

#[test]
fn a_personal_server_cannot_take_an_entrys_name() {
    let text = file(r#"{ "ann": { "allow": ["*"], "env": { "git": {} } } }"#);
    let home = Home::with("a.json", &text.replace("\"files\"", "\"git@ann\""));
    home.check(&["a.json"]).assert_fails(&["\"git@ann\"", "rename"]);
}

#[test]
fn a_pattern_that_does_not_do_what_it_seems_to_gets_a_warning() {
    for (pattern, words) in [
        ("tickets__*", &["matches no server", "SERVER__NAME"][..]),
        ("off__*", &["matches no server", "is served"]),
        ("reset", &["matches no server", "SERVER__NAME"]),
        ("git", &["matches no server", "write \"git__*\""]),
        ("g__re*", &["matches no server", "not its prefix", "write \"git__re*\""]),
        ("my_notes__*", &["not its prefix", "write \"my notes__*\""]),
        ("git__.*", &["only * is special"]),
        ("git__log, git__diff", &["only * is special"]),
        ("git__reset ", &["letter for letter"]),
    ] {
        let check =
            check_ann(&format!(r#"{{ "allow": ["*", "f*", "*log"], "deny": ["{pattern}"] }}"#));
        assert!(check.passed && check.stderr.lines().count() == 1, "{check:?}");
        check.assert_says(&[&["principal \"ann\"", pattern, "\"deny\""], words].concat());
    }
}

#[test]
fn settings_that_have_no_effect_get_a_warning() {
    check_ann(r#"{ "readOnly": true }"#).assert_says(&["\"ann\"", "no \"allow\""]);
    let unused = r#"{ "allow": ["files__*"], "env": { "git": { "A": "b" } } }"#;
    check_ann(unused).assert_says(&["\"ann\"", "\"git\"", "is not used"]);

    let text = file(r#"{ "ann": { "allow": ["*"], "env": { "files": { "TOKEN": "mine" } } } }"#);
    let text = text.replacen(r#""true""#, r#""true", "args": ["--key=${TOKEN}"]"#, 1);
    Home::with("a.json", &text).check(&["a.json"]).assert_says(&["TOKEN is already filled in"]);
}

#[test]
fn credentials_in_a_file_with_no_servers_are_told_so() {
    let principals = r#"{ "ann": { "allow": ["*"], "env": { "git": { "A": "b" } } } }"#;
    let text = format!(r#"{{ "mcpServers": {{}}, "mcploop": {{ "principals": {principals} }} }}"#);
    let check = Home::with("a.json", &text).check(&["a.json"]);
    check.assert_says(&["is no server's name; there are no servers"]);
}

#[test]
fn rights_that_no_token_has_get_a_warning() {
    let principals = r#"{ "Ann": { "allow": ["*"] }, "*": { "allow": [] } }"#;
    let check = check_for(&["ann"], principals);
    assert!(check.passed && check.stderr.lines().count() == 1, "{check:?}");
    check.assert_says(&["\"Ann\"", "no token has this name"]);

    let mut home = Home::with("a.json", &file(r#"{ "default": { "allow": ["*"] } }"#));
    home.check(&["a.json"]).assert_says(&["without tokens", "every caller nothing"]);
    home.check(&["a.json", "--token-file=absent"]).assert_says(&["cannot read absent"]);
    home.env.push(("MCPLOOP_TOKEN", "secret"));
    assert_eq!(home.check(&["a.json"]).stderr, "");
}
