//! Nothing is left behind: no process, zombie or descriptor.

use std::process::Command;

use mcploop_tests::client::Client;
use mcploop_tests::fake_child::Era;
use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::child;
use crate::support::*;

#[test]
fn two_hundred_sessions_that_end_in_every_way_leave_nothing() {
    let server = bridge(
        Era::Handshake,
        &["--max-children", "16", "--stop-grace", "50ms", "--session-idle", "5s"],
    );
    let (at_rest, mut pids) = (descriptors(&server), Vec::new());
    for number in 0..200 {
        let id = session(&server);
        pids.push(pid_from(&server, &id, "whoami"));
        let delete = || assert_eq!(server.exchange(&Request::delete(&id)).status, 200);
        match number % 8 {
            0 => delete(),
            1 | 2 => assert!(call(&server, &id, "crash")["error"].is_object()),
            3 => {
                pids.push(pid_from(&server, &id, "spawn"));
                assert!(call(&server, &id, "crash")["error"].is_object());
            }
            4 => {
                call(&server, &id, "deafen");
                delete();
            }
            5 => assert_eq!(
                Client::start(server.address(), &Request::listen(&id)).head().status,
                200
            ),
            // Abandoned, to be evicted or to expire.
            _ => {}
        }
    }
    wait_for_no_children(&server);
    pids.into_iter().for_each(wait_for_end);
    eventually("the descriptors to close", || (descriptors(&server) == at_rest).then_some(()));
    let metrics = server.exchange(&Request::new("GET", "/metrics"));
    for line in ["mcploop_children 0", "mcploop_sessions 0", "mcploop_buffered_bytes 0"] {
        assert!(metrics.text().lines().any(|it| it == line), "{line} in {}", metrics.text());
    }
    assert_eq!(server.status("Threads"), 1);
}

#[test]
fn the_end_of_a_session_ends_the_whole_group_step_by_step() {
    let server = bridge(Era::Handshake, &["--stop-grace", "100ms"]);
    let id = session(&server);
    let grandchild = pid_from(&server, &id, "spawn");
    server.wait_for_log("trapped");
    let child = pid_from(&server, &id, "deafen");
    assert_eq!([child, grandchild].map(|pid| stat(pid).unwrap().2), [child, child]);
    server.exchange(&Request::delete(&id));
    server.wait_for_log(&format!("pid={child} status=\"signal 15\""));
    wait_for_end(grandchild);
    wait_for_no_children(&server);
}

#[test]
fn a_child_starts_clean() {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"trap '' QUIT; ulimit -Sn 200; exec "$@""#,
        "sh",
        MCPLOOP,
        "serve",
        "--port",
        "0",
    ]);
    command.args(["--env", "GIVEN=a=b", "--cwd", "/proc", "--"]).args(child::command_line());
    let server = ServerProcess::start(
        command.env(child::ERA, "Stateless").env("MCPLOOP_TOKEN", "0123456789abcdef"),
    );
    let inspect = Request::stateless(rpc::call(1, "inspect", json!({}))).bearer("0123456789abcdef");
    let seen: Value = rpc::text_of(&server.exchange(&inspect).reply()).parse().unwrap();
    assert_eq!((&seen["env"]["GIVEN"], &seen["cwd"]), (&json!("a=b"), &json!("/proc")));
    assert!(
        seen["env"]["PATH"].is_string() && !seen["env"].to_string().contains("0123456789abcdef")
    );
    let field = |file: &str, name| {
        let line = seen[file].as_str().unwrap().lines().find_map(|line| line.strip_prefix(name));
        line.unwrap().split_whitespace().next().unwrap()
    };
    // Of signals 1 to 31 it ignores SIGPIPE alone, as every Rust program does.
    assert_eq!(u64::from_str_radix(field("status", "SigIgn:"), 16).unwrap() & 0x7fff_ffff, 1 << 12);
    assert_eq!(field("limits", "Max open files"), "200");
    let descriptors = seen["descriptors"].to_string();
    assert!(
        !descriptors.contains("anon_inode") && descriptors.matches("pipe:").count() >= 3,
        "{descriptors}"
    );
}

#[test]
fn a_spawn_without_descriptors_is_a_503_and_the_bridge_recovers() {
    let bridge = bridge_command(Era::Handshake, &[]);
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 40 && exec \"$@\"", "sh", MCPLOOP]).args(bridge.get_args());
    let server =
        ServerProcess::start(command.env(child::ERA, "Handshake").env_remove("MCPLOOP_TOKEN"));
    server.wait_for_log("server is ready");
    wait_for_no_children(&server);
    // A connection fits in what these leave, and a child's pipes do not.
    let idle: Vec<_> = (descriptors(&server)..37).map(|_| server.connect()).collect();
    let requests = [
        Request::post(rpc::initialize(rpc::V2025_11, json!({}))),
        Request::stateless(rpc::call(1, "whoami", json!({}))),
    ];
    for request in &requests {
        let refusal = server.exchange(request);
        assert_eq!((refusal.status, refusal.header("retry-after")), (503, Some("1")));
        assert!(refusal.text().contains("Too many open files"), "{}", refusal.text());
    }
    drop(idle);
    for request in &requests {
        eventually("a child to start", || server.exchange(request).reply().get("result").cloned());
    }
}
