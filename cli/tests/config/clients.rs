//! A file of each client, with the keys and variables that its own manual describes.

use crate::support::{Home, Started};

#[test]
fn claude_desktop() {
    let file = ".config/Claude/claude_desktop_config.json";
    let home = Home::with(
        file,
        r#"{ "globalShortcut": "", "mcpServers": { "files": {
            "command": "report", "args": ["files", "~/far", "${LATER}"], "env": { "KEY": "a$b" }
        } } }"#,
    );
    let [files] = home.start(&[file], ["files"]);
    assert_eq!(files.args, ["~/far", "${LATER}"]);
    assert_eq!((&*files.env["KEY"], &*files.cwd), ("a$b", "HOME/elsewhere"));
    home.check(&[file]).assert_says(&["LATER is not set"]);
}

#[test]
fn claude_code_with_and_without_the_wrapper() {
    let list = r#"{
        "db": { "type": "stdio", "command": "report",
            "args": ["db", "${CLAUDE_PROJECT_DIR}/a", "${CLAUDE_PROJECT_DIR:-.}", "${PORT:-5432}", "$TOKEN"],
            "env": { "KEY": "${TOKEN}", "OPTIONAL": "${UNSET}" } },
        "servers": { "command": "report", "args": ["servers", "${CLAUDE_PLUGIN_ROOT}/main.js"] },
        "events": { "type": "ws", "url": "wss://mcp.example/socket" } }"#;
    for text in [&format!(r#"{{ "mcpServers": {list} }}"#), list] {
        let home = Home::with("project/.mcp.json", text);
        let [db, plugin] = home.start(&["project/.mcp.json"], ["db", "servers"]);
        assert_eq!(db.args, ["HOME/project/a", "HOME/project", "5432", "$TOKEN"]);
        assert_eq!((&*db.env["KEY"], &*db.env["OPTIONAL"]), ("hunter2", "${UNSET}"));
        assert_eq!((&*db.cwd, &*db.env["CLAUDE_PROJECT_DIR"]), ("HOME/project", "HOME/project"));
        assert_eq!(plugin.args, ["HOME/project/main.js"]);
        let check = home.check(&["project/.mcp.json"]);
        check.assert_says(&["db", "UNSET is not set"]);
        check.assert_says(&["events", "remote"]);
    }
}

const CLAUDE_JSON: &str = r#"{ "numStartups": 3,
    "mcpServers": {
        "everywhere": { "command": "report", "args": ["everywhere"] },
        "noisy": { "command": "report", "args": ["noisy"] },
        "db": { "command": "report", "args": ["db", "the user's"] } },
    "projects": {
        "HOME/": { "mcpServers": {} },
        "HOME/project": { "allowedTools": [], "disabledMcpServers": ["noisy"], "mcpServers": {
            "db": { "command": "report", "args": ["db", "${CLAUDE_PROJECT_DIR}"] } } },
        "HOME/other": { "disabledMcpServers": ["off"], "mcpServers": {
            "off": { "command": "report", "args": ["off"] },
            "far": { "command": "report", "args": ["far"] } } } } }"#;

#[test]
fn claude_codes_own_file_in_a_project() {
    let mut home = Home::with(".claude.json", CLAUDE_JSON);
    home.check(&[".claude.json", "--cwd=../project"]).assert_says(&["HOME/other", "left out"]);
    home.here = "project/sub";
    let [everywhere, db] = home.start(&[".claude.json"], ["everywhere", "db"]);
    assert_eq!((&*everywhere.cwd, &*db.cwd), ("HOME/project", "HOME/project"));
    assert_eq!(db.args, ["HOME/project"]);
}

#[test]
fn claude_codes_own_file_outside_its_projects() {
    let home = Home::with(".claude.json", CLAUDE_JSON);
    home.write("other/README", "");
    let started = home.start(&[".claude.json"], ["everywhere", "noisy", "db", "far"]);
    let folders = ["HOME/elsewhere", "HOME/elsewhere", "HOME/project", "HOME/other"];
    assert_eq!(started.map(|server| server.cwd), folders);
}

#[test]
fn cursor() {
    let text = r#"{ "mcpServers": {
        "local": { "type": "stdio", "command": "report", "envFile": "${workspaceFolder}/.env",
            "args": ["local", "${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}"],
            "env": { "KEY": "${env:TOKEN}" } },
        "linked": { "command": "report linked -y" } } }"#;
    let home = Home::with("project/.cursor/mcp.json", text);
    home.write("project/.env", "REGION=north");
    let [local, linked] = home.start(&["project/.cursor/mcp.json"], ["local", "linked"]);
    assert_eq!(local.args, ["HOME/project/a", "project", "HOME"]);
    assert_eq!((&*local.env["KEY"], &*local.env["REGION"]), ("hunter2", "north"));
    assert_eq!((&*local.cwd, &linked.args[..]), ("HOME/project", &["-y".to_owned()][..]));

    // The user's own file belongs to no project.
    home.write(".cursor/mcp.json", r#"{ "mcpServers": { "a": { "command": "report a" } } }"#);
    assert_eq!(home.start(&[".cursor/mcp.json"], ["a"])[0].cwd, "HOME/elsewhere");
}

