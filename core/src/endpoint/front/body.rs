//! The third stage: whether a body is wanted, and the messages in it.

use crate::endpoint::Limits;
use crate::wire::{Gathered, Header, Malformed, Payload, RequestHead, RpcError, RpcResult, media};

impl Limits {
    pub(crate) fn check_body_bytes(&self, bytes: u64) -> RpcResult {
        if bytes > self.body_bytes as u64 {
            return Err(RpcError::past_size(413, "body_bytes", self.body_bytes));
        }
        Ok(())
    }
}

/// Refuses a body by its headers, before any of it is read. With the error comes the header that
/// says what would be accepted (RFC 9110, 15.5.16).
pub(super) fn check_format(
    head: &RequestHead,
) -> Result<(), ((&'static str, &'static str), RpcError)> {
    let refuse = |header, message| Err((header, RpcError::refuse(415, "media_type", message)));
    if head.items(Header::ContentEncoding).any(|coding| !coding.eq_ignore_ascii_case(b"identity")) {
        return refuse(
            ("Accept-Encoding", "identity"),
            "The body must not have a Content-Encoding",
        );
    }
    if head.get(Header::ContentType).is_some_and(|value| !media::is_json(value)) {
        return refuse(("Accept", "application/json"), "Content-Type must be application/json");
    }
    Ok(())
}

pub(super) fn parse(body: Gathered, limits: &Limits) -> Result<Payload, Malformed> {
    let length = body.bytes().len() as u64;
    limits.check_body_bytes(length).map_err(|error| Malformed { id: None, error })?;
    body.parse(limits.json_depth, limits.batch_messages())
}
