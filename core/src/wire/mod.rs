//! Bytes to frames and back: HTTP/1.1, server-sent events, JSON lines and the JSON-RPC envelope.
//! Nothing here knows what a session is.

pub(crate) mod http;
pub(crate) mod json;
pub(crate) mod lines;
mod output;
pub(crate) mod rpc;
mod text;

use core::ops::Range;

pub(crate) use self::http::{Accept, BodyType, EventId, Header, Headers, media, sse};
pub use self::http::{RequestHead, ResponseHead};
pub use self::json::Json;
pub(crate) use self::json::{HAS_LARGE, Object};
pub(crate) use self::lines::{Line, LineReader, push_line};
pub(crate) use self::output::{Output, Slices};
pub use self::rpc::RpcError;
pub(crate) use self::rpc::{
    Element, Field, Gathered, Kind, Malformed, Message, Payload, PayloadReader, Sender, excerpt,
    frame, meta_key,
};

/// The outcome of a request, or of a check that may refuse one.
pub(crate) type RpcResult<T = ()> = Result<T, RpcError>;

/// Where a part lies in its buffer. The empty span stands for a part that is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub(crate) fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    /// The place of `part`, which must be a slice of `whole`.
    pub(crate) fn of(part: &[u8], whole: &[u8]) -> Self {
        let start = part.as_ptr().addr() - whole.as_ptr().addr();
        Self::new(start..start + part.len())
    }

    /// Its place once `count` bytes before it are gone.
    fn moved_back(self, count: usize) -> Self {
        self.range().map_or(self, |range| Self::new(range.start - count..range.end - count))
    }

    pub(crate) fn range(self) -> Option<Range<usize>> {
        (self.end != 0).then_some(self.start as usize..self.end as usize)
    }
}
