//! A child's command line: its environment, its name, and whether it can be started.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

/// Programs that only run another, which makes the better name.
const LAUNCHERS: [&str; 12] =
    ["npx", "bunx", "uvx", "uv", "pipx", "node", "bun", "deno", "python", "python3", "run", "env"];

/// Files and folders that any project has, so that the folder above makes the better name.
const COMMONPLACE: [&str; 9] =
    ["bin", "build", "cli", "dist", "index", "lib", "main", "server", "src"];

/// A command that inherits this process's environment, except for `MCPLOOP_*`.
pub fn without_our_secrets(program: &OsStr) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"MCPLOOP_") {
            command.env_remove(name);
        }
    }
    command
}

/// What to call a server in the log: `server-git` for `npx -y @scope/server-git@2`.
pub fn name(words: &[String]) -> String {
    let base = |word: &str| {
        let mut parts = Path::new(word).ancestors().filter_map(|path| path.file_name()?.to_str());
        let is_telling = |part: &&str| !COMMONPLACE.contains(&part.split('.').next().unwrap_or(""));
        let name = parts.clone().find(is_telling).or(parts.next()).unwrap_or("server");
        String::from(name.split('@').find(|part| !part.is_empty()).unwrap_or(name))
    };
    let is_name = |word: &String| !LAUNCHERS.contains(&word.as_str());
    // Whatever follows a flag or is an assignment may be a secret.
    let candidates = words.iter().filter(|word| !["-y", "--yes", "-m"].contains(&word.as_str()));
    let plain = candidates.take_while(|word| !word.starts_with('-') && !word.contains('='));
    (plain.map(|word| base(word)).find(is_name))
        .unwrap_or_else(|| base(words.first().map_or("", String::as_str)))
}

/// Says now what would otherwise fail at the first client.
pub fn check(command: &Command) -> Result<(), String> {
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    if !cwd.is_dir() {
        return Err(format!("its working directory '{}' is not a directory", cwd.display()));
    }
    let own_path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
    let path = own_path.map(OsString::from).or_else(|| std::env::var_os("PATH"));
    match which::which_in(command.get_program(), path, cwd) {
        // With no `PATH` at all, the system has a default of its own.
        Ok(_) | Err(which::Error::CannotGetCurrentDirAndPathListEmpty) => Ok(()),
        Err(_) => Err(why_it_cannot_start(command.get_program(), cwd).into()),
    }
}

fn why_it_cannot_start(program: &OsStr, cwd: &Path) -> &'static str {
    let (text, file) = (program.to_string_lossy(), cwd.join(program));
    let is_path = text.contains(std::path::is_separator);
    if is_path && file.is_file() {
        "it is not executable"
    } else if text.contains(' ') {
        "there is no such program. Give each argument as a word of its own"
    } else if !is_path {
        "it is not on PATH, or is not executable"
    } else if file.is_dir() {
        "it is a directory"
    } else {
        "there is no such file"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_what_its_launcher_runs() {
        for (line, expected) in [
            ("npx -y @scope/server-git@2 /repo", "server-git"),
            ("/usr/bin/python3 -m weather", "weather"),
            ("node /opt/weather/dist/index.js", "weather"),
            ("python3 src/server.py", "server.py"),
            ("./target/db --password hunter2", "db"),
            ("node --token hunter2 main.js", "node"),
            ("env KEY=hunter2 db", "env"),
        ] {
            assert_eq!(name(&line.split(' ').map(String::from).collect::<Vec<_>>()), expected);
        }
    }
}
