//! The tools that an entry hides, under any of the keys that clients have for that.

use super::client::Client;
use super::value::{Value, is_empty_or_false};

/// Of Roo Code, Kiro and Windsurf, of Codex, and of Gemini CLI.
const EXCLUDING: [&str; 3] = ["disabledTools", "disabled_tools", "excludeTools"];

/// By the server's own names for its tools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    /// If this is given, no other tool is served. So an empty one serves none.
    pub include: Option<Vec<String>>,
    pub exclude: Vec<String>,
}

/// Whether `key` is honoured. Other clients than Copilot CLI mean other things by `tools`.
pub(super) fn is_key(key: &str, client: Client) -> bool {
    EXCLUDING.contains(&key)
        || matches!(key, "enabled_tools" | "includeTools")
        || (key == "tools" && client == Client::Copilot)
}

impl ToolFilter {
    /// Every list applies, also a repeated one. An error is a reason to skip the entry, which
    /// would otherwise serve what was meant to be hidden.
    pub(super) fn add(
        &mut self,
        entry: &Value,
        client: Client,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        for (key, list) in entry.members() {
            if !is_key(key, client) || says_nothing(key, list, client) {
                continue;
            }
            let mut names = Vec::new();
            for name in list.words(key)? {
                names.push(tool_of(key, &name, warnings).to_owned());
            }
            match &mut self.include {
                _ if EXCLUDING.contains(&key.as_str()) => self.exclude.extend(names),
                Some(included) => included.retain(|name| names.contains(name)),
                None => self.include = Some(names),
            }
        }
        Ok(())
    }

    /// A warning for each name that seems to be copied from a merged list, and so fits no tool.
    pub(super) fn doubt_prefixed(&self, prefix: &str, warnings: &mut Vec<String>) {
        let start = prefix.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + "__";
        for name in self.include.iter().flatten().chain(&self.exclude) {
            if let Some(own) = name.strip_prefix(&start) {
                let why = "is taken as the server's own name for a tool, which has no prefix";
                warnings.push(format!("{name:?} {why}; did you mean {own:?}?"));
            }
        }
    }
}

fn says_nothing(key: &str, list: &Value, client: Client) -> bool {
    match key {
        _ if EXCLUDING.contains(&key) => is_empty_or_false(list),
        _ if matches!(list, Value::Null) => true,
        // A `*` means all to Amp, and is only a name to Gemini CLI.
        "includeTools" => client != Client::Gemini && list.has_star(),
        _ => key == "tools" && list.has_star(),
    }
}

fn tool_of<'a>(key: &str, name: &'a str, warnings: &mut Vec<String>) -> &'a str {
    if key == "includeTools"
        && let Some((tool, _)) = name.split_once('(')
    {
        warnings
            .push(format!("{key:?} lets {tool:?} through with any arguments, as Gemini CLI does"));
        return tool;
    }
    if name.contains(['*', '?', '(', ',']) || name.trim() != name {
        let advice =
            "patterns go in \"allow\" and \"deny\", under \"mcploop\": { \"principals\": ... }";
        warnings.push(format!("{name:?} in {key:?} is taken as one tool's exact name; {advice}"));
    }
    name
}
