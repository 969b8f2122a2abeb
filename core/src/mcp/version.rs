//! The revisions of the protocol.

use core::fmt;

use crate::util::prelude::*;
use crate::wire::json;

named_enum! {
    /// A revision of the protocol. Later ones compare greater.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    #[non_exhaustive]
    pub enum Version {
        /// 2024-11-05, which defined HTTP+SSE.
        V2024_11_05 = "2024-11-05",
        /// 2025-03-26, which brought Streamable HTTP, and is alone in having batches.
        V2025_03_26 = "2025-03-26",
        /// 2025-06-18, which brought elicitation and structured output.
        V2025_06_18 = "2025-06-18",
        /// 2025-11-25, the last with `initialize`.
        V2025_11_25 = "2025-11-25",
        /// 2026-07-28, which has no sessions.
        V2026_07_28 = "2026-07-28",
    }
}

impl Version {
    /// Whether each request stands alone, with no `initialize` before it.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07_28
    }

    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        // A date has ten bytes, and a comparison of so few needs no call.
        let date: &[u8; 10] = name.as_array()?;
        Self::ALL.iter().copied().rfind(|it| it.as_str().as_bytes().as_array() == Some(date))
    }

    /// The answer to an `initialize` that offers `offered`.
    pub(crate) fn negotiate(offered: &str) -> Self {
        Self::named(offered).filter(|version| !version.is_stateless()).unwrap_or(Self::V2025_11_25)
    }

    /// The version to go by where an `initialize` was answered with `name`: the newest with a
    /// handshake that is not later. Versions are dates, and sort as text.
    pub(crate) fn nearest(name: &str) -> Self {
        let is_fit = |version: &Self| !version.is_stateless() && version.as_str() <= name;
        Self::ALL.iter().copied().rfind(is_fit).unwrap_or(Self::V2024_11_05)
    }

    /// Every version, newest first, as a JSON array.
    pub(crate) fn supported() -> String {
        json::array(Self::NAMES.iter().rev().map(|name| json::quote(name)))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
