//! The file of what servers said of themselves. It holds only for the commands and URLs that said it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use mcploop_mio::{Json, RemoteServer, ServerEntry};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::command;
use super::servers::{Child, Link, Server};
use crate::state::Folder;

const FILE: &str = "servers.json";
const FORMAT: &str = r#""mcploop-servers""#;
const VERSION: u64 = 1;

pub struct Memory<'a> {
    folder: &'a Folder,
    fingerprints: Fingerprints,
}

/// What each server was when it last started anew. A reload's thread keeps this up to date.
#[derive(Clone, Default)]
pub struct Fingerprints(Arc<Mutex<Vec<Fingerprint>>>);

#[derive(Clone)]
struct Fingerprint {
    name: String,
    path: String,
    /// Its command or URL as it is written. A reload that finds another restarts the server.
    written: String,
    remote: Option<RemoteServer>,
    digest: String,
}

impl Fingerprints {
    /// A server whose entry is the same goes on, and so keeps its digest whatever its files are now.
    pub fn update(&self, servers: &[Server]) {
        // A file can hang, so none is looked at under the lock.
        let (old, mut new) = (self.lock().clone(), Vec::new());
        for Server { name, mount, link, .. } in servers {
            let (written, remote) = match link {
                // On Windows a command shows only its words.
                Link::Child(Child { command, .. }) => {
                    let (variables, cwd) = (command.get_envs(), command.get_current_dir());
                    (format!("{command:?} {variables:?} {cwd:?}"), None)
                }
                Link::Remote(remote, server) => (remote.identity(), Some(server.clone())),
            };
            if let Some(same) = old.iter().find(|it| it.name == *name && it.written == written) {
                new.push(same.clone());
                continue;
            }
            let digest = match link {
                Link::Child(child) => digest(&child.command),
                Link::Remote(..) => in_hex(Sha256::new_with_prefix(&written)),
            };
            new.push(Fingerprint {
                name: name.clone(),
                path: mount.clone(),
                written,
                remote,
                digest,
            });
        }
        *self.lock() = new;
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Fingerprint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Memory<'a> {
    pub fn new(folder: &'a Folder, servers: &[Server]) -> Self {
        let fingerprints = Fingerprints::default();
        fingerprints.update(servers);
        Self { folder, fingerprints }
    }

    pub fn fingerprints(&self) -> Fingerprints {
        self.fingerprints.clone()
    }

    /// The path of each server whose command is unchanged, with what it said. It precedes any reload.
    pub fn load(&self) -> Result<Vec<(String, Json)>, String> {
        let stored = self.read().map_err(|error| format!("{}: {error}", self.folder.show(FILE)))?;
        let mut found = Vec::new();
        for Fingerprint { name, path, digest, .. } in self.fingerprints.lock().iter() {
            if let Some(entry) = stored.get(name)
                && entry.get("command").is_some_and(|it| it.as_str().trim_matches('"') == digest)
                && let Some(said) = entry.get("said")
            {
                found.push((path.clone(), said));
            }
        }
        Ok(found)
    }

    /// The file's `servers`.
    fn read(&self) -> std::io::Result<Json> {
        let Some(bytes) = self.folder.read(FILE)? else { return Ok(Json::empty()) };
        let file: Option<Json> = str::from_utf8(&bytes).ok().and_then(|text| text.parse().ok());
        let file = file.filter(|it| it.get("format").is_some_and(|it| it.as_str() == FORMAT));
        let member = |key| file.as_ref()?.get(key);
        match (member("version").and_then(|it| it.as_str().parse().ok()), member("servers")) {
            (Some(VERSION), Some(servers)) => return Ok(servers),
            (Some(version), _) if version > VERSION => {
                self.folder.set_aside(FILE, "newer", "a later release wrote it")?;
            }
            _ => self.folder.set_aside(FILE, "damaged", "it is damaged or incomplete")?,
        }
        Ok(Json::empty())
    }

    pub fn save(&self, remembered: Vec<(&ServerEntry, Json)>) {
        let mut entries = Vec::new();
        for (server, said) in remembered {
            // If it was upgraded as it ran, either version may have said this.
            let current = server.command().map(digest);
            let is_same = |it: &&Fingerprint| {
                it.name == server.name()
                    && it.remote.as_ref() == server.remote_server()
                    && current.as_ref().is_none_or(|digest| it.digest == *digest)
            };
            if let Some(Fingerprint { digest, .. }) = self.fingerprints.lock().iter().find(is_same)
            {
                let name = Value::from(server.name());
                entries.push(format!(r#"{name}:{{"command":"{digest}","said":{said}}}"#));
            }
        }
        let servers = entries.join(",");
        let text =
            format!("{{\"format\":{FORMAT},\"version\":{VERSION},\"servers\":{{{servers}}}}}\n");
        if let Err(error) = self.folder.write(FILE, text.as_bytes()) {
            let (file, error) = (&*self.folder.show(FILE), &*error.to_string());
            log::error!(file, error; "what the servers said of themselves could not be saved");
        }
    }
}

/// It changes with the command's words, own variables and folder, and with any file that a word
/// names. Inherited variables are left out, since a service manager sets some anew at each start.
fn digest(command: &Command) -> String {
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
    let mut hash = Sha256::new();
    // No word of a command holds a NUL.
    let mut add = |kind: &str, text: &OsStr| {
        for part in [kind.as_bytes(), text.as_encoded_bytes(), b"\0"] {
            hash.update(part);
        }
    };
    add("cwd ", cwd.as_os_str());
    // On Windows it may have been replaced by its file, which counts below.
    if !cfg!(windows) {
        add("program ", command.get_program());
    }
    let mut files: Vec<PathBuf> = command::find(command).into_iter().collect();
    for word in command.get_args() {
        add("argument ", word);
        files.push(cwd.join(word));
    }
    for (name, value) in command.get_envs() {
        if let Some(value) = value {
            add("variable ", name);
            add("value ", value);
        }
    }
    for path in files {
        // An upgrade may only move a link, between files whose times are all the same.
        if let Ok(path) = path.canonicalize()
            && let Ok(file) = path.metadata()
            && file.is_file()
        {
            let modified = file.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            add("file ", path.as_os_str());
            add(
                "stamp ",
                format!("{} {}", file.len(), modified.unwrap_or_default().as_nanos()).as_ref(),
            );
        }
    }
    in_hex(hash)
}

fn in_hex(hash: Sha256) -> String {
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
