//! What the two codecs share: a connection's buffers, and the way it ends.

use core::fmt::Debug;
use core::panic::{RefUnwindSafe, UnwindSafe};

use super::Wire;
use super::http::DateCache;
use crate::endpoint::{Endpoint, ExchangeId};
use crate::util::{ByteQueue, ForeignKey, prelude::*};
use crate::wire::{Output, RpcError};

#[derive(Debug)]
pub(crate) struct Connection {
    pub(super) codec: Box<dyn Codec>,
    pub(super) traffic: Traffic,
    /// Input that the codec is not ready for.
    pub(super) input: ByteQueue,
    pub(super) wait: Option<Wait>,
    /// It came past the limit, and is kept only to be told so.
    pub(super) is_refused: bool,
    pub(super) is_paused: bool,
    /// The host was told to write, and has not written everything yet.
    pub(super) is_writing: bool,
    pub(super) charged: usize,
}

impl Connection {
    pub(super) fn new(codec: Box<dyn Codec>, traffic: Traffic, is_refused: bool) -> Self {
        Self {
            codec,
            traffic,
            input: ByteQueue::default(),
            wait: None,
            is_refused,
            is_paused: false,
            is_writing: false,
            charged: 0,
        }
    }

    /// What its buffers hold.
    pub(super) fn bytes(&self) -> usize {
        self.input.buffered_bytes() + self.traffic.output.buffered_bytes() + self.codec.buffered()
    }
}

/// What is spoken on a connection. As a trait, it lets a program link only the ones that it opens.
pub(super) trait Codec: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn wire(&self) -> Wire;

    /// Moves output and input as far as each will go.
    fn drive(&mut self, pass: &mut Pass);

    /// The bytes of input that it holds.
    fn buffered(&self) -> usize;

    /// Refuses the request that is being read with `error`, and ends the connection.
    fn fail(&mut self, _pass: &mut Pass, _error: &RpcError) {}

    /// What the peer owes.
    fn wait(&self, _connection: &Connection, _endpoint: &Endpoint) -> Option<Wait> {
        None
    }

    /// Whether a response has begun that may never end.
    fn is_streaming(&self) -> bool {
        false
    }
}

/// The part of a connection that its codec drives.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) exchange: Option<ExchangeId>,
    pub(super) output: Output,
    pub(super) hangup: Option<Hangup>,
    /// The peer will send no more.
    pub(super) saw_eof: bool,
    /// Something happened that starts the current wait over.
    pub(super) made_progress: bool,
}

impl Traffic {
    pub(super) fn has_room(&self, endpoint: &Endpoint) -> bool {
        self.output.has_room(endpoint.config().limits.write_ahead_bytes())
    }

    pub(super) fn disconnect(&mut self, endpoint: &mut Endpoint) {
        if let Some(exchange) = self.exchange.take() {
            endpoint.disconnect(endpoint.now(), exchange);
        }
    }
}

/// All that a codec works on in one pass over a connection.
pub(super) struct Pass<'a> {
    pub(super) key: ForeignKey,
    pub(super) traffic: &'a mut Traffic,
    pub(super) endpoint: &'a mut Endpoint,
    pub(super) date: &'a mut DateCache,
    /// What it has yet to read.
    pub(super) input: &'a [u8],
}

/// When a connection that is done is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hangup {
    /// Once the output is written.
    AfterFlush,
    /// The peer may still be sending. Closing on unread input resets the connection, which can
    /// destroy the response, so the input is read and dropped for a while.
    AfterLinger,
    Now,
}

/// What a connection expects from its peer. Each has a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Head,
    Body,
    Request,
    /// For the peer to close, after a last response.
    Close,
    /// For the application, after the peer's EOF. That is usually a disconnect, but a script that
    /// closes its sending side still reads, so a quick response is let through.
    Response,
}

impl Wait {
    pub(super) const ALL: [Self; 5] =
        [Self::Head, Self::Body, Self::Request, Self::Close, Self::Response];
}
