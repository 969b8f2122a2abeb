//! The one queue of things for the host to do.

use std::mem::MaybeUninit;

use mcploop_core::Io;

use crate::boundary::{Failure, NONE, Result, Status, give};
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
}

/// Something for the host to do.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// The connection, call or session.
    pub id: u64,
    /// The tag of the connection, or of the call's tool or method. 0 for a session.
    pub tag: u64,
    /// What to do.
    pub kind: EventKind,
}

impl Server {
    /// The app is stepped only while no event waits, so each is still true when the host sees it.
    fn next_event(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.calls.events.pop_front() {
                return Ok(event);
            }
            if self.app.step(self.core.endpoint_mut(), &mut self.calls).is_some() {
                continue;
            }
            if let Some(io) = self.core.poll_io() {
                let event = self.translate(io);
                self.calls.events.extend(event);
            } else if !self.core.endpoint().has_events() {
                return Err(if self.core.is_finished() { FINISHED } else { NONE });
            }
        }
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
        Some(Event { id: id.to_bits(), tag: tag?, kind })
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
