//! A session's count of its calls, streams and requests. Only their tables can change it.

use alloc::vec::Vec;

use super::StreamKey;
use crate::endpoint::{CallId, RequestId};

#[derive(Debug, Default)]
pub(crate) struct Holdings {
    /// The head of a list that runs through the calls, so that it needs no allocation.
    newest_call: Option<CallId>,
    calls: u32,
    /// Streams that can be resumed or listened on, oldest first.
    streams: Vec<StreamKey>,
    /// Requests that the client has yet to answer.
    requests: Vec<RequestId>,
    requests_sent: u32,
    /// The bytes of its calls and streams.
    bytes: usize,
}

impl Holdings {
    pub(super) fn newest_call(&self) -> Option<CallId> {
        self.newest_call
    }

    pub(super) fn calls(&self) -> usize {
        self.calls as usize
    }

    pub(crate) fn streams(&self) -> &[StreamKey] {
        &self.streams
    }

    pub(crate) fn requests(&self) -> &[RequestId] {
        &self.requests
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns the call that was the newest before this one.
    pub(super) fn add_call(&mut self, call: CallId) -> Option<CallId> {
        self.calls += 1;
        self.newest_call.replace(call)
    }

    /// `older` is the next call in the list, and `bytes` is what this one was charged.
    pub(super) fn remove_call(&mut self, call: CallId, older: Option<CallId>, bytes: usize) {
        if self.newest_call == Some(call) {
            self.newest_call = older;
        }
        (self.calls, self.bytes) = (self.calls - 1, self.bytes - bytes);
    }

    pub(super) fn add_stream(&mut self, stream: StreamKey) {
        self.streams.push(stream);
    }

    pub(super) fn remove_stream(&mut self, stream: StreamKey) {
        self.streams.retain(|&other| other != stream);
    }

    /// Returns the request's id on the wire.
    pub(super) fn add_request(&mut self, request: RequestId) -> u32 {
        self.requests.push(request);
        self.requests_sent = self.requests_sent.wrapping_add(1);
        self.requests_sent
    }

    pub(super) fn remove_request(&mut self, request: RequestId) {
        self.requests.retain(|&other| other != request);
    }

    /// One of its calls or streams had `before` bytes, and has `bytes` now.
    pub(super) fn recount(&mut self, before: usize, bytes: usize) {
        self.bytes = self.bytes - before + bytes;
    }
}
