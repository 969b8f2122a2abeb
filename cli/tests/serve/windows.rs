//! What is particular to Windows: job objects, consoles, batch files and the spelling of paths.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::AsHandle;
use std::process::Command;

use mcploop_tests::fake_child::Era;
use mcploop_tests::process::{ServerProcess, children_of, threads_of};
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::{Value, json};
use windows_sys::Win32::System::Console::GetConsoleWindow;

use crate::child;
use crate::folder::{CONFIG, Folder, entry, list};
use crate::support::*;

const AWKWARD: [&str; 10] = [
    "two words",
    r#"say "hi""#,
    r#"" & echo broken out"#,
    "a&b|c<d>e",
    "^caret (and) !PATH!",
    r"C:\ends with\",
    r#"{"a": "b\"c"}"#,
    "",
    "é ü 日本",
    "a;b,c=d",
];
const PERCENTS: [&str; 4] = ["%PATH%", "100%", "a%20b%20c", "%%"];

pub fn has_console_window() -> bool {
    // SAFETY: it takes no argument.
    !unsafe { GetConsoleWindow() }.is_null()
}

/// As Node does for `process.stdout.write("")`. Rust's own stdout would leave it out.
pub fn write_no_bytes() {
    let mut stdout = File::from(io::stdout().as_handle().try_clone_to_owned().unwrap());
    assert_eq!(stdout.write(b"").unwrap(), 0);
}

/// A folder whose `tools` has the fake child as Node has npx: as a batch file, and a script for Unix.
fn folder_with_npx() -> Folder {
    let (folder, words) = (Folder::with(&[]), child::command_line());
    folder.write("my tools/npx", "#!/bin/sh\n");
    folder.write("my tools/npx.cmd", &format!("@\"{}\" {} %*\r\n", words[0], words[1..].join(" ")));
    folder
}

fn serve(folder: &Folder, server: Value) -> Command {
    folder.write(CONFIG, &list(&[("a", server)]));
    let mut command = folder.command(&["--stop-grace", "50ms"]);
    command.env("PATH", folder.0.join("my tools")).env_remove("PATHEXT");
    command.env("APPDATA", &folder.0).env("USERPROFILE", &folder.0).env("HOME", "elsewhere");
    command
}

fn inspect(command: &mut Command) -> Value {
    let server = ServerProcess::start(command);
    let request = Request::stateless(rpc::call(1, "inspect", json!({}))).target("/servers/a/mcp");
    text_of(&server.exchange(&request).reply()).parse().unwrap()
}

fn complaints(command: &mut Command) -> String {
    String::from_utf8(command.arg("--check").output().unwrap().stderr).unwrap()
}

