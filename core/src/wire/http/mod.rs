//! HTTP/1.0 and 1.1: heads, bodies, media types and server-sent events.

mod chunked;
#[cfg(any(feature = "app", feature = "bridge"))]
mod events;
pub(crate) mod field;
pub(crate) mod media;
mod request;
mod response;
#[cfg(feature = "bridge")]
mod response_reader;
pub(crate) mod sse;

pub(crate) use self::chunked::BodyReader;
#[cfg(any(feature = "app", feature = "bridge"))]
pub(crate) use self::events::{EventKind, EventReader, ServerEvent};
pub(crate) use self::media::Accept;
pub use self::request::RequestHead;
pub(crate) use self::request::{Header, Parsed};
pub use self::response::ResponseHead;
pub(super) use self::response::chunk_head;
pub(crate) use self::response::{BodyType, Headers, push_chunk, push_header};
#[cfg(feature = "bridge")]
pub(crate) use self::response_reader::{ReceivedHead, ResponseReader};
pub(crate) use self::sse::EventId;
