//! Threads, wake-ups, descriptors and memory, as `/proc` reports them.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use mcploop_tests::client::Client;
use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11};
use serde_json::json;

use crate::{hello, metric, start};

/// The fields of `/proc/PID/stat` from the state on.
fn stat(server: &ServerProcess) -> Vec<String> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.id())).unwrap();
    stat.rsplit_once(')').unwrap().1.split_whitespace().map(String::from).collect()
}

/// Processor time, in hundredths of a second.
fn ticks(server: &ServerProcess) -> u64 {
    stat(server)[11..13].iter().map(|field| field.parse::<u64>().unwrap()).sum()
}

/// Waits for a whole second that the server sleeps through. One that polls never has such a second.
fn wait_until_at_rest(server: &ServerProcess) {
    let switches = || (stat(server)[0] == "S").then(|| server.status("voluntary_ctxt_switches"));
    eventually("a second with no wake-up", || {
        let before = switches()?;
        thread::sleep(Duration::from_secs(1));
        (switches()? == before).then_some(())
    });
}

fn with_descriptor_limit(option: &str) -> ServerProcess {
    let script = format!("ulimit {option} 32 && exec \"$0\" demo --port 0 --head-timeout never");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_mcploop")]).env_remove("MCPLOOP_TOKEN");
    ServerProcess::start(&mut command)
}

#[test]
fn it_has_one_thread_which_sleeps_while_clients_are_idle() {
    let server = start(&[]);
    let mut client = server.connect();
    let session = client.initialize(V2025_11);
    let sleep = |ms: u64| Request::post(rpc::call(1, "sleep", json!({"ms": ms}))).session(&session);
    client.exchange(&sleep(1));
    let mut streams = [Request::listen(&session), Request::sse(), sleep(3_600_000)]
        .map(|request| Client::start(server.address(), &request));
    assert!(streams.iter_mut().all(|stream| stream.head().is_sse()));
    wait_until_at_rest(&server);
    assert_eq!(server.status("Threads"), 1);
}

#[test]
fn it_raises_its_soft_limit_on_descriptors() {
    let server = with_descriptor_limit("-Sn");
    let mut clients: Vec<_> = (0..100).map(|_| Client::start(server.address(), &hello())).collect();
    assert!(clients.iter_mut().all(|client| client.response().status == 200));
}

#[test]
fn out_of_descriptors_it_neither_spins_nor_dies() {
    let server = with_descriptor_limit("-n");
    let mut early = server.connect();
    let crowd: Vec<_> = (0..60).map(|_| server.connect()).collect();
    let mut late = Client::start(server.address(), &hello());
    server.wait_for_log("cannot accept");

    let before = ticks(&server);
    thread::sleep(Duration::from_secs(2));
    assert!(ticks(&server) - before <= 5, "it spins");
    assert_eq!(server.log().matches("cannot accept").count(), 1);
    assert_eq!(early.exchange(&hello()).status, 200);

    drop(crowd);
    assert_eq!(late.response().status, 200);
    wait_until_at_rest(&server);
}

#[test]
#[cfg(target_env = "gnu")]
fn a_large_message_reuses_the_memory_of_the_last() {
    let server = start(&[]);
    let mut client = server.connect();
    let echo = Request::stateless(rpc::call(1, "echo", json!({"text": "x".repeat(1_000_000)})));
    let mut page_faults_after_ten_calls = || {
        for _ in 0..10 {
            assert_eq!(client.exchange(&echo).status, 200);
        }
        stat(&server)[7].parse::<u64>().unwrap()
    };
    let warm = page_faults_after_ten_calls();
    let per_call = (page_faults_after_ten_calls() - warm) / 10;
    // One copy of the text is 245 pages.
    assert!(per_call < 100, "each call faulted in {per_call} pages");
}

#[test]
#[cfg(target_env = "gnu")]
fn the_memory_of_a_burst_is_given_back_and_then_the_server_rests() {
    let server = start(&[]);
    let before_kib = server.status("VmRSS");
    // Each lacks its last byte, so all are held at once. The last is too large to be kept at all.
    let mut uploads = Vec::new();
    for bytes in [1_000_000; 40].into_iter().chain([16_000_000]) {
        let call = rpc::call(1, "echo", json!({"text": "x".repeat(bytes)}));
        let (mut client, request) = (server.connect(), Request::stateless(call).to_bytes());
        client.send_bytes(&request[..request.len() - 1]);
        uploads.push(client);
    }
    eventually("a burst", || (server.status("VmRSS") > before_kib + 50_000).then_some(()));
    for client in &mut uploads {
        client.send_bytes(b"}");
        assert_eq!(client.response().status, 200);
    }
    assert_eq!(server.status("Threads"), 1);
    eventually("the memory's return", || {
        (server.status("VmRSS") < before_kib + 10_000).then_some(())
    });
    wait_until_at_rest(&server);
}

#[test]
fn notifications_for_a_reader_that_never_reads_cost_little_memory() {
    let server = start(&["--write-timeout", "never"]);
    let session = server.connect().initialize(V2025_11);
    let before_kib = server.status("VmRSS");

    // Each of 65,536 progress reports repeats a token of 4 KiB, which makes 256 MiB.
    let count = rpc::call(1, "count", json!({"n": 65_536, "ms": 0}));
    let count = rpc::with_meta(count, "progressToken", "x".repeat(4096));
    let mut stalled = Client::start(server.address(), &Request::post(count).session(&session));
    eventually("a full outbox", || (metric(&server, "buffered_bytes") > 1 << 20).then_some(()));
    wait_until_at_rest(&server);
    assert_eq!(server.exchange(&hello()).status, 200);
    let growth_kib = server.status("VmHWM") - before_kib;
    println!("the process grew by {growth_kib} KiB");
    assert!(growth_kib * 1024 < 16_000_000, "it grew by {growth_kib} KiB");

    // Well past what was buffered, nothing is missing.
    for step in 1..=4096 {
        assert_eq!(stalled.message()["params"]["progress"], step);
    }
}
