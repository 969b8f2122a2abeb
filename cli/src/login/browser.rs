//! Opens a URL in the user's browser, with no shell in between.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::platform::{self, LIST_SEPARATOR};

const SYSTEM: &[&str] = if cfg!(windows) {
    &["rundll32", "url.dll,FileProtocolHandler"]
} else if cfg!(target_os = "macos") {
    &["open"]
} else {
    &["xdg-open"]
};

/// It does not wait. The URL is on stderr too, so a failure is only a warning.
pub fn open(url: &str) {
    let setting = std::env::var("BROWSER").unwrap_or_default();
    let mut failure = String::new();
    for words in command_lines(&setting, url) {
        let mut command = Command::new(&words[0]);
        // Our stdin and stdout are the client's, and it waits for our stderr to close.
        command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        for (name, _) in std::env::vars_os() {
            if platform::is_our_variable(&name) {
                command.env_remove(name);
            }
        }
        // A client that kills our group must not take the window with it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        match command.spawn() {
            Ok(mut child) => {
                let _ = std::thread::Builder::new().spawn(move || child.wait());
                return;
            }
            Err(error) => failure = format!("{}: {error}", words[0]),
        }
    }
    log::warn!(why = &*failure; "no browser could be started, so open the URL yourself");
}

/// Those to try, in order. None is empty.
fn command_lines(setting: &str, url: &str) -> Vec<Vec<String>> {
    let mut lines = match setting.trim() {
        "" => vec![SYSTEM.iter().map(|&word| word.into()).collect()],
        // A path may have spaces.
        path if Path::new(path).is_file() => vec![vec![path.into()]],
        setting => split(setting),
    };
    for words in &mut lines {
        if !words[1..].iter().any(|word| word.contains("%s")) {
            words.push("%s".into());
        }
        for word in &mut words[1..] {
            *word = word.replace("%s", url);
        }
    }
    lines
}

/// Commands are parted as in `PATH`, and words by spaces. Quotes keep either from parting.
fn split(setting: &str) -> Vec<Vec<String>> {
    let (mut lines, mut words, mut word, mut quote) = (Vec::new(), Vec::new(), String::new(), None);
    for character in setting.chars().chain([LIST_SEPARATOR]) {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if character == LIST_SEPARATOR || character.is_whitespace() => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if character == LIST_SEPARATOR && !words.is_empty() {
                    lines.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(character),
        }
    }
    // With a quote that is not closed, the error of this one names the setting.
    if lines.is_empty() {
        lines.push(vec![setting.into()]);
    }
    lines
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_one_word_of_each_command() {
        let lines = command_lines("a --new %s --x: '/b c/d' \"e:f\"::g --url=%s", "u; v");
        let expected: [&[&str]; 3] =
            [&["a", "--new", "u; v", "--x"], &["/b c/d", "e:f", "u; v"], &["g", "--url=u; v"]];
        assert_eq!(lines, expected);
        assert_eq!(command_lines("'a", "u"), [["'a", "u"]]);
        assert_eq!(command_lines(" ", "u")[0][0], SYSTEM[0]);
    }
}
