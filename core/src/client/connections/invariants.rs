//! What must hold between the client's tables.

use super::fetch::Stage;
use super::socket::Role;
use super::{HttpClient, Timer};
use crate::client::http::HttpEvent;
use crate::util::{Time, prelude::*};

impl HttpClient {
    /// Panics if its requests, connections and timers do not agree. It is for tests, walks every
    /// table, and does nothing without debug assertions.
    #[doc(hidden)]
    pub fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let mut timers = Vec::new();
        for (id, fetch) in self.fetches.iter() {
            timers.push((fetch.deadline, Timer::Head(id)));
            let is_linked = match fetch.stage {
                Stage::Waiting(ticket) => {
                    self.pools.get(fetch.origin()).is_some_and(|pool| pool.has_ticket(ticket, id))
                }
                Stage::On(socket) => self.role(socket) == Some(Role::Serving(id)),
                Stage::Loose => self.events.iter().any(|(of, event)| {
                    *of == id && matches!(event, HttpEvent::End | HttpEvent::Failed(_))
                }),
            };
            assert!(is_linked, "{fetch:?} is not where it says");
        }
        for (id, socket) in self.sockets.iter() {
            timers.push((socket.deadline, Timer::Socket(id)));
            assert!(self.pools.contains_key(&socket.origin), "a connection has no pool");
            if let Role::Serving(fetch) = socket.role {
                let fetch = self.fetches.get(fetch).map(|fetch| (fetch.stage, fetch.origin()));
                assert_eq!(fetch, Some((Stage::On(id), &socket.origin)));
            } else {
                assert!(!socket.is_paused && socket.trip.output.is_empty(), "{socket:?}");
            }
        }
        for (origin, pool) in self.pools.iter() {
            let sockets = self.sockets.iter().filter(|(_, socket)| socket.origin == *origin);
            let waiting = self.fetches.iter().filter(|(_, fetch)| {
                matches!(fetch.stage, Stage::Waiting(_)) && fetch.origin() == origin
            });
            pool.check_invariants(sockets.map(|(id, socket)| (id, socket.role)), waiting.count());
        }
        timers.retain(|&(deadline, _)| deadline != Time::NEVER);
        timers.sort_unstable();
        assert!(self.timers.iter().eq(&timers), "the timers");
    }
}
