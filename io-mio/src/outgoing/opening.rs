//! A connection on its way: the look-up, TCP, the proxy's tunnel and the TLS handshake.
//!
//! No stage has a timeout. The `HttpClient` has one for them all, and asks for the close.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::task::Waker;

use mcploop_core::{Origin, Time};
use mio::net::TcpStream;
use mio::{Registry, Token};

use super::names::{self, Found, Names};

use super::proxy::Proxy;
use super::race::Race;
use super::stream::Stream;
use super::tunnel::Tunnel;
use super::{Outgoing, no_thread, phrase, tls};
use crate::application::FIRST_OUTGOING_TOKEN;
use crate::pool::Pool;

/// What all connections on their way share. It knows each by the index of its socket.
pub(super) struct Opener {
    outgoing: Outgoing,
    waker: Waker,
    names: Names,
    is_loading_roots: bool,
    /// Like `staggers`, it may name one that has gone. To be advanced in vain harms no other.
    awaiting_roots: BTreeSet<usize>,
    /// When races try their next address. All wait equally long, so these are in order.
    staggers: VecDeque<(Time, usize)>,
    has_warned_of_proxy: bool,
}

pub(super) struct Opening {
    index: usize,
    origin: Origin,
    proxy: Option<Proxy>,
    stage: Stage,
}

enum Stage {
    New,
    LookingUp(Option<Found>),
    Racing(Race),
    Tunneling(TcpStream, Tunnel),
    AwaitingRoots(TcpStream),
    Handshaking(Stream),
}

pub(super) enum Progress {
    /// For an event of its socket, or for the opener to name it.
    Waiting,
    /// It has had its share of this turn.
    Interrupted,
    Open(Stream),
}

impl Opening {
    pub(super) fn new(index: usize, origin: Origin) -> Self {
        Self { index, origin, proxy: None, stage: Stage::New }
    }

    pub(super) fn set_addresses(&mut self, found: Found) {
        debug_assert!(matches!(self.stage, Stage::LookingUp(None)), "who leaves is forgotten");
        self.stage = Stage::LookingUp(Some(found));
    }

    /// What to say if its time runs out in this stage.
    pub(super) fn timeout_phrase(&self) -> &'static str {
        match (&self.stage, self.proxy.is_some()) {
            (Stage::LookingUp(_), false) => "looking up its name timed out",
            (Stage::LookingUp(_), true) => "looking up the proxy's name timed out",
            (Stage::New | Stage::Racing(_), false) => "connecting timed out",
            (Stage::New | Stage::Racing(_), true) => "connecting to the proxy timed out",
            (Stage::Tunneling(..), _) => "waiting for the proxy's tunnel timed out",
            (Stage::AwaitingRoots(_), _) => "reading the system's root certificates timed out",
            (Stage::Handshaking(_), _) => "the TLS handshake timed out",
        }
    }

    /// Whether it has sent all that it has for a proxy or a handshake.
    pub(super) fn awaits_answer(&self) -> bool {
        match &self.stage {
            Stage::Tunneling(_, tunnel) => tunnel.is_asked(),
            Stage::Handshaking(stream) => !stream.wants_write(),
            _ => false,
        }
    }

    fn wait(&mut self, stage: Stage) -> Result<Progress, String> {
        self.stage = stage;
        Ok(Progress::Waiting)
    }

    /// Where TCP goes.
    fn first_hop(&self) -> &Origin {
        self.proxy.as_ref().map_or(&self.origin, |proxy| &proxy.origin)
    }

    fn race_to(&self, addresses: &[IpAddr]) -> Stage {
        Stage::Racing(Race::new(addresses, self.first_hop().port()))
    }

    /// Says so if a failure on the first hop is the proxy's.
    fn blame(&self, why: String) -> String {
        match &self.proxy {
            Some(proxy) => format!("through the proxy {}: {why}", proxy.origin),
            None => why,
        }
    }
}

impl Opener {
    pub(super) fn new(outgoing: Outgoing, waker: Waker) -> Self {
        Self {
            outgoing,
            waker,
            names: Names::new(),
            is_loading_roots: false,
            awaiting_roots: BTreeSet::new(),
            staggers: VecDeque::new(),
            has_warned_of_proxy: false,
        }
    }

