//! The server as a whole: its life and its clock.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::mem::MaybeUninit;

use mcploop_core::{
    App, Authentication, CloseReason, ConnectionId, Endpoint, Gone, Scope, SessionId, Time, Topic,
};

use crate::boundary::{Failure, NONE, Result, Status, give, guard, invalid, required, slice};
use crate::catalog::{self, Catalog};
use crate::credential::{self, Credentials};
use crate::event::{Event, EventKind};
use crate::request::Requests;
use crate::settings::{Setting, Settings};
use crate::waiting::Calls;

/// The bytes of a seed.
pub const MCPLOOP_SEED_BYTES: usize = 32;

/// A server, with what it offers, and its connections, sessions and calls.
pub struct Server {
    pub(crate) core: mcploop_core::Server,
    pub(crate) app: App<State>,
    pub(crate) state: State,
    /// The host's tag for each connection that it holds open.
    pub(crate) connections: BTreeMap<ConnectionId, u64>,
    /// Only on the request layer.
    pub(crate) requests: Option<Requests>,
    /// The record of the latest `MCPLOOP_RECORD`.
    pub(crate) record: Option<String>,
    /// What the stop has saved, once the host has asked for it.
    pub(crate) saved: Option<Vec<u8>>,
    pub(crate) asks_for_verdicts: bool,
    has_panicked: bool,
}

/// The app's state. Its handlers only note what the host must be told.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) events: VecDeque<Event>,
    pub(crate) catalog: Catalog,
    pub(crate) calls: Calls,
    pub(crate) credentials: Credentials,
}

impl Server {
    fn new(mut settings: Settings, seed: [u8; MCPLOOP_SEED_BYTES], now: Time) -> Result<Self> {
        let mut app = make_app(&settings)?;
        settings.finish()?;
        let mut core = mcploop_core::Server::new(settings.config, seed);
        core.handle_timeout(now);
        let endpoint = core.endpoint_mut();
        if !settings.tokens.is_empty() {
            endpoint.set_authentication(Authentication::Tokens(settings.tokens));
        }
        endpoint.set_state_keys(&settings.state_keys);
        endpoint.set_log_level(settings.log_level);
        let mut state = State { catalog: Catalog::new(settings.offers), ..State::default() };
        // The first step has the endpoint ask for verdicts, so it comes before any request.
        app.step(endpoint, &mut state);
        Ok(Self {
            core,
            app,
            state,
            connections: BTreeMap::new(),
            requests: settings.takes_requests.then(Requests::default),
            record: None,
            saved: None,
            asks_for_verdicts: settings.asks_for_verdicts,
            has_panicked: false,
        })
    }

    pub(crate) fn now(&self) -> Time {
        self.core.endpoint().now()
    }

    pub(crate) fn endpoint(&mut self) -> &mut Endpoint {
        self.core.endpoint_mut()
    }

    pub(crate) fn scope(&mut self) -> Scope<'_, State> {
        self.app.scope(self.core.endpoint_mut(), &mut self.state)
    }
}

fn make_app(settings: &Settings) -> Result<App<State>> {
    let (Some(name), Some(version)) = (&settings.name, &settings.version) else {
        return Err(invalid("the settings name and version are required"));
    };
    // A client may connect before the first tool is added.
    let mut app = App::<State>::new(name, version)
        .offering(Topic::Tools)
        .fallback(catalog::method_handler())
        .on_close(|scope, session| {
            scope.state.events.push_back(Event::new(
                EventKind::McploopSessionClosed,
                session.id().to_bits(),
                u64::from(session.reason() == CloseReason::Saved),
            ));
        });
    if let Some(instructions) = &settings.instructions {
        app = app.instructions(instructions);
    }
    if settings.offers.resources {
        app = app.offering(Topic::Resources);
    }
    if settings.offers.prompts {
        app = app.offering(Topic::Prompts);
    }
    if settings.offers.tasks {
        app = app.offering(Topic::Task(String::new()));
    }
    if settings.offers.completions {
        app = app.completion(catalog::completion_handler());
    }
    if settings.asks_for_verdicts {
        app = app.authenticator(credential::hold);
    }
    Ok(app)
}

/// Shows no buffer, since those carry credentials.
impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Server").field(&self.app).finish()
    }
}

/// Runs the body of an entry point that takes a server. A panic may leave that half changed, so it
/// is not entered again.
pub(crate) fn enter(
    server: Option<&mut Server>,
    body: impl FnOnce(&mut Server) -> Result,
) -> Status {
    guard(|| {
        let server = required(server, "the server")?;
        if std::mem::replace(&mut server.has_panicked, true) {
            return Err(Failure(Status::McploopPanic, "this server panicked earlier".into()));
        }
        let outcome = body(server);
        server.has_panicked = false;
        outcome
    })
}

