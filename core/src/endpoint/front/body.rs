//! The third stage: whether a body is wanted, and the messages in it.

use bytes::Bytes;

use crate::endpoint::Limits;
use crate::wire::{Header, Malformed, Payload, RequestHead, RpcError, RpcResult, media};

impl Limits {
    pub(crate) fn check_body_bytes(&self, bytes: u64) -> RpcResult {
        if bytes > self.body_bytes as u64 {
            return Err(RpcError::past_size(413, "body_bytes", self.body_bytes));
        }
        Ok(())
    }
}

/// Refuses a body by its headers, before any of it is read.
pub(super) fn check_headers(head: &RequestHead, limits: &Limits) -> RpcResult {
    if head.get(Header::ContentType).is_some_and(|value| !media::is_json(value)) {
        return Err(RpcError::refuse(415, "media_type", "Content-Type must be application/json"));
    }
    if head.get(Header::ContentEncoding).is_some_and(|it| !it.eq_ignore_ascii_case(b"identity")) {
        let message = "The body must not have a Content-Encoding";
        return Err(RpcError::refuse(415, "media_type", message));
    }
    limits.check_body_bytes(head.content_length().unwrap_or(0))
}

pub(super) fn parse(body: Bytes, limits: &Limits) -> Result<Payload, Malformed> {
    limits.check_body_bytes(body.len() as u64).map_err(|error| Malformed { id: None, error })?;
    Payload::parse(body, limits.json_depth, limits.batch_messages())
}
