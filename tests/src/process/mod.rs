//! Runs a server binary on a free loopback port, and watches it from outside.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub use self::system::*;
use crate::client::{Client, PATIENCE};
use crate::request::Request;
use crate::response::Response;

/// Polls until `check` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A running server, which is killed when this is dropped.
#[derive(Debug)]
pub struct ServerProcess {
    child: Child,
    address: SocketAddr,
    log: Arc<Mutex<Vec<u8>>>,
    log_reader: Option<thread::JoinHandle<()>>,
}

impl ServerProcess {
    /// Runs a command that asks for port 0, and collects its standard error.
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::start_with_stderr_unread(command);
        server.read_stderr();
        server
    }

    /// Runs such a command with a standard error that nobody reads until [`Self::read_stderr`].
    pub fn start_with_stderr_unread(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = spawn(piped);
        let stdout = BufReader::new(child.stdout.take().expect("a piped stdout"));
        let (found, addresses) = mpsc::channel();
        thread::spawn(move || {
            for address in stdout.lines().map_while(Result::ok).filter_map(|line| address_in(&line))
            {
                // Only the first is awaited. The rest are read so that the pipe stays open.
                let _ = found.send(address);
            }
        });
        let Ok(address) = addresses.recv_timeout(PATIENCE) else {
            child.kill().expect("kill the server");
            panic!("the server printed no URL: {:?}", child.wait_with_output());
        };
        Self { child, address, log: Arc::default(), log_reader: None }
    }

    /// Starts to collect standard error.
    pub fn read_stderr(&mut self) {
        let mut stderr = self.child.stderr.take().expect("stderr is not yet being read");
        let log = Arc::clone(&self.log);
        self.log_reader = Some(thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = stderr.read(&mut buffer) {
                log.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        }));
    }

    /// Where the server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Opens a connection.
    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    /// Sends one request on a connection of its own.
    pub fn exchange(&self, request: &Request) -> Response {
        self.connect().exchange(request)
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.lock().unwrap()).into_owned()
    }

    /// Waits for a whole line of standard error that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        eventually(text, || {
            let log = self.log();
            let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            lines.find(|line| line.contains(text)).map(String::from)
        })
    }

    /// Sends a signal, named as `kill` names it: `TERM`, `HUP`.
    pub fn signal(&self, name: &str) {
        signal(self.id(), name);
    }

    /// Waits for the process to end, and for the rest of its standard error.
    pub fn wait(&mut self) -> ExitStatus {
        let status = eventually("the server to exit", || self.child.try_wait().expect("wait"));
        if let Some(reader) = self.log_reader.take() {
            eventually("the end of standard error", || reader.is_finished().then_some(()));
        }
        status
    }

    /// A number from `/proc/PID/status`, such as `Threads` or `VmRSS` (in KiB).
    #[cfg(target_os = "linux")]
    pub fn status(&self, field: &str) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.id())).expect("read /proc");
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.and_then(|value| value.split_whitespace().next()?.parse().ok()).expect(field)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("the server's standard error:\n{}", self.log());
        }
    }
}

fn address_in(line: &str) -> Option<SocketAddr> {
    let (_, url) = line.split_once("http://").or(line.split_once("https://"))?;
    url.split('/').next()?.trim().replace("localhost", "127.0.0.1").parse().ok()
}
