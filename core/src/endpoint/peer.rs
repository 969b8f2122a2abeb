//! Who is calling: the same description in every era.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;

use crate::wire::json::{self, Json};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The name of an authenticated caller. `None` where nobody is asked for one.
pub(crate) type Principal = Option<Arc<str>>;

/// A revision of the protocol. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// 2024-11-05, which defined HTTP+SSE.
    V2024_11_05,
    /// 2025-03-26, which brought Streamable HTTP, and is alone in having batches.
    V2025_03_26,
    /// 2025-06-18, which brought elicitation and structured output.
    V2025_06_18,
    /// 2025-11-25, the last with `initialize`.
    V2025_11_25,
    /// 2026-07-28, which has no sessions.
    V2026_07_28,
}

impl Version {
    pub(crate) const NEWEST_FIRST: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    /// The name used on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether each request stands alone, with no `initialize` before it.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07_28
    }

    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|version| version.as_str().as_bytes() == name)
    }

    /// The answer to an `initialize` that offers `offered`.
    pub(crate) fn negotiate(offered: &str) -> Self {
        Self::parse(offered.as_bytes())
            .filter(|version| !version.is_stateless())
            .unwrap_or(Self::V2025_11_25)
    }

    /// Every version, as a JSON array.
    pub(crate) fn supported() -> alloc::string::String {
        json::array(Self::NEWEST_FIRST.map(|version| json::quote(version.as_str())))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// The severity of a log message, from RFC 5424.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Detail for developers.
    Debug,
    /// Normal operation.
    Info,
    /// Normal, but worth seeing.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

impl Level {
    /// The name used on the wire.
    pub fn as_str(self) -> &'static str {
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
            [self as usize]
    }

    /// Reads a raw JSON value.
    pub(crate) fn from_json(raw: &str) -> Option<Self> {
        use Level::*;
        let name = json::string(raw)?;
        [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
            .into_iter()
            .find(|level| level.as_str() == name)
    }
}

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