/// Makes a server, which `mcploop_free` frees.
///
/// `seed` must be unpredictable and new at each start, since session ids are derived from it. For
/// `now_us` see `mcploop_advance`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_new(
    settings: *const Setting,
    setting_count: usize,
    seed: *const u8,
    seed_len: usize,
    now_us: u64,
    server: Option<&mut MaybeUninit<Box<Server>>>,
) -> Status {
    let make = || {
        let mut parsed = Settings::default();
        // SAFETY: the host's pointers are valid for their lengths.
        let seed = unsafe {
            for Setting { name, value } in slice(settings, setting_count, "the settings")? {
                parsed.set(&name.read("a setting's name")?, value.read("a setting's value")?)?;
            }
            slice(seed, seed_len, "the seed")?
        };
        let seed = seed.try_into().map_err(|_| invalid("the seed must be 32 bytes"))?;
        Server::new(parsed, seed, Time::from_micros(now_us)).map(Box::new)
    };
    guard(|| give(server, make))
}

/// Frees a server, and all that it lent. Null is allowed. The host closes its own sockets.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_free(server: Option<Box<Server>>) {
    guard(|| {
        drop(server);
        Ok(())
    });
}

/// Sets both clocks, in microseconds. No timer fires. Call it first each time the host wakes.
///
/// `now_us` is as for `mcploop_advance`. `wall_us` counts from the Unix epoch and may step either
/// way; `Date` follows it. A host with no calendar passes 0.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_set_clocks(
    server: Option<&mut Server>,
    now_us: u64,
    wall_us: u64,
) -> Status {
    enter(server, |server| {
        server.endpoint().set_clocks(Time::from_micros(now_us), Time::from_micros(wall_us));
        Ok(())
    })
}

/// Sets the clock, and acts on the timers that are due. Call it each time the host wakes, after
/// handing over what has arrived, so that no timeout hits a client that was in time.
///
/// The time is in microseconds, and an earlier one than the last is ignored. Use a monotonic clock.
/// Without `mcploop_set_clocks`, responses carry a `Date` if it counts from the Unix epoch.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_advance(server: Option<&mut Server>, now_us: u64) -> Status {
    enter(server, |server| {
        server.core.handle_timeout(Time::from_micros(now_us));
        if let Some(requests) = &mut server.requests {
            requests.handle_timeout(server.core.endpoint_mut());
        }
        Ok(())
    })
}

/// When the host must wake at the latest. `MCPLOOP_NONE` if no timer is set.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_deadline(
    server: Option<&mut Server>,
    deadline_us: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        let of_requests = server.requests.as_ref().and_then(Requests::next_deadline);
        let earliest = server.core.next_deadline().into_iter().chain(of_requests).min();
        give(deadline_us, || earliest.map(Time::as_micros).ok_or(NONE))
    })
}

/// Ends a session. Its unanswered calls are cancelled, and `MCPLOOP_SESSION_CLOSED` follows.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_close_session(server: Option<&mut Server>, session: u64) -> Status {
    enter(server, |server| {
        let session = SessionId::from_bits(session).ok_or(Gone)?;
        server.endpoint().peer(session).ok_or(Gone)?;
        // Through the app's queue, so that it overtakes no answer that the host has given.
        server.app.remote().run(move |scope| {
            scope.endpoint().close_session(session, CloseReason::Application).unwrap_or_default();
        });
        Ok(())
    })
}

/// Begins a graceful stop: new calls are refused, and running ones have `drain_timeout_ms` to
/// finish. Go on with the loop until `mcploop_poll` returns `MCPLOOP_FINISHED`.
///
/// On the request layer, that waits for the last part of each request, but no longer than
/// `drain_timeout_ms`. One that then still lacks its body or its verdict gets 408.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_shut_down(server: Option<&mut Server>) -> Status {
    enter(server, |server| {
        server.endpoint().shut_down();
        if let Some(requests) = &mut server.requests {
            requests.begin_stop(server.core.endpoint());
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcploop_last_error;

    // No input causes a panic, so the tests in C cannot reach this.
    #[test]
    fn a_panic_is_a_status_and_leaves_the_server_fit_only_to_be_freed() {
        let (name, version) = (Some("test".into()), Some("1".into()));
        let settings = Settings { name, version, ..Settings::default() };
        let mut server = Box::new(Server::new(settings, [0; 32], Time::ZERO).unwrap());
        assert_eq!(mcploop_advance(Some(&mut server), 1), Status::McploopOk);

        assert_eq!(enter(Some(&mut server), |_| panic!("a bug")), Status::McploopPanic);
        // SAFETY: the text is lent until the next error.
        let why = unsafe { mcploop_last_error().read("the error") }.unwrap();
        assert_eq!(why, "mcploop panicked: a bug");
        assert_eq!(mcploop_advance(Some(&mut server), 2), Status::McploopPanic);
        mcploop_free(Some(server));
    }
}
