//! Who is calling: the same description in every era.

use super::Version;
use super::abilities::{Abilities, declares};
use crate::util::{Arc, prelude::*};
use crate::wire::Json;

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The name of an authenticated caller. `None` where nobody is asked for one.
pub(crate) type Principal = Option<Arc<str>>;

/// A client, as its session's `initialize` or its request's `_meta` describes it.
#[derive(Clone, Debug)]
pub struct Peer {
    pub(crate) version: Version,
    pub(crate) principal: Principal,
    /// The capabilities, the client's info, and the version that it was told if that is unknown
    /// here. One small copy, so that an idle session pins no request.
    text: Box<str>,
    info_at: u32,
    unknown_version_len: u8,
}

impl Peer {
    pub(crate) fn new(
        version: Version,
        principal: Principal,
        capabilities: &str,
        info: &str,
    ) -> Self {
        let text = [capabilities, info].concat().into();
        Self {
            version,
            principal,
            text,
            info_at: capabilities.len() as u32,
            unknown_version_len: 0,
        }
    }

    /// A client that has not described itself.
    pub(crate) fn unknown(version: Version, principal: Principal) -> Self {
        Self::new(version, principal, "{}", "")
    }

    /// The version that was negotiated, or that the request declared.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whom the request's credential belongs to. `None` without authentication.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }

    /// The capabilities that the client declared.
    pub fn capabilities(&self) -> Json {
        Json::trusted(self.raw_capabilities())
    }

    /// The client's name and version, by its own word.
    pub fn info(&self) -> Option<Json> {
        let info = &self.text[self.info_at as usize..self.len()];
        (!info.is_empty()).then(|| Json::trusted(info))
    }

    /// Whether the client declared the capability at `path`, such as `["sampling", "tools"]`.
    pub fn supports(&self, path: &[&str]) -> bool {
        declares(self.raw_capabilities(), path)
    }

    /// Whether a call of this client may become a task.
    pub fn supports_tasks(&self) -> bool {
        self.version.is_stateless() && self.supports(&["extensions", TASKS_EXTENSION])
    }

    /// The capabilities that the client would need in order to be sent this request.
    pub(crate) fn lacks(&self, method: &str, params: Option<&Json>) -> Option<Json> {
        self.abilities().missing_for(method, params)
    }

    pub(crate) fn abilities(&self) -> Abilities {
        Abilities::of(self.raw_capabilities())
    }

    /// Takes the version that the client's `initialize` was answered with, once.
    pub(crate) fn settle_version(&mut self, name: &str) {
        self.version = Version::nearest(name);
        if name != self.version.as_str()
            && let Ok(length) = name.len().try_into()
        {
            (self.text, self.unknown_version_len) = ([&self.text, name].concat().into(), length);
        }
    }

    /// Whether the client's `initialize` was answered with this version, which is unknown here.
    pub(crate) fn was_told_version(&self, name: &[u8]) -> bool {
        !name.is_empty() && self.text.as_bytes()[self.len()..] == *name
    }

    /// The version that the client's `initialize` was answered with, known here or not.
    pub(crate) fn told_version(&self) -> &str {
        if self.unknown_version_len == 0 { self.version.as_str() } else { &self.text[self.len()..] }
    }

    /// The size of what the client has said of itself.
    pub(crate) fn len(&self) -> usize {
        self.text.len() - usize::from(self.unknown_version_len)
    }

    pub(crate) fn raw_capabilities(&self) -> &str {
        &self.text[..self.info_at as usize]
    }
}
