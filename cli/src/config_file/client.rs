//! Whose file this is. Several clients share the key `mcpServers`, and read it differently.

use std::path::Path;

use super::expand::bare_names;
use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Copilot,
    Crush,
    Cursor,
    Gemini,
    Opencode,
    VsCode,
    Windsurf,
    Zed,
    /// A relative such as Cline, or a file that was written for mcploop.
    Other,
}

/// The folders in a project, or in the home folder, where clients keep their files.
const FOLDERS: [(&str, Client); 24] = [
    (".agents", Client::Other),
    (".amazonq", Client::Other),
    (".amp", Client::Other),
    (".antigravitycli", Client::Other),
    (".claude", Client::ClaudeCode),
    (".claude-plugin", Client::ClaudeCode),
    (".codex", Client::Codex),
    (".copilot", Client::Copilot),
    (".cursor", Client::Cursor),
    (".devcontainer", Client::VsCode),
    (".factory", Client::Other),
    (".gemini", Client::Gemini),
    (".github", Client::Copilot),
    (".junie/mcp", Client::Other),
    (".kilocode", Client::Other),
    (".kiro/settings", Client::Other),
    (".opencode", Client::Opencode),
    (".qwen", Client::Gemini),
    (".roo", Client::Other),
    (".trae", Client::Other),
    (".vs", Client::VsCode),
    (".vscode", Client::VsCode),
    (".windsurf", Client::Windsurf),
    (".zed", Client::Zed),
];

/// The folders whose files apply to whichever project is open.
const USER_FOLDERS: [(&str, Client); 8] = [
    (".codeium/windsurf", Client::Windsurf),
    (".config/opencode", Client::Opencode),
    (".config/zed", Client::Zed),
    ("Code - Insiders/User", Client::VsCode),
    ("Code/User", Client::VsCode),
    ("Roaming/Zed", Client::Zed),
    ("VSCodium/User", Client::VsCode),
    ("etc/gemini-cli", Client::Gemini),
];

/// Settings that only Gemini CLI has.
const GEMINI_KEYS: [&str; 17] = [
    "allowMCPServers",
    "context.fileName",
    "contextFileName",
    "coreTools",
    "excludeMCPServers",
    "general.preferredEditor",
    "general.vimMode",
    "ide.hasSeenNudge",
    "mcp.allowed",
    "mcp.excluded",
    "privacy.usageStatisticsEnabled",
    "security.auth",
    "security.folderTrust",
    "selectedAuthType",
    "tools.core",
    "tools.exclude",
    "ui.theme",
];

const GEMINI_ENTRY_KEYS: [&str; 4] = ["excludeTools", "httpUrl", "includeTools", "trust"];

impl Client {
    pub(super) fn of(folder: &Path, name: &str, root: &Value) -> Self {
        let mut folders = FOLDERS.iter().chain(&USER_FOLDERS);
        let by_folder = folders.find(|(it, _)| folder.ends_with(it)).map(|(_, client)| *client);
        let schema = root.text_at("$schema").unwrap_or("");
        let entries = root.get("mcpServers").map_or(&[][..], Value::members);
        let any_entry = |is_so: fn(&Value) -> bool| entries.iter().any(|(_, entry)| is_so(entry));
        match name {
            ".mcp.json" | ".claude.json" | "managed-mcp.json" => Self::ClaudeCode,
            "claude_desktop_config.json" => Self::ClaudeDesktop,
            "crush.json" | ".crush.json" => Self::Crush,
            "gemini-extension.json" => Self::Gemini,
            "opencode.json" | "opencode.jsonc" => Self::Opencode,
            _ if name.ends_with(".code-workspace") => Self::VsCode,
            _ if let Some(client) = by_folder => client,
            _ if schema.contains("opencode.ai") => Self::Opencode,
            _ if schema.contains("crush.json") => Self::Crush,
            _ if schema.contains("gemini-cli") => Self::Gemini,
            _ if root.has("numStartups") => Self::ClaudeCode,
            _ if GEMINI_KEYS.iter().any(|key| root.has(key)) => Self::Gemini,
            _ if any_entry(|it| GEMINI_ENTRY_KEYS.iter().any(|key| it.has(key))) => Self::Gemini,
            _ if any_entry(|it| it.text_at("type") == Some("local")) => Self::Copilot,
            // Anyone might give a file one of these names.
            "settings.json" if any_entry(has_bare_variable) => Self::Gemini,
            "mcp-config.json" if any_entry(|it| it.has("tools")) => Self::Copilot,
            _ => Self::Other,
        }
    }

    /// Whether `${VAR}` means anything in its files.
    pub(super) fn has_dollar_variables(self) -> bool {
        !matches!(self, Self::Codex | Self::Opencode | Self::Zed)
    }
}

fn has_bare_variable(value: &Value) -> bool {
    value.text().is_some_and(|text| bare_names(text).next().is_some())
        || value.items().iter().any(has_bare_variable)
        || value.members().iter().any(|(_, member)| has_bare_variable(member))
}

/// For `/project/.vscode`, this is `/project`.
pub(super) fn above_own_folder(folder: &Path) -> Option<&Path> {
    let (own, _) = FOLDERS.iter().find(|(own, _)| folder.ends_with(own))?;
    folder.ancestors().nth(own.split('/').count())
}

pub(super) fn is_user_folder(folder: &Path) -> bool {
    USER_FOLDERS.iter().any(|(own, _)| folder.ends_with(own))
}
