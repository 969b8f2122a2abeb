//! A child's command line: its environment, its name, and whether it can be started.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::platform::{is_our_variable, is_same_variable};

/// Programs that only run another, which makes the better name.
const LAUNCHERS: [&str; 14] = [
    "cmd", "py", "npx", "bunx", "uvx", "uv", "pipx", "node", "bun", "deno", "python", "python3",
    "run", "env",
];

/// What Windows can start, in the order in which its shell tries them. `PATHEXT` also lists scripts,
/// which only a shell can.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// Files and folders that any project has, so that the folder above makes the better name.
const COMMONPLACE: [&str; 9] =
    ["bin", "build", "cli", "dist", "index", "lib", "main", "server", "src"];

/// A command that inherits `only` these variables, or else all. `MCPLOOP_*` are never among them.
pub fn inheriting(program: &OsStr, only: Option<&[String]>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let is_named = |names: &[String]| names.iter().any(|it| is_same_variable(&name, it));
        if is_our_variable(&name) || !only.is_none_or(is_named) {
            command.env_remove(name);
        }
    }
    command
}

/// Whether a child would get this variable from us, unless it is taken away.
pub fn is_inherited(name: &str) -> bool {
    !is_our_variable(name.as_ref()) && std::env::var_os(name).is_some()
}

/// The `PATH` that its process would have.
pub fn path(command: &Command) -> Option<OsString> {
    match command.get_envs().find(|(name, _)| is_same_variable(name, "PATH")) {
        Some((_, own)) => own.map(OsString::from),
        None => std::env::var_os("PATH"),
    }
}

/// What to call a server in the log: `server-git` for `npx -y @scope/server-git@2`.
pub fn name(words: &[String]) -> String {
    let base = |word: &str| {
        let mut parts = Path::new(word).ancestors().filter_map(|path| path.file_name()?.to_str());
        let is_telling = |part: &&str| !COMMONPLACE.contains(&part.split('.').next().unwrap_or(""));
        let name = parts.clone().find(is_telling).or(parts.next()).unwrap_or("server");
        String::from(name.split('@').find(|part| !part.is_empty()).unwrap_or(name))
    };
    let is_name = |word: &String| !is_one_of(word, &LAUNCHERS);
    // Whatever follows a flag, or is an assignment or a script, may be a secret.
    let words = match words {
        [_, flag, script, ..] if flag == "/c" && script.contains(' ') => &words[..1],
        _ => words,
    };
    let candidates =
        words.iter().filter(|word| !["-y", "--yes", "-m", "/c"].contains(&word.as_str()));
    let plain = candidates.take_while(|word| !word.starts_with('-') && !word.contains('='));
    (plain.map(|word| base(word)).find(is_name))
        .unwrap_or_else(|| base(words.first().map_or("", String::as_str)))
}

/// Whether a file is one of these programs, also as Windows spells it: `Node.exe`.
pub fn is_one_of(file: &str, programs: &[&str]) -> bool {
    let stem = match file.rsplit_once('.') {
        Some((stem, _)) if has_extension(file.as_ref(), &EXTENSIONS) => stem,
        _ => file,
    };
    programs.iter().any(|program| stem.eq_ignore_ascii_case(program))
}

/// The file that its process would run.
pub fn find(command: &Command) -> Option<PathBuf> {
    // Given the whole of `PATH`, `which` would take a `~` for the home folder. `execvp` does not.
    candidates(command).into_iter().flat_map(spellings).find(|file| which::which(file).is_ok())
}

/// Beside `npx.cmd` lies an `npx`, which is a script for Unix.
fn spellings(file: PathBuf) -> Vec<PathBuf> {
    if cfg!(windows) && !has_extension(&file, &EXTENSIONS) {
        return EXTENSIONS.map(|extension| file.with_added_extension(extension)).into();
    }
    vec![file]
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// On Windows, the same command with its file's whole path. `Command` would look only for an
/// `.exe` there, and not from the child's working directory.
pub fn located(command: Command) -> Command {
    let found = if cfg!(windows) { find(&command) } else { None };
    let Some(Ok(file)) = found.map(std::path::absolute) else { return command };
    let mut located = Command::new(file);
    located.args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => located.env(name, value),
            None => located.env_remove(name),
        };
    }
    if let Some(cwd) = command.get_current_dir() {
        located.current_dir(cwd);
    }
    located
}

fn candidates(command: &Command) -> Vec<PathBuf> {
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    let cwd = std::path::absolute(cwd).unwrap_or_else(|_| cwd.into());
    let folders = search_folders(command).unwrap_or_default();
    folders.iter().map(|folder| cwd.join(folder).join(command.get_program())).collect()
}

fn search_folders(command: &Command) -> Option<Vec<PathBuf>> {
    if command.get_program().to_string_lossy().contains(std::path::is_separator) {
        return Some(vec![PathBuf::new()]);
    }
    Some(std::env::split_paths(&path(command)?).collect())
}

/// Says now what would otherwise fail at the first client.
pub fn check(command: &Command) -> Result<(), String> {
    let cwd = command.get_current_dir().unwrap_or(Path::new("."));
    if !cwd.is_dir() {
        return Err(format!("its working directory '{}' is not a directory", cwd.display()));
    }
    // With no `PATH` at all, the system has a default of its own.
    let Some(folders) = search_folders(command) else { return Ok(()) };
    if let Some(file) = find(command) {
        let is_batch = cfg!(windows) && has_extension(&file, &["bat", "cmd"]);
        if is_batch && command.get_args().any(|it| it.to_string_lossy().contains(['\r', '\n'])) {
            return Err("it is a batch file, and those take no argument with a line break".into());
        }
        return Ok(());
    }
    let (files, text) = (candidates(command), command.get_program().to_string_lossy());
    let is_path = text.contains(std::path::is_separator);
    let advice = if cfg!(windows) { "; start it with its interpreter" } else { "" };
    Err(match files.iter().find(|file| file.is_file()) {
        Some(_) if is_path => format!("it is not executable{advice}"),
        Some(file) => {
            format!("it is on PATH as '{}', which is not executable{advice}", file.display())
        }
        None if text.contains(' ') => {
            "there is no such program. Give each argument as a word of its own".into()
        }
        None if is_path && files[0].is_dir() => "it is a directory".into(),
        None if is_path => "there is no such file".into(),
        None if folders.iter().any(|folder| folder.starts_with("~")) => {
            "it is not on PATH, where a ~ does not mean the home folder; write that out".into()
        }
        None => "it is not on PATH".into(),
    })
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
            ("cmd /c npx.cmd -y @scope/server-git", "server-git"),
            ("python.exe -m weather", "weather"),
            ("env KEY=hunter2 db", "env"),
        ] {
            assert_eq!(name(&line.split(' ').map(String::from).collect::<Vec<_>>()), expected);
        }
        assert_eq!(name(&["cmd", "/c", "db --password hunter2"].map(String::from)), "cmd");
    }
}