#[test]
fn vs_code_wherever_it_keeps_its_list() {
    let mcp = r#"{ "inputs": [{ "type": "promptString", "id": "key", "password": true }], "servers": {
        "tools": { "type": "stdio", "command": "report",
            "args": ["tools", "tools/server.py", "~/notes", "a~/b", "<${env:UNSET}>", "${workspaceFolder:project}"] },
        "below": { "command": "report", "args": ["below"], "cwd": "sub" },
        "asks": { "command": "report", "env": { "KEY": "${input:key}" } },
        "editor": { "command": "${execPath}" } } }"#;
    let settings = format!(r#"{{ "editor.tabSize": 2, "mcp": {mcp} }}"#);
    for (file, text) in [
        ("project/.vscode/mcp.json", mcp),
        ("project/sub/../.vscode/settings.json", &settings),
        ("project/all.code-workspace", &format!(r#"{{ "settings": {settings} }}"#)),
        (
            "project/.devcontainer/devcontainer.json",
            &format!(r#"{{ "customizations": {{ "vscode": {settings} }} }}"#),
        ),
    ] {
        let home = Home::with(file, text);
        let [tools, below] = home.start(&[file], ["tools", "below"]);
        assert_eq!(tools.args, ["tools/server.py", "HOME/notes", "a~/b", "<>", "HOME/project"]);
        assert_eq!((&*tools.cwd, &*below.cwd), ("HOME/project", "HOME/project/sub"));
        let check = home.check(&[file]);
        check.assert_says(&["asks", "skipped", "${input:key}"]);
        check.assert_says(&["editor", "skipped", "${execPath}"]);
    }
}

#[test]
fn the_cwd_flag_overrides_the_project_and_not_the_entry() {
    let file = "project/.vscode/mcp.json";
    let home = Home::with(
        file,
        r#"{ "servers": { "a": { "command": "report", "args": ["a"] },
            "b": { "command": "report", "args": ["b"], "cwd": "sub" } } }"#,
    );
    let started = home.start(&[file, "--cwd=.."], ["a", "b"]);
    assert_eq!(started.map(|server| server.cwd), ["HOME", "HOME/project/sub"]);
}

#[test]
fn gemini_cli() {
    let file = "project/.gemini/settings.json";
    let home = Home::with(
        file,
        r#"{ "mcp": { "allowed": ["python", "trial", "paused", "web"], "excluded": ["trial"] },
        "mcpServers": {
            "python": { "command": "report", "args": ["python", "$HOME/a", "$UNSET", "5$"],
                "env": { "A": "$TOKEN", "B": "x${TOKEN}", "C": "$UNSET", "D": "$FROM_FILE" },
                "cwd": "./sub", "trust": false },
            "trial": { "command": "report" }, "unlisted": { "command": "report" },
            "paused": { "command": "report" }, "web": { "httpUrl": "https://mcp.example/mcp", "enabled": false } } }"#,
    );
    home.write("project/.env", "FROM_FILE=found\nTOKEN=loses");
    home.write(".gemini/mcp-server-enablement.json", r#"{ "paused": { "enabled": false } }"#);
    let [python] = home.start(&[file], ["python"]);
    assert_eq!(python.args, ["HOME/a", "$UNSET", "5$"]);
    assert_eq!(
        ["A", "B", "C", "D"].map(|it| &python.env[it]),
        ["hunter2", "xhunter2", "", "found"]
    );
    assert_eq!(python.cwd, "HOME/project/sub");
    let check = home.check(&[file]);
    check.assert_says(&["trial", "mcp.excluded"]);
    check.assert_says(&["unlisted", "mcp.allowed"]);
}

#[test]
fn zed() {
    let file = "project/.zed/settings.json";
    let home = Home::with(
        file,
        r#"// Zed settings
        { "context_servers": {
            "now": { "source": "custom", "command": "report", "args": ["now"], "env": { "A": "${B}" } },
            "older": { "command": { "path": "report", "args": ["older", "1"], "env": { "A": "2" } }, "settings": {} },
            "off": { "enabled": false, "command": "report", "args": [] },
            "postgres": { "source": "extension", "settings": { "database_url": "x" } },
        }, }"#,
    );
    let [now, older] = home.start(&[file], ["now", "older"]);
    assert_eq!((&*now.env["A"], &*now.cwd), ("${B}", "HOME/project"));
    assert_eq!((&*older.args[0], &*older.env["A"]), ("1", "2"));
    home.check(&[file]).assert_says(&["postgres", "extension"]);
}

#[test]
fn opencode() {
    let file = "project/opencode.jsonc";
    let home = Home::with(
        file,
        r#"{ "$schema": "https://opencode.ai/config.json", "mcp": {
            "local": { "type": "local", "command": ["report", "local", "{env:TOKEN}", "${HOME}"], "enabled": true,
                "environment": { "A": "<{env:UNSET}>", "B": "{file:sub/key}", "C": "{file:~/project/sub/key}" } },
            "servers": { "type": "local", "command": ["report", "servers"], "cwd": "sub" },
            "off": { "type": "local", "command": ["report"], "enabled": false },
            "jira": { "type": "remote", "url": "https://mcp.example/mcp", "enabled": false } } }"#,
    );
    home.write("project/sub/key", " s3cret\n");
    let [local, servers] = home.start(&[file], ["local", "servers"]);
    assert_eq!(local.args, ["hunter2", "${HOME}"]);
    assert_eq!(["A", "B", "C"].map(|name| &local.env[name]), ["<>", "s3cret", "s3cret"]);
    assert_eq!((&*local.cwd, &*servers.cwd), ("HOME/project", "HOME/project/sub"));
}