#[test]
fn a_whole_tree_ends_with_its_session_and_with_a_killed_bridge() {
    let folder = folder_with_npx();
    let mut command = Command::new(MCPLOOP);
    command.args(["serve", "--port", "0", "--stop-grace", "50ms", "--", r"my tools\npx"]);
    let server = ServerProcess::start(command.current_dir(&folder.0).env(child::ERA, "Handshake"));
    let [first, second] = [(); 2].map(|()| {
        let id = session(&server);
        (["spawn", "deafen"].map(|tool| pid_from(&server, &id, tool)), id)
    });
    assert!(!children_of(server.id()).contains(&first.0[1]), "cmd.exe is in between");
    server.exchange(&Request::delete(&first.1));
    first.0.into_iter().for_each(wait_for_end);
    server.wait_for_log(r#"status="a forced stop""#);
    assert!(second.0.into_iter().all(mcploop_tests::process::exists));
    server.signal("KILL");
    second.0.into_iter().for_each(wait_for_end);
}

#[test]
fn our_ctrl_c_does_not_reach_a_child_which_has_no_window() {
    let mut server = bridge(Era::Handshake, &["--drain-timeout", "1h"]);
    let opened = Request::post(rpc::initialize(rpc::V2025_11, json!({"elicitation": {}})));
    let id = server.exchange(&opened).header("mcp-session-id").unwrap().to_owned();
    let seen: Value = text_of(&call(&server, &id, "inspect")).parse().unwrap();
    assert_eq!(seen["has_window"], false);

    let mut asking = server.connect();
    asking.send(&Request::post(rpc::call(1, "ask", json!({}))).session(&id));
    let answer = rpc::result(asking.message()["id"].clone(), json!({"action": "decline"}));
    server.signal("INT");
    server.wait_for_log("stopping");
    server.exchange(&Request::post(answer).session(&id));
    assert!(text_of(&asking.message()).contains("decline"));
    assert!(server.wait().success());
}

#[test]
fn children_cost_no_threads() {
    let server = bridge(Era::Handshake, &[]);
    session(&server);
    let with_one = threads_of(server.id());
    let pids: Vec<_> = (0..12).map(|_| pid_from(&server, &session(&server), "whoami")).collect();
    // The system's pool may have grown by a thread or two.
    assert!(threads_of(server.id()) <= with_one + 2, "from {with_one}");
    assert!(pids.iter().all(|pid| children_of(server.id()).contains(pid)));
}

#[test]
fn arguments_reach_a_program_as_text() {
    let (folder, mut words) = (Folder::with(&[]), child::command_line());
    let texts = [&AWKWARD[..], &PERCENTS, &["two\nlines"]].concat();
    let program = words.remove(0);
    words.extend(texts.iter().map(|&it| it.into()));
    let mut command = serve(&folder, json!({"command": program, "args": words}));
    assert_eq!(inspect(&mut command)["args"], json!(texts));
}

#[test]
fn npx_is_found_as_a_batch_file_and_its_arguments_arrive_as_text() {
    let folder = folder_with_npx();
    let mut command = serve(&folder, json!({"command": "npx", "args": AWKWARD}));
    assert_eq!(inspect(&mut command)["args"], json!(AWKWARD));
}

#[test]
fn percent_signs_pass_through_a_batch_file() {
    let folder = folder_with_npx();
    let mut command = serve(&folder, json!({"command": "npx", "args": PERCENTS}));
    assert_eq!(inspect(&mut command)["args"], json!(PERCENTS));
}

#[test]
fn what_a_batch_file_said_is_remembered_also_after_a_reload_of_its_variables() {
    let folder = folder_with_npx();
    let mut command = serve(&folder, json!({"command": "npx"}));
    let mut server = ServerProcess::start(command.args(["--state-dir", "state"]));
    folder.reload(&server, &[("a", json!({"command": "npx", "env": {"KEY": "new"}}))]);
    server.exchange(&Request::stateless(rpc::request(1, "tools/list", json!({}))));
    server.signal("INT");
    assert!(server.wait().success());
    assert!(folder.read("state/servers.json").contains("whoami"));
}

#[test]
fn what_cannot_be_started_is_named_at_the_start() {
    let folder = folder_with_npx();
    folder.write("my tools/server.js", "");
    for (server, words) in [
        (json!({"command": "npx", "args": ["a\nb"]}), "no argument with a line break"),
        (json!({"command": "server.js"}), "start it with its interpreter"),
        (json!({"command": "uvx"}), "it is not on PATH"),
        (json!({"command": "npx", "env": {"Path": "C:\\"}}), "it is not on PATH"),
        (json!({"command": "npx", "args": [r"%APPDATA%\a"]}), "a variable: write ${NAME}"),
    ] {
        let said = complaints(&mut serve(&folder, server));
        assert!(said.contains(words), "{words}: {said}");
    }
    let said = complaints(serve(&folder, json!({"command": "npx"})).arg("--reload-timeout=1"));
    assert!(said.contains("--reload-timeout is for the named pipes of Unix"), "{said}");
}

#[test]
fn paths_may_name_the_home_folder_and_variables_as_windows_does() {
    let folder = folder_with_npx();
    folder.write("a.env", "FROM_FILE=yes\r\n");
    let root = std::path::absolute(&folder.0).unwrap().display().to_string();
    for program in [r"%AppData%\my tools\npx", r"~\my tools\npx.CMD", "${userHome}/my tools/npx"] {
        let server = json!({
            "command": program, "cwd": r"%APPDATA%\my tools", "envFile": r"%USERPROFILE%\a.env",
            "args": ["${userHome}", "${APPDATA}", "${workspaceFolder}"],
        });
        let seen = inspect(serve(&folder, server).env("APPDATA", &root).env("USERPROFILE", &root));
        assert_eq!(seen["args"], json!([root, root, root]));
        assert_eq!(seen["cwd"], format!(r"{root}\my tools"));
        assert_eq!(seen["env"]["FROM_FILE"], "yes");
    }
}

#[test]
fn a_flags_path_may_have_a_variable_and_a_project_is_spelled_plainly() {
    let folder = Folder::with(&[]);
    let mut server = entry(json!({"env": {"HERE": "${workspaceFolder}"}}));
    server["type"] = "stdio".into();
    folder.write("Code/User/mcp.json", &json!({"servers": {"a": server}}).to_string());
    let mut command = Command::new(MCPLOOP);
    command.args(["serve", "--port", "0", "--config", r"%APPDATA%\Code\User\mcp.json"]);
    command.current_dir(&folder.0).env("APPDATA", &folder.0).env(child::ERA, "Dual");
    let seen = inspect(command.env("mcploop_secret", "hunter2"));
    assert_eq!(seen["env"]["HERE"], json!(std::path::absolute(&folder.0).unwrap()));
    assert!(!seen.to_string().contains("hunter2"));
}

#[test]
fn a_server_of_codex_keeps_what_windows_needs_and_no_more() {
    let (folder, words) = (Folder::with(&[]), child::command_line());
    let (program, args) = (json!(words[0]), json!(words[1..]));
    let lines = format!("command = {program}\nargs = {args}\nenv_vars = ['{}']", child::ERA);
    folder.write(".codex/config.toml", &format!("[mcp_servers.a]\n{lines}"));
    let mut command = Command::new(MCPLOOP);
    command.args(["serve", "--port", "0", "--config", "~/.codex/config.toml"]);
    let seen =
        inspect(command.env("USERPROFILE", &folder.0).env(child::ERA, "Dual").env("OTHER", "1"));
    let names: Vec<_> =
        seen["env"].as_object().unwrap().keys().map(|it| it.to_uppercase()).collect();
    let has = |name: &str| names.iter().any(|it| it == name);
    assert_eq!(["SYSTEMROOT", "APPDATA", "PATH", "OTHER"].map(has), [true, true, true, false]);
}
