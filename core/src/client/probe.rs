//! Finds out which era a server speaks.
//!
//! A throwaway session sends `server/discover`, so a server that takes this badly harms no caller.
//! Silence may only be a slow start. So `initialize` follows in the same session, and the first
//! telling answer decides. If the server dies or hangs, a fresh session sends `initialize` alone.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::mcp::{Version, greeting};
use crate::wire::json::Json;
use crate::wire::rpc::RpcError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    Handshake,
    Stateless,
    Dual,
    /// It answered `server/discover`, which need not list the versions that `initialize` offers.
    /// The first `initialize` finds out.
    StatelessOrDual,
}

/// What a probe has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeStep {
    Discover,
    DiscoverAndInitialize,
    /// The last try.
    Initialize,
}

#[derive(Debug)]
pub(super) enum Finding {
    Speaks(Era, Option<Json>),
    Unusable(&'static str),
    TryDiscover,
    Nothing,
}

impl ProbeStep {
    pub(crate) fn timeout(self, start_timeout: Duration) -> Duration {
        match self {
            Self::Discover => start_timeout.min(Duration::from_secs(1)),
            Self::DiscoverAndInitialize => start_timeout / 4,
            Self::Initialize => start_timeout,
        }
    }

    pub(super) fn judge_discover(self, answer: Result<Json, RpcError>) -> Finding {
        match answer {
            Ok(result) if greeting::lists_version(&result, Version::is_stateless) => {
                let is_dual = greeting::lists_version(&result, |version| !version.is_stateless());
                let era = if is_dual { Era::Dual } else { Era::StatelessOrDual };
                Finding::Speaks(era, Some(result))
            }
            Err(error) if has_no_common_version(&error) => {
                Finding::Unusable("speaks no protocol version that mcploop knows")
            }
            _ if self == Self::Initialize => {
                Finding::Unusable("refused both initialize and server/discover")
            }
            _ => Finding::Speaks(Era::Handshake, None),
        }
    }

    pub(super) fn judge_initialize(self, answer: Result<Json, RpcError>) -> Finding {
        match answer {
            Ok(result) => Finding::Speaks(Era::Handshake, Some(result)),
            // It may be a stateless server, which was slow to start the first time.
            Err(_) if self == Self::Initialize => Finding::TryDiscover,
            Err(_) => Finding::Nothing,
        }
    }
}

/// The error of a server that is newer than every version known here.
fn has_no_common_version(error: &RpcError) -> bool {
    let supported = error.data().and_then(|data| data.get("supported"));
    let names = supported.and_then(|names| names.decode::<Vec<String>>().ok());
    error.code() == RpcError::UNSUPPORTED_VERSION
        && names.is_some_and(|names| names.iter().all(|n| Version::parse(n.as_bytes()).is_none()))
}
