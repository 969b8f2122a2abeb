//! The command line, the config file, and commands that cannot start.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, process};

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::child;
use crate::support::{MCPLOOP, shell};

/// The exit code, stdout and stderr.
fn serve(args: &[&str]) -> (i32, String, String) {
    let output = Command::new(MCPLOOP)
        .args(["serve", "--port", "0"])
        .args(args)
        .env("KEY", "hunter2")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn config_file(test: &str) -> PathBuf {
    let words = child::command_line();
    let entry = |era| json!({"command": words[0], "args": words[1..], "env": {child::ERA: era, "SECRET": "${KEY}"}});
    let servers = json!({
        "old": entry("Handshake"),
        "très new": entry("Stateless"),
        "remote": {"type": "ws", "url": "wss://mcp.example/mcp"},
        "missing": {"command": "no-such-program-anywhere"},
        "off": {"command": "sh", "disabled": true},
    });
    let path =
        PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}-{}.json", process::id()));
    fs::write(&path, json!({"mcpServers": servers}).to_string()).unwrap();
    path
}

#[test]
fn a_mistake_is_one_clear_line() {
    for (args, code, expected) in [
        (
            &["--", "no-such-program-anywhere"][..],
            1,
            "cannot start 'no-such-program-anywhere': it is not on PATH",
        ),
        (&["--env", "PATH=/proc", "sh"], 1, "it is not on PATH"),
        (&["--", "./no-such-file"], 1, "there is no such file"),
        (&["--", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")], 1, "it is not executable"),
        (&["--", env!("CARGO_MANIFEST_DIR")], 1, "it is a directory"),
        (&["--", "npx -y server"], 1, "Give each argument as a word of its own"),
        (&["--cwd", "/no-such-folder", "sh"], 1, "'/no-such-folder' is not a directory"),
        (&[], 2, "serve needs -- COMMAND, or --config FILE"),
        (&["--config", "a.json", "sh"], 2, "not both"),
        (&["--env", "NAME", "sh"], 2, "--env needs NAME=VALUE"),
        (&["--list-timeout", "5", "sh"], 2, "--list-timeout is for the merged lists of --config"),
        (&["--max-name-length", "60", "sh"], 2, "is for the merged names of --config"),
        (&["--list-timeout", "0", "--config", "a.json"], 2, "more than 0"),
        (&["--max-name-length", "23", "--config", "a.json"], 2, "24 to 128"),
        (&["--max-children", "0", "sh"], 2, "above 0"),
    ] {
        let (status, stdout, stderr) = serve(args);
        assert_eq!(
            (status, stdout.as_str(), stderr.lines().count()),
            (code, "", 1),
            "{args:?}: {stderr}"
        );
        assert!(stderr.contains(expected), "{args:?}: {stderr}");
    }
}

#[cfg(unix)]
#[test]
fn a_program_is_looked_for_as_its_child_would() {
    for args in [
        &["--cwd", "/bin", "--", "./sh"][..],
        &["--cwd", "/", "--env", "PATH=bin", "sh"],
        &["--cwd", "/bin", "--env", "PATH=/proc:", "sh"],
    ] {
        let (code, _, stderr) = serve(&[&["--check"], args].concat());
        assert_eq!(code, 0, "{args:?}: {stderr}");
    }
    let mut without_path = Command::new(MCPLOOP);
    without_path.args(["serve", "--check", "sh"]).env_remove("PATH");
    assert!(without_path.output().unwrap().status.success());

    let (_, _, stderr) = serve(&["--env", "PATH=/proc", "version"]);
    assert!(stderr.contains("is not executable"), "{stderr}");
}

#[test]
fn flags_after_the_command_are_its_own() {
    let [sh, ..] = shell("", "");
    let (_, stdout, _) = serve(&["--check", sh, "--port", "-c", "a b", "--", ""]);
    assert_eq!(
        stdout,
        format!("{sh}\n  path     /mcp\n  command  {sh} --port -c \"a b\" -- \"\"\n")
    );
}

#[test]
fn a_server_that_exits_at_once_is_reported_and_unhealthy() {
    let words = shell("echo no API key >&2; exit 7", "echo no API key >&2& exit 7");
    let args = [&["serve", "--port", "0", "--"], &words[..]].concat();
    let server = ServerProcess::start(Command::new(MCPLOOP).args(args));
    server.wait_for_log("no API key");
    server.wait_for_log("server cannot start");
    assert_eq!(server.exchange(&Request::new("GET", "/healthz")).status, 503);
    assert_eq!(server.exchange(&Request::stateless(rpc::call(1, "echo", json!({})))).status, 503);
}

#[test]
fn check_prints_what_would_run_and_no_value_of_a_variable() {
    let path = config_file("check");
    let (code, stdout, stderr) = serve(&["--config", path.to_str().unwrap(), "--check"]);
    fs::remove_file(path).unwrap();
    assert_eq!((code, stdout.matches("  command  ").count()), (0, 2), "{stderr}");
    assert!(
        stdout.contains("/servers/très new/mcp") && stdout.contains("FAKE_CHILD_ERA SECRET"),
        "{stdout}"
    );
    assert!(stderr.contains("remote") && stderr.contains("no-such-program-anywhere"), "{stderr}");
    assert!(!(stdout + &stderr).contains("hunter2"));
}

#[test]
fn each_server_of_a_config_file_has_its_own_path() {
    let path = config_file("serve");
    let mut command = Command::new(MCPLOOP);
    let server = ServerProcess::start(
        command.args(["serve", "--port", "0", "--config"]).arg(&path).env("KEY", "hunter2"),
    );
    fs::remove_file(path).unwrap();
    let inspect = Request::stateless(rpc::call(1, "inspect", json!({})));
    for (name, era) in [("old", "Handshake"), ("tr%C3%A8s%20new", "Stateless")] {
        let reply =
            server.exchange(&inspect.clone().target(&format!("/servers/{name}/mcp"))).reply();
        assert!(
            rpc::text_of(&reply).contains(era)
                && rpc::text_of(&reply).contains(r#""SECRET":"hunter2""#)
        );
    }
    for path in ["/servers/off/mcp", "/servers/missing/mcp"] {
        assert_eq!(server.exchange(&inspect.clone().target(path)).status, 404);
    }
}