#[test]
fn codex() {
    let text = r#"
        model = "any"
        updated = 2026-01-02T03:04:05Z
        instructions = """
        ```sh
        make
        ```"""

        [projects."/srv/app"]
        trust_level = "trusted"

        [mcp_servers.search]
        command = "report"
        args = ["search", '${TOKEN}', 'C:\new']
        env_vars = ["TOKEN", { name = "REGION", source = "local" }]

        [mcp_servers.search.env]
        MODE = "fast"

        [mcp_servers."docs.v2"]
        command = "report"
        args = ["docs.v2"]
        env = { PORT = 8080 }
        cwd = "sub"

        [mcp_servers.off]
        command = "report"
        enabled = false

        [mcp_servers.figma]
        enabled = false
        url = "https://mcp.example/mcp"
        bearer_token_env_var = "TOKEN"
    "#;
    let mut home = Home::with("project/.codex/config.toml", text);
    home.env.push(("REGION", "north"));
    let [search, docs] = home.start(&["project/.codex/config.toml"], ["search", "docs.v2"]);
    assert_eq!(search.args, ["${TOKEN}", r"C:\new"]);
    let names = |server: &Started| server.env.keys().cloned().collect::<Vec<_>>().join(" ");
    // On Windows, Codex does not hand it on.
    let first = if cfg!(windows) { "" } else { "HOME " };
    assert_eq!(names(&search), format!("{first}MODE PATH REGION TOKEN"));
    assert_eq!(names(&docs), format!("{first}PATH PORT"));
    assert_eq!((&*search.env["TOKEN"], &*docs.env["PORT"]), ("hunter2", "8080"));
    assert_eq!((&*search.cwd, &*docs.cwd), ("HOME/project", "HOME/project/sub"));

    // The user's own file applies to the project that Codex is started in.
    home.write(".codex/config.toml", text);
    home.here = "project";
    assert_eq!(
        home.start(&[".codex/config.toml"], ["search", "docs.v2"])[1].cwd,
        "HOME/project/sub"
    );
}

#[test]
fn relatives() {
    for (file, list, entry) in [
        (".codeium/windsurf/mcp_config.json", "mcpServers", r#""env": { "KEY": "${file:~/key}" }"#),
        (
            ".copilot/mcp-config.json",
            "mcpServers",
            r#""type": "local", "tools": ["*"], "env": { "KEY": "$TOKEN" }"#,
        ),
        (
            "cline_mcp_settings.json",
            "mcpServers",
            r#""alwaysAllow": ["a"], "env": { "KEY": "${env:TOKEN}" }"#,
        ),
        (".config/amp/settings.json", "amp.mcpServers", r#""env": { "KEY": "${TOKEN}" }"#),
    ] {
        let entry = format!(r#"{{ "command": "report", "args": ["a"], {entry} }}"#);
        let home = Home::with(file, &format!(r#"{{ "{list}": {{ "a": {entry} }} }}"#));
        home.write("key", "hunter2\n");
        assert_eq!(home.start(&[file], ["a"])[0].env["KEY"], "hunter2", "{file}");
        assert_eq!(home.check(&[file]).stderr, "");
    }
}

#[test]
fn a_users_vs_code_file_is_for_the_folder_that_is_open() {
    let file = ".config/Code/User/mcp.json";
    let entry = r#"{ "command": "report", "args": ["a", "${workspaceFolder}"] }"#;
    let home = Home::with(file, &format!(r#"{{ "servers": {{ "a": {entry} }} }}"#));
    assert_eq!(home.start(&[file, "--cwd=../project"], ["a"])[0].args, ["HOME/project"]);
}
