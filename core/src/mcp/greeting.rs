//! A *greeting* is what a server says of itself: its result for `initialize` or `server/discover`.

use super::translate::{OWN_INFO, without_tasks};
use super::{TASKS_EXTENSION, Topic, Version, abilities};
use crate::wire::{Json, json, meta_key};

/// Whether a result of `server/discover` lists a known version of some kind.
pub(crate) fn lists_version(discovery: &Json, is_wanted: impl Fn(Version) -> bool) -> bool {
    let names = json::member(discovery.as_str(), "supportedVersions");
    (names.and_then(|names| json::elements(names, 256)).into_iter().flatten())
        .filter_map(|name| Version::parse(json::string(name)?.as_bytes()))
        .any(is_wanted)
}

fn is_discovery(greeting: &Json) -> bool {
    json::member(greeting.as_str(), "supportedVersions").is_some()
}

/// The raw name and version of a server.
pub(super) fn server_info(greeting: &Json) -> Option<&str> {
    let member = |key| json::member(greeting.as_str(), key);
    member("serverInfo").or_else(|| json::member(member("_meta")?, meta_key::SERVER_INFO))
}

/// The revision in a result of `initialize`.
pub(crate) fn handshake_version(greeting: &Json) -> Version {
    let name = json::string_member(greeting.as_str(), "protocolVersion");
    name.map_or(Version::V2025_11_25, |name| Version::nearest(&name))
}

/// The tasks of the two eras are different protocols, and those of 2025-11-25 can be listed by
/// everyone who shares a server. So tasks cross only where nothing is translated or shared.
fn capabilities_without_tasks(greeting: &Json) -> Json {
    without_tasks(&greeting.get("capabilities").unwrap_or(Json::empty()))
}

/// A greeting for clients that are not offered tasks.
pub(crate) fn hide_tasks(greeting: &Json) -> Json {
    greeting.with(&[("capabilities", Some(capabilities_without_tasks(greeting).as_str()))])
}

/// The result of `server/discover`, from a greeting of either era.
pub(crate) fn to_discover_result(greeting: &Json) -> Json {
    let versions = Version::supported();
    let versions = ("supportedVersions", Some(versions.as_str()));
    if is_discovery(greeting) {
        return greeting.with(&[versions]);
    }
    let info = json::member(greeting.as_str(), "serverInfo");
    let meta =
        greeting.get("_meta").unwrap_or(Json::empty()).with(&[(meta_key::SERVER_INFO, info)]);
    let mut capabilities = capabilities_without_tasks(greeting);
    // Such a server may have completions, and had no way to say so.
    if handshake_version(greeting) < Version::V2025_03_26
        && (declares(greeting, &["prompts"]) || declares(greeting, &["resources"]))
    {
        capabilities = capabilities.with(&[("completions", Some("{}"))]);
    }
    greeting.with(&[
        versions,
        ("capabilities", Some(capabilities.as_str())),
        ("_meta", Some(meta.as_str())),
        ("protocolVersion", None),
        ("serverInfo", None),
    ])
}

/// The result of `initialize` for a client that offered `offered`, from a greeting of either era.
pub(crate) fn to_initialize_result(greeting: &Json, offered: Version) -> Json {
    let member = |key| json::member(greeting.as_str(), key);
    let spoken = member("protocolVersion").and_then(json::string);
    let version = spoken.map_or(offered, |name| Version::nearest(&name).min(offered));
    greeting.with(&[
        ("protocolVersion", Some(&json::quote(version.as_str()))),
        ("capabilities", Some(capabilities_without_tasks(greeting).as_str())),
        ("serverInfo", Some(server_info(greeting).unwrap_or(OWN_INFO))),
        ("supportedVersions", None),
        ("resultType", None),
        ("ttlMs", None),
        ("cacheScope", None),
    ])
}

/// A server's result of `initialize`, for its own session. That cannot have a stateless version.
pub(crate) fn with_handshake_version(result: Json, offered: Version) -> Json {
    let named = json::string_member(result.as_str(), "protocolVersion");
    if named.and_then(|name| Version::parse(name.as_bytes())).is_some_and(Version::is_stateless) {
        return result.with(&[("protocolVersion", Some(&json::quote(offered.as_str())))]);
    }
    result
}

/// Whether a server declared the capability at `path`.
pub(crate) fn declares(greeting: &Json, path: &[&str]) -> bool {
    json::member(greeting.as_str(), "capabilities")
        .is_some_and(|capabilities| abilities::declares(capabilities, path))
}

/// Whether a server reports changes of `topic`.
pub(crate) fn offers(greeting: &Json, topic: &Topic) -> bool {
    match topic {
        Topic::Tools => declares(greeting, &["tools", "listChanged"]),
        Topic::Prompts => declares(greeting, &["prompts", "listChanged"]),
        Topic::Resources => declares(greeting, &["resources", "listChanged"]),
        Topic::Resource(_) => declares(greeting, &["resources", "subscribe"]),
        Topic::Task(_) => {
            is_discovery(greeting) && declares(greeting, &["extensions", TASKS_EXTENSION])
        }
    }
}