    /// Names those for which a worker thread has finished, each with its addresses if it was that.
    pub(super) fn take_news(&mut self, mut tell: impl FnMut(usize, Option<Found>)) {
        for (index, found) in self.names.take_answers() {
            tell(index, Some(found));
        }
        if !self.awaiting_roots.is_empty() && self.outgoing.trust.is_loaded() {
            for index in std::mem::take(&mut self.awaiting_roots) {
                tell(index, None);
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.staggers.front().map(|&(due, _)| due)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<usize> {
        self.staggers.pop_front_if(|(due, _)| *due <= now).map(|(_, index)| index)
    }

    /// Takes it as far as it goes. After an error it is to be [abandoned](Self::abandon).
    pub(super) fn advance(
        &mut self,
        opening: &mut Opening,
        now: Time,
        registry: &Registry,
        pool: &Pool,
    ) -> Result<Progress, String> {
        loop {
            opening.stage = match std::mem::replace(&mut opening.stage, Stage::New) {
                Stage::New => self.begin(opening, pool)?,
                Stage::LookingUp(None) => return opening.wait(Stage::LookingUp(None)),
                Stage::LookingUp(Some(found)) => {
                    opening.race_to(&found.map_err(|why| opening.blame(why))?)
                }
                Stage::Racing(mut race) => {
                    let winner = self.race(&mut race, opening.index, now, registry);
                    match (winner.map_err(|error| opening.blame(phrase(&error)))?, &opening.proxy) {
                        (None, _) => return opening.wait(Stage::Racing(race)),
                        (Some(tcp), Some(proxy)) => {
                            Stage::Tunneling(tcp, Tunnel::new(proxy.request(&opening.origin)))
                        }
                        (Some(tcp), None) if opening.origin.is_tls() => Stage::AwaitingRoots(tcp),
                        (Some(tcp), None) => return Ok(Progress::Open(Stream::Plain(tcp))),
                    }
                }
                Stage::Tunneling(mut tcp, mut tunnel) => match tunnel.advance(&mut tcp) {
                    Ok(()) => Stage::AwaitingRoots(tcp),
                    Err(error) => {
                        opening.stage = Stage::Tunneling(tcp, tunnel);
                        return pause_for(&error).ok_or_else(|| opening.blame(phrase(&error)));
                    }
                },
                Stage::AwaitingRoots(tcp) if !self.outgoing.trust.is_loaded() => {
                    self.awaiting_roots.insert(opening.index);
                    return opening.wait(Stage::AwaitingRoots(tcp));
                }
                Stage::AwaitingRoots(tcp) => {
                    match self.outgoing.trust.secure(tcp, opening.origin.host()) {
                        Ok(stream) => Stage::Handshaking(stream),
                        Err((tcp, why)) => {
                            opening.stage = Stage::AwaitingRoots(tcp);
                            return Err(why);
                        }
                    }
                }
                Stage::Handshaking(mut stream) => {
                    let Err(error) = stream.handshake() else { return Ok(Progress::Open(stream)) };
                    opening.stage = Stage::Handshaking(stream);
                    let why = || tls::explain(&error, true).unwrap_or_else(|| phrase(&error));
                    return pause_for(&error).ok_or_else(why);
                }
            };
        }
    }

    pub(super) fn abandon(&mut self, mut opening: Opening, registry: &Registry) {
        match &mut opening.stage {
            Stage::New => {}
            Stage::LookingUp(_) => self.names.forget(opening.first_hop().host(), opening.index),
            Stage::Racing(race) => race.give_up(registry),
            Stage::Tunneling(tcp, _) | Stage::AwaitingRoots(tcp) => drop(registry.deregister(tcp)),
            Stage::Handshaking(stream) => stream.deregister(registry),
        }
    }

    /// Chooses the way, and starts whatever needs a thread.
    fn begin(&mut self, opening: &mut Opening, pool: &Pool) -> Result<Stage, String> {
        let (Outgoing { proxies, trust }, origin) = (&self.outgoing, &opening.origin);
        if origin.is_tls() {
            // A redirect may lead where `Outgoing::check` has not looked.
            tls::check(origin.host())?;
            if !self.is_loading_roots && !trust.is_loaded() {
                let (trust, waker) = (trust.clone(), self.waker.clone());
                let load = move || {
                    trust.load();
                    waker.wake();
                };
                pool.run_task(load).map_err(|error| no_thread(&error))?;
                self.is_loading_roots = true;
            }
        }
        if let Some(variable) = proxies.unused_for(origin)
            && !std::mem::replace(&mut self.has_warned_of_proxy, true)
        {
            log::warn!(
                variable, origin = origin.to_string().as_str();
                "only https goes through a proxy, so this server is reached directly"
            );
        }
        opening.proxy = proxies.choose(origin)?.cloned();
        let host = opening.first_hop().host();
        if let Some(addresses) = names::known(host) {
            return Ok(opening.race_to(&addresses));
        }
        self.names.ask(host, opening.index, pool, &self.waker)?;
        Ok(Stage::LookingUp(None))
    }

    fn race(
        &mut self,
        race: &mut Race,
        index: usize,
        now: Time,
        registry: &Registry,
    ) -> io::Result<Option<TcpStream>> {
        let before = race.next_start();
        let winner = race.advance(now, registry, Token(FIRST_OUTGOING_TOKEN + index))?;
        if let Some(due) = race.next_start()
            && winner.is_none()
            && Some(due) != before
        {
            self.staggers.push_back((due, index));
        }
        Ok(winner)
    }
}

/// `None` if the error is the end of the connection.
fn pause_for(error: &io::Error) -> Option<Progress> {
    match error.kind() {
        ErrorKind::WouldBlock => Some(Progress::Waiting),
        ErrorKind::Interrupted => Some(Progress::Interrupted),
        _ => None,
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{SocketAddr, TcpListener};
    use std::time::Duration;

    use mcploop_core::RemoteServer;
    use mio::{Events, Poll};
    use socket2::SockRef;

    use super::*;

    #[test]
    fn an_address_that_never_answers_costs_a_quarter_of_a_second() {
        // Linux does not answer at all while a listener's backlog is full.
        let full = TcpListener::bind("127.0.0.1:0").unwrap();
        SockRef::from(&full).listen(0).unwrap();
        let silent = full.local_addr().unwrap();
        let _backlog = std::net::TcpStream::connect(silent).unwrap();
        let open = SocketAddr::from(([127, 0, 0, 2], silent.port()));
        let _listener = TcpListener::bind(open).unwrap();

        let server = RemoteServer::new(&format!("http://{silent}")).unwrap();
        let mut opening = Opening::new(7, server.origin().clone());
        opening.stage = Stage::LookingUp(Some(Ok(vec![silent.ip(), open.ip()])));
        assert_eq!(opening.timeout_phrase(), "looking up its name timed out");
        let mut opener = Opener::new(Outgoing::direct(), Waker::noop().clone());
        let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(8));
        let (pool, due) = (Pool::default(), Time::from_micros(250_000));
        for now in [Time::ZERO, Time::from_micros(249_999)] {
            let progress = opener.advance(&mut opening, now, poll.registry(), &pool);
            assert!(matches!(progress, Ok(Progress::Waiting)));
            assert_eq!((opener.pop_due(now), opener.next_deadline()), (None, Some(due)));
        }
        assert_eq!(opening.timeout_phrase(), "connecting timed out");
        assert_eq!((opener.pop_due(due), opener.next_deadline()), (Some(7), None));

        let progress = opener.advance(&mut opening, due, poll.registry(), &pool);
        assert!(matches!(progress, Ok(Progress::Waiting)));
        poll.poll(&mut events, Some(Duration::from_secs(30))).unwrap();
        let progress = opener.advance(&mut opening, due, poll.registry(), &pool);
        let Ok(Progress::Open(Stream::Plain(winner))) = progress else { panic!("it is not open") };
        assert_eq!(winner.peer_addr().unwrap(), open);
    }
}
