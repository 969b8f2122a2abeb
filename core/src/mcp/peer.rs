//! Who is calling: the same description in every era.

use alloc::boxed::Box;
use alloc::sync::Arc;

use super::Version;
use crate::wire::json::{self, Json};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The name of an authenticated caller. `None` where nobody is asked for one.
pub(crate) type Principal = Option<Arc<str>>;

/// A client, as its session's `initialize` or its request's `_meta` describes it.
#[derive(Clone, Debug)]
pub struct Peer {
    pub(crate) version: Version,
    pub(crate) principal: Principal,
    /// The capabilities and then the client's info. One small copy, so that an idle session pins
    /// no request.
    text: Box<str>,
    info_at: u32,
}

impl Peer {
    pub(crate) fn new(
        version: Version,
        principal: Principal,
        capabilities: &str,
        info: &str,
    ) -> Self {
        let text = [capabilities, info].concat().into();
        Self { version, principal, text, info_at: capabilities.len() as u32 }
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
        let info = &self.text[self.info_at as usize..];
        (!info.is_empty()).then(|| Json::trusted(info))
    }

    /// Whether the client declared the capability at `path`, such as `["sampling", "tools"]`.
    pub fn supports(&self, path: &[&str]) -> bool {
        path.iter()
            .try_fold(self.raw_capabilities(), |object, key| json::member(object, key))
            .is_some_and(|value| !matches!(value, "null" | "false"))
    }

    /// Whether a call of this client may become a task.
    pub fn supports_tasks(&self) -> bool {
        self.version.is_stateless() && self.supports(&["extensions", TASKS_EXTENSION])
    }

    /// The capabilities that the client would need in order to be sent this request.
    pub(crate) fn lacks(&self, method: &str, params: Option<&Json>) -> Option<Json> {
        let param = |key| json::member(params?.as_str(), key).filter(|&raw| raw != "null");
        let required = match method {
            "roots/list" if !self.supports(&["roots"]) => r#"{"roots":{}}"#,
            "sampling/createMessage" if !self.supports(&["sampling"]) => r#"{"sampling":{}}"#,
            "sampling/createMessage"
                if param("tools").is_some() && !self.supports(&["sampling", "tools"]) =>
            {
                r#"{"sampling":{"tools":{}}}"#
            }
            "elicitation/create" => {
                let has = |mode| self.supports(&["elicitation", mode]);
                match param("mode").and_then(json::string).as_deref() {
                    Some("url") if has("url") => return None,
                    Some("url") => r#"{"elicitation":{"url":{}}}"#,
                    _ if !self.supports(&["elicitation"]) => r#"{"elicitation":{}}"#,
                    // A capability that names no mode means forms.
                    _ if has("form") || !has("url") => return None,
                    _ => r#"{"elicitation":{"form":{}}}"#,
                }
            }
            _ => return None,
        };
        Some(Json::from_static(required))
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn raw_capabilities(&self) -> &str {
        &self.text[..self.info_at as usize]
    }
}
