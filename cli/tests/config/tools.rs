//! An entry's prefix, and the keys with which clients hide tools.

use crate::support::{Check, Home};

fn check(file: &str, list: &str, within: &str) -> Check {
    let servers =
        format!(r#""a": {{ "command": "true", {within} }}, "b": {{ "command": "true" }}"#);
    Home::with(file, &format!(r#"{{ "{list}": {{ {servers} }} }}"#)).check(&[file])
}

fn check_own(within: &str) -> Check {
    check("a.json", "mcpServers", within)
}

/// The lines of `--check` about names and tools, with single spaces.
fn shown(check: &Check) -> String {
    let lines = check.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ours = lines.filter(|words| ["prefix", "tools", "hides"].contains(&words[0]));
    ours.map(|words| words.join(" ")).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_clients_keys_hide_what_they_do_there() {
    let copilot = ".copilot/mcp-config.json";
    for (file, list, within, expected) in [
        ("a.json", "mcpServers", r#""disabledTools": ["rm", "mv"]"#, "hides rm mv"),
        ("a.json", "mcpServers", r#""disabledTools": [], "excludeTools": null"#, ""),
        ("a.json", "mcpServers", r#""disabledTools": ["rm"], "disabledTools": []"#, "hides rm"),
        (
            "a.json",
            "mcpServers",
            r#""excludeTools": ["rm"], "disabledTools": ["mv"]"#,
            "hides rm mv",
        ),
        (
            "a.json",
            "mcpServers",
            r#""includeTools": ["ls", "rm"], "excludeTools": ["rm"]"#,
            "tools only ls rm, hides rm",
        ),
        ("a.json", "mcpServers", r#""includeTools": []"#, "tools none"),
        ("a.json", "mcpServers", r#""includeTools": null"#, ""),
        (
            "a.json",
            "mcpServers",
            r#""includeTools": ["ls", "rm"], "enabled_tools": ["ls", "mv"]"#,
            "tools only ls",
        ),
        ("a.json", "amp.mcpServers", r#""includeTools": ["*"]"#, ""),
        (
            "a.json",
            "mcp_servers",
            r#""enabled_tools": ["ls"], "disabled_tools": ["rm"]"#,
            "tools only ls, hides rm",
        ),
        ("a.json", "mcp_servers", r#""enabled_tools": []"#, "tools none"),
        (copilot, "mcpServers", r#""tools": ["ls"]"#, "tools only ls"),
        (copilot, "mcpServers", r#""tools": []"#, "tools none"),
        (copilot, "mcpServers", r#""tools": ["*"]"#, ""),
        (copilot, "mcpServers", r#""tools": "*""#, ""),
    ] {
        let check = check(file, list, within);
        assert_eq!((&*shown(&check), &*check.stderr), (expected, ""), "{within}");
        assert_eq!(check.servers(), ["a", "b"]);
    }
}

#[test]
fn a_list_beside_a_nested_command_counts_too() {
    let entry = r#"{ "disabledTools": ["rm"], "transport": { "command": "true", "disabledTools": ["mv"] } }"#;
    let home = Home::with("a.json", &format!(r#"{{ "mcpServers": {{ "a": {entry} }} }}"#));
    assert_eq!(shown(&home.check(&["a.json"])), "hides rm mv");
}

#[test]
fn arguments_and_patterns_mean_what_they_do_to_the_client_and_get_a_warning() {
    for (within, expected, warning) in [
        (r#""includeTools": ["run(git log)"]"#, "tools only run", "with any arguments"),
        (r#""excludeTools": ["run(rm)"]"#, "hides run(rm)", "exact name"),
        (r#""includeTools": ["*"]"#, "tools only *", "exact name"),
        (r#""disabledTools": ["delete_*"]"#, "hides delete_*", "exact name"),
    ] {
        let check = check_own(within);
        assert_eq!(shown(&check), expected);
        check.assert_says(&["server \"a\"", warning]);
    }
}

#[test]
fn a_merged_name_in_a_list_gets_a_warning() {
    for within in [
        r#""disabledTools": ["a__rm"]"#,
        r#""includeTools": ["x__rm"], "mcploop": { "prefix": "x" }"#,
    ] {
        check_own(within).assert_says(&["server \"a\"", "mean \"rm\""]);
    }
    assert_eq!(check_own(r#""disabledTools": ["b__rm"]"#).stderr, "");
}

#[test]
fn an_entry_whose_list_cannot_be_read_is_not_served() {
    for (key, value) in [
        ("disabledTools", r#""rm""#),
        ("excludeTools", r#"[{ "name": "rm" }]"#),
        ("includeTools", "{}"),
    ] {
        let check = check_own(&format!(r#""{key}": {value}"#));
        assert_eq!(check.servers(), ["b"]);
        check.assert_says(&["\"a\" is skipped", key]);
    }
}

#[test]
fn a_prefix_is_text_that_fits_a_name_or_none() {
    let with = |prefix: &str| check_own(&format!(r#""mcploop": {{ "prefix": {prefix} }}"#));
    for (prefix, expected) in [
        (r#""my-a""#, "prefix my-a__"),
        (r#""""#, "prefix none"),
        ("false", "prefix none"),
        ("true", ""),
        ("null", ""),
    ] {
        let check = with(prefix);
        assert_eq!((&*shown(&check), &*check.stderr), (expected, ""));
    }
    for (prefix, why) in
        [(r#""a.b""#, "ASCII letters"), ("[]", "ASCII letters"), (r#""a__""#, "leave out")]
    {
        with(prefix).assert_fails(&["server \"a\"", "\"prefix\"", why]);
    }
    check_own(r#""mcploop": { "prefx": "a" }"#).assert_fails(&["mean \"prefix\""]);
    check_own(r#""prefix": "a""#).assert_says(&["is ignored", r#""mcploop": { "prefix""#]);
}
