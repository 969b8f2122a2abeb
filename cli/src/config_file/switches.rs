//! Which servers a file turns off, in their entries or elsewhere.

use std::collections::BTreeMap;

use super::value::Value;

/// Each setting, and the value with which it turns every server off.
const MAIN_SWITCHES: [(&str, &str); 4] = [
    ("admin.mcp.enabled", "false"),
    ("chat.mcp.access", "none"),
    ("chat.mcp.enabled", "false"),
    ("disable_ai", "true"),
];

const DENY_LISTS: [&str; 5] = [
    "deniedMcpServers",
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "excludeMCPServers",
    "mcp.excluded",
];

/// Each list, and whether it allows nothing when it is empty.
const ALLOW_LISTS: [(&str, bool); 3] =
    [("allowMCPServers", false), ("allowedMcpServers", true), ("mcp.allowed", false)];

/// How a list refers to a server.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    Name(String),
    /// Gemini CLI notes the names of disabled servers in lower case.
    LowercaseName(String),
    Command(Vec<String>),
}

/// Each is kept with the key that it came from.
type Rules = BTreeMap<Mention, &'static str>;

#[derive(Default)]
pub(super) struct Switches {
    all_off: Option<&'static str>,
    denied: Rules,
    allowed: Vec<(&'static str, Rules)>,
}

impl Switches {
    pub(super) fn add(&mut self, settings: &Value) {
        for (key, off) in MAIN_SWITCHES {
            if settings.text_at(key) == Some(off) {
                self.all_off = Some(key);
            }
        }
        for key in DENY_LISTS {
            let denied = settings.get(key).map(mentions).unwrap_or_default();
            self.denied.extend(denied.into_iter().map(|mention| (mention, key)));
        }
        let key = "mcp-server-enablement";
        for (name, state) in settings.get(key).map_or(&[][..], Value::members) {
            if state.text_at("enabled") == Some("false") {
                self.denied.insert(Mention::LowercaseName(name.clone()), key);
            }
        }
        for (key, binds_when_empty) in ALLOW_LISTS {
            let Some(mut allowed) = settings.get(key).map(mentions) else { continue };
            // Where Claude Code's list has commands, a name is not enough.
            if allowed.iter().any(|mention| matches!(mention, Mention::Command(_))) {
                allowed.retain(|mention| matches!(mention, Mention::Command(_)));
            }
            if binds_when_empty || !allowed.is_empty() {
                let mut rules = Rules::new();
                rules.extend(allowed.into_iter().map(|mention| (mention, key)));
                self.allowed.push((key, rules));
            }
        }
    }

    /// The error names the setting that turns the server off.
    pub(super) fn admit(&self, name: &str, command_line: &[String]) -> Result<(), String> {
        let ways = [
            Mention::Name(name.into()),
            Mention::LowercaseName(name.trim().to_lowercase()),
            Mention::Command(command_line.into()),
        ];
        if let Some(key) = self.all_off.or(ways.iter().find_map(|it| self.denied.get(it).copied()))
        {
            return Err(format!("{key:?} turns it off"));
        }
        for (key, allowed) in &self.allowed {
            if !ways.iter().any(|way| allowed.contains_key(way)) {
                return Err(format!("it is not in {key:?}"));
            }
        }
        Ok(())
    }
}

fn mentions(list: &Value) -> Vec<Mention> {
    let mention = |item: &Value| match item.text().or(item.text_at("serverName")) {
        Some(name) => Some(Mention::Name(name.into())),
        None => {
            let words = item.get("serverCommand")?.items().iter();
            Some(Mention::Command(words.filter_map(Value::text).map(String::from).collect()))
        }
    };
    match list {
        Value::List(items) => items.iter().filter_map(mention).collect(),
        lone => mention(lone).into_iter().collect(),
    }
}

/// Guessing wrong here would start a server that its owner had turned off.
pub(super) fn is_disabled(entry: &Value) -> Result<bool, String> {
    let switch = |key| match entry.word_at(key)?.map(parse_switch) {
        Some(None) => Err(format!("{key:?} is neither true nor false")),
        given => Ok(given.flatten()),
    };
    Ok(switch("disabled")? == Some(true) || switch("enabled")? == Some(false))
}

pub(super) fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}
