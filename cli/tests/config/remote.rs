//! How each client spells a remote server. Only `--check` runs here, which connects to nothing.

use crate::support::{Check, Home};

fn check(file: &str, text: &str) -> Check {
    let check = Home::with(file, text).check(&[file]);
    assert!(!format!("{check:?}").contains("hunter2"), "{check:?}");
    check
}

fn check_entry(file: &str, entry: &str) -> Check {
    let other = r#""other": { "command": "report" }"#;
    check(file, &format!(r#"{{ "mcpServers": {{ "a": {{ {entry} }}, {other} }} }}"#))
}

/// What is shown under `label`, for each server that has it.
fn shown<'a>(check: &'a Check, label: &str) -> Vec<&'a str> {
    let lines = check.stdout.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(' '));
    lines.filter(|(own, _)| *own == label).map(|(_, text)| text.trim()).collect()
}

#[test]
fn each_clients_keys_give_the_url_and_the_transport() {
    for (file, keys, transport) in [
        ("project/.mcp.json", r#""type": "http", "url": URL"#, "http"),
        ("project/.mcp.json", r#""type": "streamable-http", "url": URL"#, "http"),
        ("project/.mcp.json", r#""type": "sse", "url": URL"#, "sse"),
        ("project/.cursor/mcp.json", r#""url": URL"#, ""),
        ("project/.vscode/mcp.json", r#""type": "sse", "url": URL"#, ""),
        ("project/.gemini/settings.json", r#""httpUrl": URL"#, "http"),
        ("project/.gemini/settings.json", r#""url": URL"#, ""),
        (".codeium/windsurf/mcp_config.json", r#""serverUrl": URL"#, ""),
        (".copilot/mcp-config.json", r#""type": "http", "url": URL, "tools": ["*"]"#, "http"),
        ("cline.json", r#""type": "streamableHttp", "url": URL, "env": {}, "args": []"#, "http"),
        ("cline.json", r#""transportType": "sse", "url": URL"#, "sse"),
        ("cline.json", r#""transport": { "type": "sse", "url": URL }"#, "sse"),
        ("own.json", r#""transport": "streamable_http", "url": URL"#, "http"),
    ] {
        let check = check_entry(file, &keys.replace("URL", r#""http://a.example/mcp""#));
        assert_eq!(shown(&check, "url"), ["http://a.example/mcp"], "{keys}: {check:?}");
        assert_eq!((&*shown(&check, "type").concat(), &*check.stderr), (transport, ""), "{keys}");
    }
}

#[test]
fn zed_and_opencode_have_headers_too() {
    let zed = r#"{ "context_servers": { "a": { "url": "http://localhost/mcp", "headers": { "X-Key": "hunter2" } } } }"#;
    let opencode = r#"{ "mcp": { "a": { "type": "remote", "url": "http://localhost/{env:TOKEN}",
        "oauth": false, "headers": { "X-Key": "{env:TOKEN}" } } } }"#;
    for check in [check("project/.zed/settings.json", zed), check("opencode.json", opencode)] {
        assert_eq!((shown(&check, "headers"), &*check.stderr), (vec!["X-Key"], ""), "{check:?}");
    }
}

#[test]
fn codex_names_the_variables_that_hold_its_headers() {
    let text = r#"
        [mcp_servers.a]
        url = "http://localhost/mcp"
        bearer_token_env_var = "TOKEN"
        http_headers = { X-Region = "eu" }
        env_http_headers = { X-Key = "TOKEN", X-Optional = "UNSET" }
        [mcp_servers.unset]
        url = "http://localhost/mcp"
        bearer_token_env_var = "UNSET"
        [mcp_servers.pasted]
        url = "http://localhost/mcp"
        bearer_token_env_var = "hunter2""#;
    let check = check(".codex/config.toml", text);
    assert_eq!(shown(&check, "headers"), ["X-Region X-Key Authorization"], "{check:?}");
    check.assert_says(&["UNSET is not set", "X-Optional is left out"]);
    check.assert_says(&["unset", "is skipped", "UNSET is not set"]);
    check.assert_says(&["pasted", "is skipped", "bearer_token_env_var", "is not set"]);
}

#[test]
fn a_variable_that_is_not_set_never_changes_where_the_headers_go() {
    let in_url = r#""url": "http://${env:UNSET}a.example/mcp""#;
    let in_header = r#""url": "http://localhost/mcp", "headers": { "A": "Bearer ${UNSET}" }"#;
    let skipped = check_entry("project/.mcp.json", in_url);
    assert_eq!(skipped.servers(), ["other"]);
    skipped.assert_says(&["is skipped", "UNSET is not set"]);
    let served = check_entry("project/.mcp.json", in_header);
    assert_eq!(served.servers(), ["a", "other"]);
    served.assert_says(&["UNSET is not set"]);
    for entry in [in_url, in_header] {
        check_entry("own.json", entry).assert_fails(&["UNSET is not set"]);
    }
}

#[test]
fn no_key_is_ignored_in_silence() {
    for (keys, words) in [
        (r#""oauth": { "clientSecret": "hunter2" }"#, ["oauth", "needs its client id"]),
        (r#""authProviderType": "google_credentials""#, ["authProviderType", "is not enforced"]),
        (r#""headersHelper": "./token""#, ["headersHelper", "no command is run"]),
        (r#""env": { "KEY": "hunter2" }"#, ["env", "is for a command"]),
        (r#""type": "http", "command": "report""#, ["command", "is ignored"]),
        (r#""mcploop": { "hangTimeout": "1m" }"#, ["hangTimeout", "is for a command"]),
        (r#""timeout": 5000"#, ["timeout", "callTimeout"]),
        (r#""serverUrl": "http://localhost/sse""#, ["url", "is ignored"]),
        (r#""headers": { "A": "Bearer $TOKEN" }"#, ["headers.A", "looks like a variable"]),
        (r#""headers": { "A": "" }"#, ["header A", "has no value"]),
        (r#""command": "report""#, ["url", "is for a URL, and not a command"]),
    ] {
        let entry = format!(r#""url": "http://localhost/mcp", {keys}"#);
        let check = check_entry("project/.mcp.json", &entry);
        assert_eq!(
            (check.servers(), check.stderr.lines().count()),
            (vec!["a", "other"], 1),
            "{check:?}"
        );
        check.assert_says(&words);
    }
}

#[test]
fn a_broken_one_is_skipped_without_its_secret() {
    for (keys, why) in [
        (r#""url": "a.example/hunter2""#, "must begin with https://"),
        (r#""url": "wss://a.example/hunter2", "type": "ws""#, "speaks http and sse"),
        (r#""url": ["hunter2"]"#, "not text"),
        (r#""url": URL, "headers": ["A: hunter2"]"#, "is not an object"),
        (r#""url": URL, "headers": { "A: hunter2": "" }"#, "is no header's"),
        (r#""url": URL, "headers": { "A": "hunter2\nB: c" }"#, "line break"),
        (r#""url": URL, "headers": { "A": "${input:key}" }"#, "only its editor"),
    ] {
        let keys = keys.replace("URL", r#""http://localhost/mcp""#);
        let check = check_entry("project/.vscode/mcp.json", &keys);
        assert_eq!(check.servers(), ["other"]);
        check.assert_says(&["is skipped", why]);
    }
}

#[test]
fn claude_codes_lists_go_by_url_where_they_have_any() {
    let list = r#"{ "ours": { "url": "http://a.example/mcp" }, "bad": { "url": "http://b.a.example/hunter2" },
        "named": { "url": "http://c.example/mcp" }, "local": { "command": "report" } }"#;
    let names = r#"{ "serverName": "named" }, { "serverName": "local" }"#;
    for (key, items, served) in [
        ("deniedMcpServers", r#"{ "serverUrl": "*://*.a.example/${TOKEN}" }"#, "ours named local"),
        (
            "allowedMcpServers",
            &format!(r#"{names}, {{ "serverUrl": "http://a.example/*" }}"#),
            "ours local",
        ),
        ("allowedMcpServers", &format!(r#"{names}, {{ "serverCommand": ["x"] }}"#), "named"),
    ] {
        let home = Home::with("project/.mcp.json", list);
        home.write("project/.claude/settings.json", &format!(r#"{{ "{key}": [{items}] }}"#));
        assert_eq!(home.check(&["project/.mcp.json"]).servers().join(" "), served, "{items}");
    }
}

#[test]
fn only_a_url_of_this_very_process_is_skipped() {
    let (everywhere, proxy) = ("--host=0.0.0.0", "--public-url=http://a.example/tools");
    for (flags, url, is_ours) in [
        (&[][..], "http://127.0.0.1:9/mcp", true),
        (&[], "http://[::1]:9/servers/other/sse", true),
        (&[], "http://localhost:10/mcp", false),
        (&[], "http://127.0.0.2:9/mcp", false),
        (&[], "http://a.example:9/mcp", false),
        (&[everywhere], "http://127.0.0.2:9/mcp", true),
        (&[everywhere, "--allow-host=box"], "http://BOX:9/mcp", true),
        (&[everywhere, "--allow-host=box"], "http://a.example:9/mcp", false),
        (&[proxy], "http://a.example:80/tools/mcp", true),
        (&[proxy], "http://a.example/tools/other/mcp", false),
    ] {
        let text =
            format!(r#"{{ "a": {{ "url": "{url}" }}, "other": {{ "command": "report" }} }}"#);
        let words = [&[".mcp.json", "--port=9", "--allow-anonymous"], flags].concat();
        let check = Home::with(".mcp.json", &text).check(&words);
        assert_eq!(check.servers(), ["a", "other"][usize::from(is_ours)..], "{flags:?} {url}");
        assert_eq!(check.stderr.contains("this very mcploop"), is_ours, "{check:?}");
    }
}

#[test]
fn a_principal_gives_headers_to_a_url_and_variables_to_a_command() {
    let with = |own: &str| {
        let servers =
            r#"{ "web": { "url": "http://localhost/mcp" }, "local": { "command": "report" } }"#;
        let principals = format!(r#"{{ "principals": {{ "ann": {{ "allow": ["*"], {own} }} }} }}"#);
        check("own.json", &format!(r#"{{ "mcpServers": {servers}, "mcploop": {principals} }}"#))
    };
    let check = with(r#""headers": { "web": { "X-Key": "${TOKEN}" } }"#);
    assert!(check.stdout.contains("web: all; own sessions, with X-Key\n"), "{check:?}");
    assert!(check.stdout.ends_with("variables that no server inherits\n  TOKEN\n"), "{check:?}");
    for (own, why) in [
        (r#""env": { "web": { "KEY": "hunter2" } }"#, r#"give it "headers""#),
        (r#""headers": { "local": { "A": "hunter2" } }"#, r#"give it "env""#),
        (r#""headers": { "Authorization": "hunter2" }"#, "is no server's name"),
        (r#""headers": { "web": { "A": "${UNSET}" } }"#, "UNSET is not set"),
        (r#""headers": { "web": { "A": "hunter2\nB: c" } }"#, "line break"),
    ] {
        with(own).assert_fails(&["ann", why]);
    }
}

#[cfg(feature = "oauth")]
#[test]
fn each_clients_settings_for_logging_in_are_read() {
    for (keys, login, warning) in [
        (r#""oauth": { "clientId": "a", "callbackPort": 8080, "scopes": "a b" }"#, "stored", ""),
        (r#""auth": { "CLIENT_ID": "a", "CLIENT_SECRET": "hunter2" }"#, "stored", ""),
        (r#""oauth": { "client_id": "a" }, "scopes": ["a"]"#, "stored", ""),
        (r#""oauth": { "enabled": true }, "authProviderType": "dynamic_discovery""#, "", ""),
        (r#""oauth": { "enabled": false, "clientId": "a" }"#, "off", ""),
        (r#""oauth": false"#, "off", ""),
        (r#""oauth": { "tokenUrl": "https://a.example/hunter2" }"#, "", "oauth.tokenUrl"),
        (r#""oauth": { "redirectUri": "https://a.example/" }"#, "off", "does not log in"),
        (r#""oauth": { "clientId": "a" }, "headers": { "Authorization": "a" }"#, "", "ignored"),
        (r#""oauth_resource": "https://a.example""#, "", "oauth_resource"),
        (r#""oauth": { "grantType": "client_credentials" }"#, "", "is skipped"),
    ] {
        let check =
            check_entry("project/.mcp.json", &format!(r#""url": "http://localhost/mcp", {keys}"#));
        assert_eq!(shown(&check, "login").concat(), login, "{keys}");
        assert_eq!(check.stderr.lines().count(), usize::from(!warning.is_empty()), "{check:?}");
        assert!(check.stderr.contains(warning), "{check:?}");
    }
}
