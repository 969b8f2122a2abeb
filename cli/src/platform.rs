//! How this system spells variables and paths.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// The variable that holds the home folder. Git Bash sets a `HOME` on Windows, which no client reads.
pub const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
/// What parts the folders of `PATH`.
pub const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

/// On Windows `Path` is `PATH`.
pub fn is_same_variable(one: impl AsRef<OsStr>, other: &str) -> bool {
    if cfg!(windows) { one.as_ref().eq_ignore_ascii_case(other) } else { one.as_ref() == other }
}

/// Whether it is one of the `MCPLOOP_*` variables, which no other program gets.
pub fn is_our_variable(name: &OsStr) -> bool {
    name.to_string_lossy().split_once('_').is_some_and(|(it, _)| is_same_variable(it, "MCPLOOP"))
}

/// A path from a flag or a variable. No shell of Windows fills in `~`, and only cmd `%APPDATA%`.
pub fn path(given: OsString) -> PathBuf {
    if !cfg!(windows) {
        return given.into();
    }
    let Some(text) = given.to_str() else { return given.into() };
    let path = PathBuf::from(fill_in_percents(text, |name| std::env::var(name).ok()));
    match (path.strip_prefix("~"), std::env::var_os(HOME)) {
        (Ok(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => path,
    }
}

/// On Windows, replaces each `%NAME%` that has a `value`. Any other `%` is part of a file's name.
pub fn fill_in_percents(mut text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let mut filled = String::new();
    while cfg!(windows)
        && let Some((before, rest)) = text.split_once('%')
        && let Some((name, after)) = rest.split_once('%')
    {
        filled += before;
        let (part, left) = value(name).map_or(("%".into(), rest), |value| (value, after));
        filled += &part;
        text = left;
    }
    filled + text
}

/// A word for a user to paste into a shell. It may be a server's text.
#[cfg(feature = "oauth")]
pub fn for_shell(word: &str) -> String {
    let has_only = |more: &str| {
        word.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c) || more.contains(c))
    };
    if !cfg!(windows) {
        let is_plain = word.is_ascii() && has_only("@");
        return if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    }
    if has_only("\\") {
        word.into()
    } else if has_only("\\ @()+,=?#&~'") && !word.ends_with('\\') {
        format!("\"{word}\"")
    } else {
        // No quoting is safe in both cmd and PowerShell.
        "...".into()
    }
}

/// Windows hands a child every handle that may be inherited. A browser would then hold our stdout
/// open, and a client waits for that to close.
#[cfg(windows)]
#[allow(unsafe_code)]
pub fn keep_streams_from_children() {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    for stream in [stdin().as_raw_handle(), stdout().as_raw_handle(), stderr().as_raw_handle()] {
        // SAFETY: it takes no pointer, and only fails for a stream that we do not have.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Fails unless a file could be made in `folder`. On Windows it only finds whether that is there.
pub fn check_may_create_in(folder: &std::path::Path) -> std::io::Result<()> {
    // The parent of a bare name is empty.
    let folder = folder.join(".");
    #[cfg(unix)]
    rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK)?;
    folder.metadata().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_fills_in_percents_and_only_those_of_variables() {
        let value = |name: &str| (name == "A").then(|| "%A%x".into());
        for (text, on_windows) in [
            (r"%A%\b", r"%A%x\b"),
            ("%A%%A%", "%A%x%A%x"),
            (r"100%\%A%\%B%", r"100%\%A%x\%B%"),
            ("%%", "%%"),
            ("%A", "%A"),
        ] {
            assert_eq!(
                fill_in_percents(text, value),
                if cfg!(windows) { on_windows } else { text }
            );
        }
    }

    #[test]
    #[cfg(feature = "oauth")]
    fn a_word_stays_one_word_of_text_in_this_systems_shells() {
        for (word, on_unix, on_windows) in [
            ("files:read", "files:read", "files:read"),
            (r"C:\a.json", r"'C:\a.json'", r"C:\a.json"),
            ("a&b c", "'a&b c'", "\"a&b c\""),
            ("a $b'", r"'a $b'\'''", "..."),
            ("%PATH%", "'%PATH%'", "..."),
            ("a\"&b", "'a\"&b'", "..."),
        ] {
            assert_eq!(for_shell(word), if cfg!(windows) { on_windows } else { on_unix });
        }
    }
}
