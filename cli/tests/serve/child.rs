//! The child of these tests is the test binary itself, run for its one test below. The harness's
//! own output is then junk on stdout, as real servers have it.

use std::io::{BufRead, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, process, thread};

use mcploop_tests::fake_child::{Era, FakeChild, text};
use mcploop_tests::rpc;
use serde_json::{Value, json};

/// Set to an era, it makes the test below serve.
pub const ERA: &str = "FAKE_CHILD_ERA";
/// How many milliseconds `initialize` takes.
pub const DELAY: &str = "FAKE_CHILD_DELAY";
/// The name of one more tool in its list.
pub const EXTRA_TOOL: &str = "FAKE_CHILD_EXTRA_TOOL";
/// Set, it has lines end in CRLF.
pub const AS_ON_WINDOWS: &str = "FAKE_CHILD_AS_ON_WINDOWS";

/// No process of these tests lives longer, whatever goes wrong.
const LIFETIME: Duration = Duration::from_secs(300);

pub fn command_line() -> Vec<String> {
    let program = env::current_exe().unwrap().display().to_string();
    [&program, "--exact", "child::the_fake_child_serves_stdio", "--nocapture"]
        .map(String::from)
        .into()
}

#[test]
fn the_fake_child_serves_stdio() {
    match env::var(ERA).as_deref() {
        Ok("Handshake") => serve(Era::Handshake),
        Ok("Stateless") => serve(Era::Stateless),
        // It reads nothing, and answers nothing.
        Ok("Helper") => {
            eprintln!("trapped");
            return thread::sleep(LIFETIME);
        }
        Ok(_) => serve(Era::Dual),
        Err(_) => {}
    }
    let words = command_line();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(ERA, "Dual").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{}", rpc::initialize(rpc::V2025_11, json!({}))).unwrap();
    assert!(
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().contains("serverInfo")
    );
}

/// A [`FakeChild`] named by its process id, with some tools that only a process can have.
fn serve(era: Era) -> ! {
    let mut fake = FakeChild::new(era, process::id());
    println!();
    eprintln!("fake child is up");
    for line in io::stdin().lock().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let answer =
            |value: Value| println!("{}", rpc::result(message["id"].clone(), text(&value)));
        if let (Ok(millis), true) = (env::var(DELAY), message["method"] == "initialize") {
            thread::sleep(Duration::from_millis(millis.parse().unwrap()));
        }
        match message["params"]["name"].as_str() {
            Some("crash") => process::exit(3),
            Some("leave") => {
                let text = "x".repeat(300_000);
                eprintln!("last words");
                answer(json!(text));
                process::exit(0);
            }
            Some("deafen") => {
                answer(json!(process::id()));
                thread::sleep(LIFETIME);
            }
            // It keeps the pipes open, and heeds only SIGKILL.
            Some("spawn") => {
                #[expect(clippy::zombie_processes, reason = "ending it is the bridge's job")]
                let grandchild = helper().spawn().unwrap();
                answer(json!(grandchild.id()));
            }
            Some("flood") => {
                let params =
                    json!({"progressToken": "t", "progress": 1, "message": "x".repeat(4000)});
                let line = format!("{}\n", rpc::notification("notifications/progress", params));
                for _ in 0..message["params"]["arguments"]["lines"].as_u64().unwrap() {
                    io::stdout().write_all(line.as_bytes()).unwrap();
                }
                answer(json!("flooded"));
            }
            Some("inspect") => answer(inspect()),
            _ => {
                for mut reply in fake.handle(&message) {
                    if let Some(listed) = reply.pointer_mut("/result/tools") {
                        *listed = tools();
                    }
                    match env::var_os(AS_ON_WINDOWS) {
                        Some(_) => print_as_on_windows(&reply),
                        None => println!("{reply}"),
                    }
                }
            }
        }
    }
    process::exit(0)
}

fn print_as_on_windows(reply: &Value) {
    #[cfg(windows)]
    crate::windows::write_no_bytes();
    eprint!("a line of its log\r\n");
    print!("\r\na stray line\r\n{reply}\r\n");
}

fn helper() -> Command {
    let script = format!("trap '' TERM; echo trapped >&2; exec sleep {}", LIFETIME.as_secs());
    let words = if cfg!(windows) { command_line() } else { vec!["sh".into(), "-c".into(), script] };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(ERA, "Helper");
    command
}

fn inspect() -> Value {
    let mut seen = json!({
        "args": env::args().skip(command_line().len()).collect::<Vec<_>>(),
        "env": env::vars().collect::<std::collections::BTreeMap<_, _>>(),
        "cwd": env::current_dir().unwrap(),
    });
    #[cfg(windows)]
    {
        seen["has_window"] = crate::windows::has_console_window().into();
    }
    if cfg!(unix) {
        let files = fs::read_dir("/proc/self/fd").unwrap();
        let links: Vec<_> = files.flat_map(|it| fs::read_link(it.ok()?.path()).ok()).collect();
        seen["descriptors"] = json!(links);
        for file in ["status", "limits"] {
            seen[file] = fs::read_to_string(format!("/proc/self/{file}")).unwrap().into();
        }
    }
    seen
}

/// Those that it lists. Only `whoami` says that it is read-only.
fn tools() -> Value {
    let extra = env::var(EXTRA_TOOL).ok();
    let tool = |name| {
        let annotations = json!({"readOnlyHint": name == "whoami"});
        json!({"name": name, "inputSchema": {"type": "object"}, "annotations": annotations})
    };
    ["whoami", "inspect", "crash"].into_iter().chain(extra.as_deref()).map(tool).collect()
}
