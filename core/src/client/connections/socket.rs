//! One connection to a remote server.

use core::time::Duration;

use super::fetch::FetchId;
use super::url::Origin;
use crate::util::{Time, handle};
use crate::wire::Output;
use crate::wire::http::ResponseReader;

pub(super) const CONNECT_TIMED_OUT: &str = "connecting timed out";

handle! {
    /// One outgoing connection of an [`HttpClient`](crate::HttpClient).
    SocketId(Socket)
}

impl SocketId {
    /// A small number that no other open connection of the client has, by which a host can index
    /// its sockets. It is used again after a `Close`, or after the host has said `closed`.
    pub fn index(self) -> usize {
        self.0.index() as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Connecting,
    Idle,
    Serving(FetchId),
    /// It reads a response that nobody wants, so as to be used again. It gives up after this many
    /// bytes more.
    Draining(usize),
}

#[derive(Debug)]
pub(crate) struct Socket {
    pub(super) origin: Origin,
    pub(super) role: Role,
    /// When it is given up. Each role has a reason of its own.
    pub(super) deadline: Time,
    /// The reason, while it is connecting.
    pub(super) timeout_phrase: &'static str,
    /// It was open before its present request, so the server may have closed it meanwhile.
    pub(super) was_kept: bool,
    pub(super) is_paused: bool,
    pub(super) trip: Trip,
}

/// A request and its response, on their connection.
#[derive(Debug, Default)]
pub(super) struct Trip {
    pub(super) output: Output,
    pub(super) has_written: bool,
    pub(super) has_received: bool,
    pub(super) reader: ResponseReader,
    /// How long the server keeps the connection afterwards.
    pub(super) keep_alive: Duration,
}

impl Socket {
    pub(super) fn new(origin: Origin) -> Self {
        Self {
            origin,
            role: Role::Connecting,
            deadline: Time::NEVER,
            timeout_phrase: CONNECT_TIMED_OUT,
            was_kept: false,
            is_paused: false,
            trip: Trip::default(),
        }
    }
}
