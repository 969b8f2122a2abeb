//! Warnings for the settings that a client would apply to a server, and mcploop does not.

use super::client::Client;
use super::lists::URL_KEYS;
use super::value::{Value, is_comment, is_empty_or_false};
use super::{own_settings, tool_filter};

/// The keys of any entry that are honoured, besides those that hide tools.
const HONOURED: [&str; 6] =
    ["disabled", "enabled", own_settings::KEY, "transport", "transportType", "type"];

const OF_COMMANDS: [&str; 8] =
    ["args", "command", "cwd", "env", "envFile", "env_vars", "environment", "path"];

/// Besides the URL.
const OF_REMOTES: [&str; 7] = [
    "auth",
    "bearer_token_env_var",
    "env_http_headers",
    "headers",
    "http_headers",
    "oauth",
    "scopes",
];

/// Labels, and what only spares a client's user a question or a wait.
const HARMLESS: [&str; 16] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "autoStart",
    "comment",
    "description",
    "displayName",
    "gallery",
    "icon",
    "id",
    "name",
    "required",
    "source",
    "title",
    "trust",
    "version",
];

/// Keys that restrict nothing when they are empty or false. Any other key might.
const OFF_WHEN_EMPTY: [&str; 4] = ["remote", "sandbox", "sandboxEnabled", "settings"];

/// Beside the list of servers most keys are about other things, so only these are reported.
const RESTRICTIONS: [&str; 25] = [
    "adminPolicyPaths",
    "agent.profiles",
    "agent.tool_permissions",
    "amp.mcpPermissions",
    "amp.tools.disable",
    "assistant.profiles",
    "chat.mcp.allowedServers",
    "chat.mcp.deniedServers",
    "context_server_timeout",
    "mcp.sandbox",
    "mcp.serverCommand",
    "mcpServerCommand",
    "permission",
    "policyPaths",
    "principals",
    "sandbox",
    "sandboxEnabled",
    "sandbox_mode",
    "sandbox_workspace_write",
    "security.blockedEnvironmentVariables",
    "security.environmentVariableRedaction",
    "security.toolSandboxing",
    "tools.confirmationRequired",
    "tools.exclude",
    "tools.sandbox",
];

/// An entry's keys are all about its server, so even one that is new to us is reported.
pub(super) fn in_entry(entry: &Value, client: Client, is_remote: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for (key, value) in entry.members() {
        let key = key.as_str();
        let is_of_remotes = OF_REMOTES.contains(&key) || URL_KEYS.contains(&key);
        if is_of_remotes || OF_COMMANDS.contains(&key) {
            if is_of_remotes != is_remote && !is_empty_or_false(value) {
                let (its, ours) = if is_remote { ("command", "URL") } else { ("URL", "command") };
                warnings.push(format!("{key:?} is ignored: it is for a {its}, and not a {ours}"));
            }
            continue;
        }
        let says_nothing = matches!(value, Value::Null)
            || (key == "tools" && value.has_star())
            || (key == "authProviderType" && value.text() == Some("dynamic_discovery"))
            || (OFF_WHEN_EMPTY.contains(&key) && is_empty_or_false(value));
        let is_known = HONOURED.contains(&key) || HARMLESS.contains(&key);
        if !(is_comment(key) || says_nothing || is_known || tool_filter::is_key(key, client)) {
            warnings.push(own_settings::misplaced(key).unwrap_or_else(|| warning(key)));
        }
    }
    warnings
}

/// For an entry that has its command or URL one level down.
pub(super) fn outside_launch(entry: &Value, is_remote: bool) -> Vec<String> {
    let (keys, what) = match is_remote {
        true => (&OF_REMOTES[..], "URL"),
        false => (&["args", "cwd", "env", "envFile"][..], "command"),
    };
    let given = keys.iter().filter(|key| entry.has(key));
    given
        .map(|key| format!("{key:?} is ignored: it belongs in the object with the {what}"))
        .collect()
}

pub(super) fn in_settings(settings: &Value, client: Client) -> Vec<String> {
    let is_set = |key: &&str| settings.get(key).is_some_and(|value| !is_empty_or_false(value));
    let mut keys: Vec<String> = RESTRICTIONS.into_iter().filter(is_set).map(String::from).collect();
    keys.extend(settings.members().iter().filter(|it| lists_tools(it)).map(|(key, _)| key.clone()));
    if settings.text_at("chat.mcp.access") == Some("registry") {
        keys.push("chat.mcp.access".into());
    }
    // Claude Code's rules for its own tools are in the same lists.
    for key in ["permissions.ask", "permissions.deny"] {
        let rules = settings.get(key).map_or(&[][..], Value::items);
        if rules.iter().filter_map(Value::text).any(|rule| rule.starts_with("mcp__")) {
            keys.push(key.into());
        }
    }
    if client == Client::Opencode {
        if turns_tools_off(settings) {
            keys.push("tools".into());
        }
        for (name, agent) in settings.get("agent").map_or(&[][..], Value::members) {
            if turns_tools_off(agent) {
                keys.push(format!("agent.{name}.tools"));
            }
            if agent.has("permission") {
                keys.push(format!("agent.{name}.permission"));
            }
        }
    }
    keys.iter().map(|key| warning(key)).collect()
}

/// `excludeTools`, `enabled_tools` and the other spellings.
fn lists_tools((key, value): &(String, Value)) -> bool {
    let is_tools = key.ends_with("Tools") || key.ends_with("_tools");
    is_tools && !key.contains('.') && !value.items().is_empty()
}

fn turns_tools_off(settings: &Value) -> bool {
    let tools = settings.get("tools").map_or(&[][..], Value::members);
    tools.iter().any(|(_, is_on)| is_on.text() == Some("false"))
}

fn warning(key: &str) -> String {
    let lowercase = key.to_lowercase();
    let consequence = if lowercase.starts_with("startup_timeout") {
        "--start-timeout applies"
    } else if lowercase.contains("timeout") {
        "each client keeps its own time, unless \"callTimeout\" is set under \"mcploop\""
    } else if lowercase.ends_with("helper") {
        "no command is run for headers; give them in \"headers\""
    } else if lowercase.contains("oauth") || lowercase.starts_with("auth") {
        "mcploop logs in as the server's metadata says, or sends a token from \"headers\""
    } else if lowercase.contains("sandbox") {
        "servers run in no sandbox"
    } else if lowercase.contains("tools") || lowercase.contains("permission") {
        "it hides no tool, as an entry's \"disabledTools\" or \"includeTools\" would"
    } else {
        "mcploop ignores it"
    };
    format!("{key:?} is not enforced: {consequence}")
}
