//! The JSON that differs between eras. Whatever is not named here passes byte for byte.

use alloc::string::String;

use crate::endpoint::Call;
use crate::mcp::{Level, Peer, TASKS_EXTENSION, Topic, Version};
use crate::wire::Span;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, meta_key};

const OWN_INFO: &str =
    concat!(r#"{"name":"mcploop","version":""#, env!("CARGO_PKG_VERSION"), "\"}");
const STATELESS_VERSION: &str = "\"2026-07-28\"";

/// What a client can be asked. A handshake-era child learns this once and may shape its tools by
/// it, so only clients that agree on it share one. The set is small, whatever clients declare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Abilities {
    forms: bool,
    urls: bool,
    sampling: bool,
    sampling_tools: bool,
    roots: bool,
}

impl Abilities {
    pub(super) const NONE: Self =
        Self { forms: false, urls: false, sampling: false, sampling_tools: false, roots: false };

    pub(super) fn of(peer: &Peer, forwards_roots: bool) -> Self {
        let mut abilities = Self::NONE;
        json::for_each_member(peer.raw_capabilities(), |name, value| {
            let has = |key| json::member(value, key).is_some_and(|raw| raw.starts_with('{'));
            match name {
                _ if !value.starts_with('{') => {}
                "elicitation" => {
                    abilities.urls = has("url");
                    abilities.forms = !abilities.urls || has("form");
                }
                "sampling" => (abilities.sampling, abilities.sampling_tools) = (true, has("tools")),
                "roots" => abilities.roots = forwards_roots,
                _ => {}
            }
        });
        abilities
    }

