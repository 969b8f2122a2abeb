//! One request, on a loop of its own.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mcploop_core::{HttpClient, Limits, RemoteServer, SingleRequest, Time};
use mio::{Events, Poll};

use super::{Network, Outgoing};
use crate::clock::Clock;
use crate::handle::LoopControl;
use crate::pool::Pool;
use crate::runner::WAKER_TOKEN;

const MOST_BODY_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    /// `WWW-Authenticate`, or nothing.
    #[cfg_attr(not(feature = "oauth"), expect(dead_code))]
    pub(crate) challenge: String,
    pub(crate) body: Vec<u8>,
}

impl Outgoing {
    /// Fetches the URL of `server`, with its headers, and returns the status and the body. It blocks
    /// for `timeout` at most, so it is not for the loop. A body over 4 MiB is an error, and so is a
    /// redirect to another origin.
    // For `mcploop status`.
    #[doc(hidden)]
    pub fn get(&self, server: &RemoteServer, timeout: Duration) -> io::Result<(u16, Vec<u8>)> {
        let response = self.request(server, timeout, &SingleRequest::get)?;
        Ok((response.status, response.body))
    }

    /// Like [`Self::get`], for whichever request `start` makes.
    pub(crate) fn request(
        &self,
        server: &RemoteServer,
        timeout: Duration,
        start: &dyn Fn(&mut HttpClient, Time, RemoteServer) -> SingleRequest,
    ) -> io::Result<Response> {
        self.check(server)?;
        let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(16));
        let (clock, pool) = (Clock::new(), Pool::default());
        let control = LoopControl::new(poll.registry(), WAKER_TOKEN)?;
        let mut limits = Limits::default();
        (limits.body_bytes, limits.head_timeout) = (MOST_BODY_BYTES, timeout);
        let mut network = Network::new(self.clone(), &limits, control.clone().into());
        let give_up_at = clock.now() + timeout;
        let mut request = start(&mut network.http, clock.now(), server.clone());
        loop {
            let now = clock.now();
            control.begin_turn();
            while network.step(now, poll.registry(), &pool) {}
            if let Some(outcome) = request.poll(&mut network.http) {
                let (status, body) = outcome.map_err(io::Error::other)?;
                return Ok(Response { status, challenge: request.challenge().into(), body });
            }
            if now >= give_up_at {
                let message = match network.timeout_phrase() {
                    Some(phrase) => phrase.into(),
                    None => format!("it has not answered within {timeout:?}"),
                };
                return Err(io::Error::new(ErrorKind::TimedOut, message));
            }
            let is_due = network.next_deadline().is_some_and(|due| due <= now);
            network.handle_timeout(now);
            network.carry_out(now, poll.registry());
            let is_busy = network.end_turn() | control.end_turn() | is_due;
            let due = network.next_deadline().map_or(give_up_at, |due| due.min(give_up_at));
            let wait = if is_busy { Duration::ZERO } else { due.since(clock.now()) };
            match poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            for event in events.iter().filter(|event| event.token() != WAKER_TOKEN) {
                network.handle_ready(event);
            }
        }
    }
}
