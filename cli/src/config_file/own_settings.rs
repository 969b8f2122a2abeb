//! What a file says to mcploop, under the key `mcploop`. No client reads that key, so a mistake
//! there is an error, and not something that a newer client might understand.

use super::value::{Value, is_comment};
use crate::server_settings::{Contradiction, GivenSettings, KEYS, parse_share};
use crate::units::parse_timeout;

pub(super) const KEY: &str = "mcploop";

const NO_PRINCIPALS: &str = "\"principals\" is not supported, so its rights would not be enforced: \
    every caller can use every server. Remove it";

/// Reads the settings of an entry, whose command is in `launch`.
pub(super) fn in_entry(entry: &Value, launch: &Value) -> Result<GivenSettings, String> {
    let mut tables = entry.all(KEY);
    if !std::ptr::eq(entry, launch) {
        tables.extend(launch.all(KEY));
    }
    let (mut settings, mut seen) = (GivenSettings::default(), Vec::new());
    for table in tables {
        for (key, value) in members(table)? {
            set(&mut settings, key, value)?;
            if seen.contains(&key) {
                return Err(format!("{key:?} is given twice under {KEY:?}"));
            }
            seen.push(key);
        }
    }
    let (key, never) = match settings.contradiction() {
        None => return Ok(settings),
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

fn set(settings: &mut GivenSettings, key: &str, value: &Value) -> Result<(), String> {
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
        _ => {
            let advice = match KEYS.iter().find(|ours| is_typo_of(key, ours)) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None => format!("the settings are {}", KEYS.join(", ")),
            };
            return Err(format!("{key:?} under {KEY:?} is no setting; {advice}"));
        }
    };
    outcome.map_err(|why| format!("{key:?} under {KEY:?} has a wrong value: {why}"))
}

fn parse_switch(text: &str) -> Result<bool, &'static str> {
    super::switches::parse_switch(text).ok_or("expected true or false")
}

/// Nothing is honoured at the top of a file, and what is there may look like rights.
pub(super) fn check_top_level(root: &Value, is_list_of_servers: bool) -> Result<(), String> {
    if has_principals(root) {
        return Err(NO_PRINCIPALS.into());
    }
    for (key, value) in root.members() {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        let is_a_server = is_list_of_servers && super::lists::is_entry(value);
        if letters(first) != KEY || is_a_server {
            continue;
        }
        let inner =
            if rest.is_empty() { members(value)?.next().map(|it| &*it.0) } else { Some(rest) };
        match inner {
            None => {}
            Some("principals") => return Err(NO_PRINCIPALS.into()),
            Some(inner) => {
                let advice = "a server's settings go under that key in its own entry";
                return Err(format!(
                    "{inner:?} under the top-level {KEY:?} is no setting; {advice}"
                ));
            }
        }
    }
    Ok(())
}

/// At any depth, since some clients keep their list deep inside their file.
fn has_principals(value: &Value) -> bool {
    value.has("mcploop.principals") || value.members().iter().any(|(_, it)| has_principals(it))
}

/// The warning for a key of an entry that was meant for mcploop, but is not under its key.
pub(super) fn misplaced(key: &str) -> Option<String> {
    let plain = letters(key);
    let setting = plain.strip_prefix(KEY).unwrap_or(&plain);
    if plain == KEY {
        return Some(format!("{key:?} is ignored: it is spelled {KEY:?}"));
    }
    let ours = KEYS.iter().find(|ours| ours.eq_ignore_ascii_case(setting))?;
    Some(format!("{key:?} is ignored here: it belongs in the entry's {KEY:?}: {{ {ours:?}: ... }}"))
}

/// What `onDemand`, `on_demand` and `--on-demand` have in common.
fn letters(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether the two are the same but for two letters in one place.
fn is_typo_of(typed: &str, key: &str) -> bool {
    let (typed, key) = (letters(typed).into_bytes(), letters(key).into_bytes());
    let start = typed.iter().zip(&key).take_while(|(a, b)| a == b).count();
    let (typed, key) = (&typed[start..], &key[start..]);
    let end = typed.iter().rev().zip(key.iter().rev()).take_while(|(a, b)| a == b).count();
    typed.len().max(key.len()) - end <= 2
}
