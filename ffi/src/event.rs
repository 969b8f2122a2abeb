//! The one queue of things for the host to do.

use std::mem::MaybeUninit;

use mcploop_core::{Io, Target};

use crate::boundary::{Failure, NONE, Result, Status, give};
use crate::request::Requests;
use crate::server::{Server, enter};

const FINISHED: Failure = Failure(Status::McploopFinished, String::new());

/// What an event asks of the host.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// Write the connection's `mcploop_output` until there is none, waiting for the socket if need
    /// be. This is not said again until there has been none.
    McploopWrite = 1,
    /// Stop reading the connection.
    McploopPauseRead = 2,
    /// Read the connection again.
    McploopResumeRead = 3,
    /// Close the connection's sending side, if that is possible, and go on reading.
    McploopShutdownWrite = 4,
    /// Close the connection. Its number is stale already.
    McploopClose = 5,
    /// Answer the call, now or later.
    McploopCall = 6,
    /// The call has ended unanswered. Its number is stale, and what it lent is gone.
    McploopCancelled = 7,
    /// The session has ended, after its calls. This is said once for each session.
    McploopSessionClosed = 8,
    /// Suggest values for an argument of the tagged prompt or template. It is a call, which
    /// `mcploop_respond_values` answers.
    McploopComplete = 9,
    /// The call's client has room again, as `mcploop_await_room` asked to be told.
    McploopWritable = 10,
    /// Decide on the credential, now or later, with `mcploop_allow` or `mcploop_deny`. Decide on
    /// each, even if its client has left: while `calls` of them wait, further requests get 503.
    McploopAuthenticate = 11,
    /// The request may have a new `mcploop_next_part`.
    McploopReady = 12,
    /// Write `mcploop_record` to the operator's log.
    McploopRecord = 13,
}

/// Something for the host to do.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// The connection, request, credential, call or session. 0 for a record.
    pub id: u64,
    /// The tag of the connection or request, or of what was called. A credential has the tag of its
    /// `mcploop_request`, and a record has its `MCPLOOP_LEVEL_*`. A session that was saved has 1.
    /// Otherwise it is 0.
    pub tag: u64,
    /// What to do.
    pub kind: EventKind,
}

impl Event {
    pub(crate) fn new(kind: EventKind, id: u64, tag: u64) -> Self {
        Self { id, tag, kind }
    }
}

impl Server {
    /// The app is stepped only while no event waits, so each is still true when the host sees it.
    fn next_event(&mut self) -> Result<Event> {
        self.record = None;
        self.state.calls.send_questions();
        if let Some(requests) = &mut self.requests {
            requests.end_loan();
        }
        loop {
            if let Some(event) = self.state.events.pop_front() {
                return Ok(event);
            }
            if self.step_app() || self.step_output() {
                continue;
            }
            if let Some(record) = self.endpoint().poll_log() {
                return Ok(self.lend_record(&record));
            }
            if !self.core.endpoint().has_events() {
                return Err(if self.is_finished() { FINISHED } else { NONE });
            }
        }
    }

    /// False if the app had nothing to do.
    fn step_app(&mut self) -> bool {
        let Self { app, state, .. } = self;
        let endpoint = self.core.endpoint_mut();
        match endpoint.poll_event() {
            // The app would tell only a handler that is on its loop.
            Some(mcploop_core::Event::Writable(Target::Call(call))) => {
                state.events.extend(state.calls.note_room(call));
            }
            Some(event) => drop(app.take_event(endpoint, state, event)),
            None => return app.step(endpoint, state).is_some(),
        }
        true
    }

    /// False if no connection or request had news.
    fn step_output(&mut self) -> bool {
        let event = if let Some(requests) = &mut self.requests {
            let Some(exchange) = self.core.endpoint_mut().poll_ready() else { return false };
            requests.note_ready(exchange)
        } else {
            let Some(io) = self.core.poll_io() else { return false };
            self.translate(io)
        };
        self.state.events.extend(event);
        true
    }

    fn is_finished(&self) -> bool {
        self.core.is_finished() && self.requests.as_ref().is_none_or(Requests::lets_a_stop_end)
    }

    /// `None` if the host has closed the connection meanwhile.
    fn translate(&mut self, io: Io) -> Option<Event> {
        let (kind, id) = match io {
            Io::Write(id) => (EventKind::McploopWrite, id),
            Io::PauseRead(id) => (EventKind::McploopPauseRead, id),
            Io::ResumeRead(id) => (EventKind::McploopResumeRead, id),
            Io::ShutdownWrite(id) => (EventKind::McploopShutdownWrite, id),
            Io::Close(id) => (EventKind::McploopClose, id),
        };
        let tag = match io {
            Io::Close(_) => self.connections.remove(&id),
            _ => self.connections.get(&id).copied(),
        };
        Some(Event::new(kind, id.to_bits(), tag?))
    }
}

/// Does the server's work, up to the next thing that needs the host. Any other function can make
/// more, so sleep only after this has returned `MCPLOOP_NONE`. After a stop: `MCPLOOP_FINISHED`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_poll(
    server: Option<&mut Server>,
    event: Option<&mut MaybeUninit<Event>>,
) -> Status {
    enter(server, |server| give(event, || server.next_event()))
}
