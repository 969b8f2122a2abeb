//! What a file says to mcploop, under the key `mcploop`. No client reads that key, so a mistake
//! there is an error, and not something that a newer client might understand.

use super::value::{Value, is_comment};
use crate::server_settings::{Contradiction, GivenSettings, KEYS, parse_share};
use crate::units::parse_timeout;

pub(super) const KEY: &str = "mcploop";

const PREFIX: &str = "prefix";

/// Reads the settings and the prefix of an entry, whose command is in `launch`.
pub(super) fn in_entry(
    entry: &Value,
    launch: &Value,
) -> Result<(GivenSettings, Option<String>), String> {
    let mut tables = entry.all(KEY);
    if !std::ptr::eq(entry, launch) {
        tables.extend(launch.all(KEY));
    }
    let (mut settings, mut prefix, mut seen) = (GivenSettings::default(), None, Vec::new());
    for table in tables {
        for (key, value) in members(table)? {
            set(&mut settings, &mut prefix, key, value)?;
            if seen.contains(&key) {
                return Err(format!("{key:?} is given twice under {KEY:?}"));
            }
            seen.push(key);
        }
    }
    let (key, never) = match settings.contradiction() {
        None => return Ok((settings, prefix)),
        Some(Contradiction::Shared) => ("share", "shared"),
        Some(Contradiction::Stopped) => ("idleStop", "stopped while its session lasts"),
    };
    Err(format!("\"stateful\" and {key:?} exclude each other: a stateful child is never {never}"))
}

fn members(table: &Value) -> Result<impl Iterator<Item = &(String, Value)>, String> {
    if !table.is_table() && !matches!(table, Value::Null) {
        return Err(format!("{KEY:?} must be an object of settings"));
    }
    Ok(table.members().iter().filter(|(key, _)| !is_comment(key)))
}

fn set(
    settings: &mut GivenSettings,
    prefix: &mut Option<String>,
    key: &str,
    value: &Value,
) -> Result<(), String> {
    // A list or a table gets the same advice as any other wrong value. Null is as good as absent.
    let text = (!matches!(value, Value::Null)).then(|| value.text().unwrap_or(""));
    let switch = || text.map(parse_switch).transpose();
    let time = || text.map(parse_timeout).transpose();
    let outcome = match key {
        "share" => text.map(parse_share).transpose().map(|it| settings.share = it),
        "stateful" => switch().map(|it| settings.stateful = it),
        "onDemand" => switch().map(|it| settings.on_demand = it),
        "idleStop" => time().map(|it| settings.idle_stop = it),
        "callTimeout" => time().map(|it| settings.call_timeout = it),
        "hangTimeout" => time().map(|it| settings.hang_timeout = it),
        PREFIX => text.map(|_| parse_prefix(value)).transpose().map(|it| *prefix = it.flatten()),
        _ => {
            let advice = advice_for(key, &[&KEYS[..], &[PREFIX]].concat());
            return Err(format!("{key:?} under {KEY:?} is no setting; {advice}"));
        }
    };
    outcome.map_err(|why| format!("{key:?} under {KEY:?} has a wrong value: {why}"))
}

pub(super) fn parse_switch(text: &str) -> Result<bool, &'static str> {
    super::switches::parse_switch(text).ok_or("expected true or false")
}

/// `true` keeps the server's name as its prefix.
fn parse_prefix(value: &Value) -> Result<Option<String>, &'static str> {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match value.text() {
        Some("true") => Ok(None),
        Some("false") => Ok(Some(String::new())),
        Some(text) if text.ends_with("__") => Err("leave out the __, which is added"),
        Some(text) if text.chars().all(is_fit) => Ok(Some(text.into())),
        _ => Err("expected ASCII letters, digits, _ and -, or false for no prefix"),
    }
}

/// What to say of a key that is none of `keys`.
pub(super) fn advice_for(key: &str, keys: &[&str]) -> String {
    match keys.iter().find(|ours| is_typo_of(key, ours)) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("the settings are {}", keys.join(", ")),
    }
}

/// Only `principals` is honoured at the top of a file, and anything else there may be meant as rights.
pub(super) fn check_top_level(root: &Value, is_list_of_servers: bool) -> Result<(), String> {
    for (key, value) in root.members() {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        let is_a_server = is_list_of_servers && super::lists::is_entry(value);
        if letters(first) != KEY || is_a_server {
            continue;
        }
        let mut inner = vec![rest];
        if rest.is_empty() {
            inner = members(value)?.map(|(key, _)| key.as_str()).collect();
        }
        if let Some(inner) = inner.iter().find(|key| **key != "principals") {
            let advice = if is_typo_of(inner, "principals") {
                "did you mean \"principals\"?"
            } else {
                "only \"principals\" goes there, and a server's settings go under that key in its own entry"
            };
            return Err(format!("{inner:?} under the top-level {KEY:?} is no setting; {advice}"));
        }
    }
    Ok(())
}

/// The warning for a key of an entry that was meant for mcploop, but is not under its key.
pub(super) fn misplaced(key: &str) -> Option<String> {
    let plain = letters(key);
    let setting = plain.strip_prefix(KEY).unwrap_or(&plain);
    if plain == KEY {
        return Some(format!("{key:?} is ignored: it is spelled {KEY:?}"));
    }
    let ours = KEYS.iter().chain(&[PREFIX]).find(|ours| ours.eq_ignore_ascii_case(setting))?;
    Some(format!("{key:?} is ignored here: it belongs in the entry's {KEY:?}: {{ {ours:?}: ... }}"))
}

/// What `onDemand`, `on_demand` and `--on-demand` have in common.
fn letters(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether the two are the same but for two letters in one place.
pub(super) fn is_typo_of(typed: &str, key: &str) -> bool {
    let (typed, key) = (letters(typed).into_bytes(), letters(key).into_bytes());
    let start = typed.iter().zip(&key).take_while(|(a, b)| a == b).count();
    let (typed, key) = (&typed[start..], &key[start..]);
    let end = typed.iter().rev().zip(key.iter().rev()).take_while(|(a, b)| a == b).count();
    typed.len().max(key.len()) - end <= 2
}