    /// The bridge's own handshake, on behalf of such clients.
    pub(super) fn initialize_params(self) -> Json {
        let mut capabilities = Object::new();
        match (self.forms, self.urls) {
            (true, true) => capabilities.raw("elicitation", r#"{"form":{},"url":{}}"#),
            (true, false) => capabilities.raw("elicitation", r#"{"form":{}}"#),
            (false, true) => capabilities.raw("elicitation", r#"{"url":{}}"#),
            (false, false) => &mut capabilities,
        };
        if self.sampling {
            capabilities
                .raw("sampling", if self.sampling_tools { r#"{"tools":{}}"# } else { "{}" });
        }
        if self.roots {
            capabilities.raw("roots", "{}");
        }
        (Object::new().text("protocolVersion", Version::V2025_11_25.as_str()))
            .raw("capabilities", capabilities.finish().as_str())
            .raw("clientInfo", OWN_INFO)
            .finish()
    }
}

/// The parameters of the bridge's own `server/discover`, or with a filter, of its listen.
pub(super) fn own_params(filter: Option<&Json>) -> Json {
    let mut capabilities = Object::new();
    if filter.is_some_and(|filter| filter.get("taskIds").is_some()) {
        capabilities.raw("extensions", Object::new().raw(TASKS_EXTENSION, "{}").finish().as_str());
    }
    let meta = (Object::new().raw(meta_key::VERSION, STATELESS_VERSION))
        .raw(meta_key::CAPABILITIES, capabilities.finish().as_str())
        .raw(meta_key::CLIENT_INFO, OWN_INFO)
        .finish();
    meta_only(&meta).with(&[("notifications", filter.map(Json::as_str))])
}

/// A client's own `initialize`, for its own child.
pub(super) fn initialize_params(call: &Call, forwards_roots: bool) -> Json {
    let mut params = call.params().unwrap_or(Json::empty());
    let version = json::quote(call.peer().version().as_str());
    if json::member(params.as_str(), "protocolVersion") != Some(&version) {
        params = params.with(&[("protocolVersion", Some(&version))]);
    }
    match without_roots(call.peer(), forwards_roots) {
        Some(capabilities) => params.with(&[("capabilities", Some(capabilities.as_str()))]),
        None => params,
    }
}

/// How a call is sent to one child.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crossing<'a> {
    pub(super) to_stateless: bool,
    pub(super) forwards_roots: bool,
    /// The token to use in place of the client's, which another client may be using too.
    pub(super) progress_token: Option<&'a str>,
    /// What a session has set with `logging/setLevel`.
    pub(super) log_level: Option<Level>,
}

/// A call's parameters, as its child must see them.
pub(super) fn call_params(call: &Call, crossing: Crossing<'_>) -> Option<Json> {
    let (message, peer) = (call.message(), call.peer());
    let stripped = crossing.to_stateless.then(|| without_roots(peer, crossing.forwards_roots));
    let stripped = stripped.flatten();
    let capabilities = stripped.as_ref().map_or(peer.raw_capabilities(), Json::as_str);
    let (info, level);
    let mut edits = alloc::vec::Vec::new();
    match (call.is_stateless(), crossing.to_stateless) {
        (false, false) => {}
        (true, true) if stripped.is_none() => {}
        (true, true) => edits.push((meta_key::CAPABILITIES, Some(capabilities))),
        (true, false) => {
            let envelope = [
                meta_key::VERSION,
                meta_key::CAPABILITIES,
                meta_key::CLIENT_INFO,
                meta_key::LOG_LEVEL,
            ];
            edits.extend(envelope.map(|key| (key, None)));
        }
        (false, true) => {
            info = peer.info();
            level = crossing.log_level.map(|level| json::quote(level.as_str()));
            edits.extend([
                (meta_key::VERSION, Some(STATELESS_VERSION)),
                (meta_key::CAPABILITIES, Some(capabilities)),
                (meta_key::CLIENT_INFO, Some(info.as_ref().map_or(OWN_INFO, Json::as_str))),
                (meta_key::LOG_LEVEL, level.as_deref()),
            ]);
        }
    }
    if crossing.progress_token.is_some() && message.present(Field::ProgressToken).is_some() {
        edits.push(("progressToken", crossing.progress_token));
    }
    let params = if edits.is_empty() { call.params() } else { Some(edit_meta(call, &edits)) };
    let is_retry = call.memo().is_some()
        || [Field::InputResponses, Field::RequestState]
            .iter()
            .any(|&f| message.present(f).is_some());
    match params {
        Some(params) if is_retry && call.kind().may_need_input() => {
            Some(retry_params(call, params, crossing.to_stateless))
        }
        params => params,
    }
}

/// The arguments may be large, so the new `_meta` is spliced in without reading them again.
fn edit_meta(call: &Call, edits: &[(&str, Option<&str>)]) -> Json {
    let (params, old) = (call.params(), call.meta());
    let meta = old.as_ref().unwrap_or(&Json::empty()).with(edits);
    let Some(params) = params else { return meta_only(&meta) };
    let place =
        old.and_then(|old| Span::of(old.as_str().as_bytes(), params.as_str().as_bytes()).range());
    match (params.as_str(), place) {
        (text, Some(at)) => {
            Json::trusted([&text[..at.start], meta.as_str(), &text[at.end..]].concat())
        }
        (_, None) => params.with(&[("_meta", Some(meta.as_str()))]),
    }
}

/// A child sees only state that it issued itself, which the endpoint kept in the signed memo.
fn retry_params(call: &Call, params: Json, to_stateless: bool) -> Json {
    let state = call.memo().and_then(|memo| memo.get("state"));
    let state = ("requestState", state.as_ref().map(Json::as_str));
    match (call.is_stateless(), to_stateless) {
        (false, false) => params,
        (true, false) => params.with(&[("requestState", None), ("inputResponses", None)]),
        (true, true) => params.with(&[state]),
        (false, true) => {
            let mut answers = Object::new();
            for (key, answer) in call.answers() {
                answers.raw(key, answer.as_str());
            }
            let answers = Some(answers.finish()).filter(|_| !call.answers().is_empty());
            params.with(&[state, ("inputResponses", answers.as_ref().map(Json::as_str))])
        }
    }
}

fn meta_only(meta: &Json) -> Json {
    Object::new().raw("_meta", meta.as_str()).finish()
}

/// A client's capabilities, if they have to change.
fn without_roots(peer: &Peer, forwards_roots: bool) -> Option<Json> {
    (!forwards_roots && json::member(peer.raw_capabilities(), "roots").is_some())
        .then(|| peer.capabilities().with(&[("roots", None)]))
}

/// Whether a result of `server/discover` lists a known version of some kind.
pub(super) fn lists_version(discovery: &Json, is_wanted: impl Fn(Version) -> bool) -> bool {
    let names = json::member(discovery.as_str(), "supportedVersions");
    (names.and_then(|names| json::elements(names, 256)).into_iter().flatten())
        .filter_map(|name| Version::parse(json::string(name)?.as_bytes()))
        .any(is_wanted)
}

fn is_discovery(greeting: &Json) -> bool {
    json::member(greeting.as_str(), "supportedVersions").is_some()
}

/// The tasks of the two eras are different protocols, and those of 2025-11-25 can be listed by
/// everyone who shares a child. So tasks cross only where nothing is translated or shared.
fn capabilities_without_tasks(greeting: &Json) -> Json {
    let capabilities = greeting.get("capabilities").unwrap_or(Json::empty());
    let extensions = capabilities.get("extensions").map(|it| it.with(&[(TASKS_EXTENSION, None)]));
    capabilities.with(&[("tasks", None), ("extensions", extensions.as_ref().map(Json::as_str))])
}

/// The result of `server/discover`, from a greeting of either era.
pub(super) fn discover_result(greeting: &Json) -> Json {
    let versions: String = Version::supported();
    let versions = ("supportedVersions", Some(versions.as_str()));
    if is_discovery(greeting) {
        return greeting.with(&[versions]);
    }
    let info = json::member(greeting.as_str(), "serverInfo");
    let meta =
        greeting.get("_meta").unwrap_or(Json::empty()).with(&[(meta_key::SERVER_INFO, info)]);
    greeting.with(&[
        versions,
        ("capabilities", Some(capabilities_without_tasks(greeting).as_str())),
        ("_meta", Some(meta.as_str())),
        ("protocolVersion", None),
        ("serverInfo", None),
    ])
}

/// The result of `initialize` for a client that offered `offered`, from a greeting of either era.
pub(super) fn initialize_result(greeting: &Json, offered: Version) -> Json {
    let member = |key| json::member(greeting.as_str(), key);
    let spoken = member("protocolVersion").and_then(json::string);
    let version = spoken.map_or(offered, |name| Version::negotiate(&name).min(offered));
    let info =
        member("serverInfo").or_else(|| json::member(member("_meta")?, meta_key::SERVER_INFO));
    greeting.with(&[
        ("protocolVersion", Some(&json::quote(version.as_str()))),
        ("capabilities", Some(capabilities_without_tasks(greeting).as_str())),
        ("serverInfo", Some(info.unwrap_or(OWN_INFO))),
        ("supportedVersions", None),
        ("resultType", None),
        ("ttlMs", None),
        ("cacheScope", None),
    ])
}

/// Whether a server declared the capability at `path`.
pub(super) fn declares(greeting: &Json, path: &[&str]) -> bool {
    (["capabilities"].iter().chain(path))
        .try_fold(greeting.as_str(), |object, key| json::member(object, key))
        .is_some_and(|value| !matches!(value, "null" | "false"))
}

/// Whether a server reports changes of `topic`.
pub(super) fn offers(greeting: &Json, topic: &Topic) -> bool {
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

/// A notice's parameters without the id of the bridge's own listen.
pub(super) fn untagged(params: Option<Json>) -> Option<Json> {
    let params = params?;
    let Some(meta) = params.get("_meta") else { return Some(params) };
    let meta = Some(meta.with(&[(meta_key::SUBSCRIPTION, None)])).filter(|it| it.as_str() != "{}");
    Some(params.with(&[("_meta", meta.as_ref().map(Json::as_str))]))
}
