//! One user's logins, and a browser that only notes the pages that it is to open.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use mcploop_tests::process::eventually;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::issuer::{Fields, Issuer, fields};
use crate::pipe::Pipe;
use crate::support::{Folder, mcploop};

/// The browser is this test binary, run for the test below. What the harness prints must not reach
/// the client.
const BROWSER: [&str; 2] = ["--exact", "user::the_browser_notes_its_page"];
/// The file that it appends to.
const PAGES: &str = "FAKE_BROWSER_PAGES";

#[test]
fn the_browser_notes_its_page() {
    if let Some(pages) = env::var_os(PAGES) {
        let (mut pages, url) =
            (fs::File::options().append(true).open(pages).unwrap(), env::args().next_back());
        return pages.write_all(format!("{}\n", url.unwrap()).as_bytes()).unwrap();
    }
    let user = User::new();
    let mut browser = Command::new(env::current_exe().unwrap());
    browser.args(BROWSER).arg("a&b").env(PAGES, user.folder.path("pages")).output().unwrap();
    assert_eq!(user.pages(), ["a&b"]);
}

pub struct User {
    pub issuer: Issuer,
    pub folder: Folder,
}

/// A `mcploop login` that runs.
pub struct Running(Option<Child>);

impl User {
    pub fn new() -> Self {
        let folder = Folder::new();
        folder.write("pages", "");
        Self { issuer: Issuer::start(), folder }
    }

    pub fn logged_in() -> Self {
        let user = Self::new();
        user.log_in(&[&user.issuer.url()]);
        user
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = mcploop(args);
        command.env("MCPLOOP_LOGIN_DIR", self.folder.path("logins"));
        let browser =
            format!("\"{}\" \"{}\"", env::current_exe().unwrap().display(), BROWSER.join("\" \""));
        command.env("BROWSER", browser).env(PAGES, self.folder.path("pages"));
        command
    }

    /// It has been sent `initialize`.
    pub fn connect(&self, flags: &[&str]) -> Pipe {
        let mut command = self.command(&["connect", "-v", &self.issuer.url()]);
        let mut pipe = Pipe::start(command.args(flags), usize::MAX);
        pipe.send(rpc::initialize(rpc::V2025_11, json!({})));
        pipe
    }

    pub fn start_login(&self, args: &[&str]) -> Running {
        let mut command = self.command(&["login"]);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running(Some(command.spawn().unwrap()))
    }

    #[track_caller]
    pub fn log_in(&self, args: &[&str]) {
        let (before, login) = (self.pages().len(), self.start_login(args));
        self.approve(before);
        assert!(login.wait(0).contains("Logged in to"));
    }

    pub fn pages(&self) -> Vec<String> {
        fs::read_to_string(self.folder.path("pages")).unwrap().lines().map(String::from).collect()
    }

    /// Waits for the browser to be opened for that time, from 0.
    #[track_caller]
    pub fn page(&self, index: usize) -> String {
        eventually("a browser window", || self.pages().get(index).cloned())
    }

    #[track_caller]
    pub fn asked(&self, index: usize) -> Fields {
        fields(self.page(index).split_once('?').unwrap().1)
    }

    #[track_caller]
    pub fn approve(&self, index: usize) {
        let shown = visit(&self.issuer.approve(&self.page(index)));
        assert!(shown.contains("mcploop is logged in"), "{shown}");
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.path("logins")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// That of the one login.
    pub fn file(&self) -> PathBuf {
        self.files().into_iter().find(|it| it.extension().unwrap() == "json").expect("a login")
    }

    pub fn record(&self) -> Value {
        fs::read_to_string(self.file()).unwrap().parse().unwrap()
    }

    /// Moves the stored token so far into its life, which is an hour.
    pub fn age_token(&self, seconds: u64) {
        let mut record = self.record();
        for key in ["logged_in_at", "issued_at", "expires_at"] {
            record["tokens"][key] =
                (record["tokens"][key].as_u64().unwrap() - seconds * 1000).into();
        }
        fs::write(self.file(), record.to_string()).unwrap();
    }
}

impl Running {
    pub fn paste(&mut self, line: &str) {
        writeln!(self.0.as_mut().unwrap().stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// All that it has printed.
    #[track_caller]
    pub fn wait(mut self, code: i32) -> String {
        eventually("login to exit", || self.0.as_mut().unwrap().try_wait().unwrap());
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(code) && !text.contains("s3cret"), "{text}");
        text
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Once something listens at the host and port of `address`.
#[track_caller]
pub fn connect_to(address: &str) -> TcpStream {
    eventually("a listener", || TcpStream::connect(address.split('/').nth(2).unwrap()).ok())
}

/// The whole response.
#[track_caller]
pub fn visit(address: &str) -> String {
    let (mut socket, mut response) = (connect_to(address), String::new());
    let target = address.splitn(4, '/').nth(3).unwrap();
    write!(socket, "GET /{target} HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

/// Waits for the answer to `initialize`, and gives the token that a call then has.
#[track_caller]
pub fn token_of(pipe: &mut Pipe) -> String {
    let answer = pipe.next_with_id();
    assert!(answer["result"].is_object(), "{answer}");
    pipe.send(rpc::initialized());
    whoami(pipe)
}

#[track_caller]
pub fn whoami(pipe: &mut Pipe) -> String {
    rpc::text_of(&pipe.call("whoami")).into()
}

#[track_caller]
pub fn assert_error(answer: &Value, words: &str) {
    let message = answer["error"]["message"].as_str().unwrap_or("");
    assert!(message.contains(words) && !message.contains("s3cret"), "{answer}");
}

/// Ends it, and gives its log.
#[track_caller]
pub fn log_of(mut pipe: Pipe) -> String {
    let log = pipe.finish();
    assert!(!log.contains("s3cret"), "{log}");
    log
}
