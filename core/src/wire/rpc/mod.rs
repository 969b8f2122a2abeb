//! JSON-RPC: reading the envelope, writing messages, and the error object.

mod batch;
mod error;
mod field;
pub(crate) mod frame;
mod message;
mod reader;
mod survey;

pub(crate) use self::batch::Element;
pub use self::error::RpcError;
pub(crate) use self::error::excerpt;
pub(crate) use self::field::{Field, meta_key};
pub(crate) use self::message::{Kind, Malformed, Message};
pub(super) use self::reader::Discarder;
pub(crate) use self::reader::{Gathered, Payload, PayloadReader};
pub(crate) use self::survey::Sender;
