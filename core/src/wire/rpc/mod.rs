//! JSON-RPC: reading the envelope, writing messages, and the error object.

mod error;
pub(crate) mod frame;
mod message;

pub use self::error::RpcError;
pub(crate) use self::error::excerpt;
pub(crate) use self::message::{Field, Kind, Malformed, Message, Payload, meta_key};
