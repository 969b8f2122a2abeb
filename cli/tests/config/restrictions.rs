//! A setting that restricts a server is honoured, or named in a warning.

use crate::support::{Check, Home};

fn check(file: &str, list: &str, beside: &str, within: &str) -> Check {
    let servers =
        format!(r#""a": {{ "command": "report", {within} }}, "b": {{ "command": "true" }}"#);
    Home::with(file, &format!(r#"{{ "{list}": {{ {servers} }}, {beside} }}"#)).check(&[file])
}

#[test]
fn a_key_of_an_entry_that_is_not_enforced_is_named() {
    for (key, value) in [
        ("sandboxEnabled", "true"),
        ("sandbox", r#"{ "network": {} }"#),
        ("enabledTools", r#"["ls"]"#),
        ("tools", r#"["ls"]"#),
        ("timeout", "5"),
        ("someNewPermission", "false"),
    ] {
        let check = check("a.json", "mcpServers", "", &format!(r#""{key}": {value}"#));
        assert_eq!(check.servers(), ["a", "b"]);
        check.assert_says(&["\"a", key, "not enforced"]);
    }
}

#[test]
fn a_key_beside_a_nested_command_is_named_too() {
    let entry = r#"{ "transport": { "type": "stdio", "command": "true", "sandbox": true } }"#;
    let home = Home::with("a.json", &format!(r#"{{ "mcpServers": {{ "a": {entry} }} }}"#));
    let check = home.check(&["a.json"]);
    assert_eq!(check.servers(), ["a"]);
    check.assert_says(&["sandbox", "not enforced"]);
}

#[test]
fn a_key_that_restricts_nothing_gets_no_warning() {
    let within = r#""sandboxEnabled": false, "disabledTools": [], "tools": ["*"], "description": "x", "_note": 1"#;
    let beside = r#""theme": "dark", "sandbox": false, "permissions": { "deny": ["Bash(rm:*)"] }"#;
    assert_eq!(check("a.json", "mcpServers", beside, within).stderr, "");
}

#[test]
fn a_restriction_beside_the_list_that_is_not_enforced_is_named() {
    for (list, beside, key) in [
        ("servers", r#""sandbox": { "filesystem": { "denyRead": ["/"] } }"#, "sandbox"),
        ("mcpServers", r#""tools": { "sandbox": "docker" }"#, "tools.sandbox"),
        ("mcpServers", r#""tools": { "exclude": ["mcp_a_rm"] }"#, "tools.exclude"),
        ("mcpServers", r#""permissions": { "deny": ["mcp__a__rm"] }"#, "permissions.deny"),
        ("context_servers", r#""agent": { "profiles": { "ask": {} } }"#, "agent.profiles"),
        ("mcp", r#""tools": { "a*": false }"#, "tools"),
        ("mcp", r#""permission": { "a_rm": "deny" }"#, "permission"),
        ("mcp", r#""agent": { "plan": { "tools": { "a*": false } } }"#, "agent.plan.tools"),
        ("mcpServers", r#""excludeTools": ["rm"]"#, "excludeTools"),
        ("mcpServers", r#""enabled_tools": ["ls"]"#, "enabled_tools"),
        ("mcp_servers", r#""sandbox_mode": "read-only""#, "sandbox_mode"),
    ] {
        check("a.json", list, beside, "").assert_says(&[key, "not enforced"]);
    }
}

#[test]
fn a_server_that_the_file_rules_out_is_not_served() {
    for (beside, served) in [
        (r#""mcp": { "excluded": ["a"] }"#, &["b"][..]),
        (r#""mcp": { "allowed": ["a"] }"#, &["a"]),
        (r#""mcp": { "allowed": [] }"#, &["a", "b"]),
        (r#""excludeMCPServers": ["b"]"#, &["a"]),
        (r#""allowMCPServers": ["b"]"#, &["b"]),
        (r#""deniedMcpServers": [{ "serverName": "a" }]"#, &["b"]),
        (r#""allowedMcpServers": [{ "serverName": "a" }, { "serverCommand": ["true"] }]"#, &["b"]),
        (r#""allowedMcpServers": []"#, &[]),
        (r#""admin": { "mcp": { "enabled": false } }"#, &[]),
        (r#""chat.mcp.access": "none""#, &[]),
    ] {
        assert_eq!(check("a.json", "mcpServers", beside, "").servers(), served, "{beside}");
    }
}

#[test]
fn claude_codes_settings_apply_to_the_projects_list() {
    let list = r#"{ "mcpServers": { "a": { "command": "true" }, "b": { "command": "true" } } }"#;
    let home = Home::with("project/.mcp.json", list);
    home.write("project/.claude/settings.local.json", r#"{ "disabledMcpjsonServers": ["a"] }"#);
    home.write("project/.claude/settings.json", r#"{ "permissions": { "deny": ["mcp__b__rm"] } }"#);
    let check = home.check(&["project/.mcp.json"]);
    assert_eq!(check.servers(), ["b"]);
    check.assert_says(&["permissions.deny", "not enforced"]);
}
