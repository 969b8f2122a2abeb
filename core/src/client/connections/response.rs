//! Turns the bytes of a connection into the events of its request.

use core::time::Duration;

use super::HttpClient;
use super::fetch::FetchId;
use super::socket::{Role, Socket, SocketId};
use crate::client::http::{Content, HttpEvent, HttpHead};
use crate::util::{Time, prelude::*};
use crate::wire::http::ReceivedHead;
use crate::wire::{BodyType, Output};

impl HttpClient {
    /// `Err` says why the connection must be closed.
    pub(super) fn read(&mut self, now: Time, id: SocketId, mut input: &[u8]) -> Result<(), String> {
        let Some(Socket { role, trip, .. }) = self.sockets.get_mut(id) else { return Ok(()) };
        // Such as the 408 with which some servers end an idle connection. It answers nothing.
        if !trip.has_written {
            return Err("it spoke before it was asked".into());
        }
        trip.has_received = true;
        if let Role::Draining(room) = role {
            *room = room.checked_sub(input.len()).ok_or("its response goes on")?;
        }
        let mut redirected = None;
        if let Some(head) = trip.reader.read_head(&mut input, self.limits.head_bytes)? {
            trip.keep_alive = head.keep_alive;
            if let Role::Serving(fetch) = *role {
                redirected = self.take_head(now, id, fetch, head);
            }
        }
        let outcome = self.read_body(now, id, input);
        // Only now, so that it can have the same connection.
        if let Some(fetch) = redirected {
            self.place(now, fetch);
        }
        outcome
    }

    /// Returns the request if it must be placed again.
    fn take_head(
        &mut self,
        now: Time,
        socket: SocketId,
        id: FetchId,
        head: ReceivedHead,
    ) -> Option<FetchId> {
        let ReceivedHead { status, content, session, location, challenge, .. } = head;
        let trip = &mut expected!(self.sockets.get_mut(socket))?.trip;
        // The server has refused the request before its end, and may never read the rest.
        if status >= 300 && !trip.output.is_empty() {
            (trip.output, trip.keep_alive) = (Output::default(), Duration::ZERO);
        }
        let fetch = expected!(self.fetches.get_mut(id))?;
        if let (301..=303 | 307 | 308, Some(location)) = (status, location) {
            let outcome = fetch.redirect(status, &location);
            self.leave_to_drain(now, id);
            self.take_away(id);
            let Err(why) = outcome else { return Some(id) };
            // The older statuses are also used to point at the result of a request.
            self.fail(id, &why, status < 307);
            return None;
        }
        fetch.drop_request();
        let is_paused = fetch.is_paused;
        self.pause_socket(socket, is_paused);
        self.clear_head_timer(id);
        let content = match content {
            BodyType::Json => Content::Json,
            BodyType::Events => Content::Events,
            _ => Content::Other,
        };
        let head = HttpHead { status, content, session, challenge };
        self.events.push_back((id, HttpEvent::Head(head)));
        None
    }

    fn read_body(&mut self, now: Time, id: SocketId, mut input: &[u8]) -> Result<(), String> {
        let Some(Socket { role, trip, .. }) = self.sockets.get_mut(id) else { return Ok(()) };
        let (role, mut data) = (*role, Vec::new());
        let outcome = trip.reader.read_body(&mut input, &mut data);
        if let Role::Serving(fetch) = role
            && !data.is_empty()
        {
            self.events.push_back((fetch, HttpEvent::Data(data.into())));
        }
        if trip.reader.is_done() {
            // With bytes left on either side, the two no longer agree where a message starts.
            let is_in_step = input.is_empty() && trip.output.is_empty();
            let keep_alive = if is_in_step { trip.keep_alive } else { Duration::ZERO };
            if let Role::Serving(fetch) = role {
                self.conclude(fetch, HttpEvent::End);
            }
            self.release(now, id, keep_alive);
        }
        outcome
    }
}
