//! One TCP connection to a host with several addresses, as in RFC 8305: an address that has not
//! answered soon is not given up, but the next is tried beside it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use mcploop_core::Time;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::{SockRef, TcpKeepalive};

const STAGGER: Duration = Duration::from_millis(250);
/// Each may hold a descriptor until the race ends.
const MOST_ADDRESSES: usize = 8;
/// A quiet stream has no timeout, so only the kernel's probes find a peer that has vanished. They
/// also keep the connection in the tables of the routers between.
const PROBE_AFTER: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBES: u32 = 3;

#[derive(Debug)]
pub(super) struct Race {
    untried: VecDeque<SocketAddr>,
    /// They share one token, so an event may be of any.
    attempts: Vec<TcpStream>,
    next_start: Time,
    failure: Option<io::Error>,
}

impl Race {
    pub(super) fn new(addresses: &[IpAddr], port: u16) -> Self {
        let ordered = interleave(addresses).into_iter().take(MOST_ADDRESSES);
        let untried = ordered.map(|address| SocketAddr::new(address, port)).collect();
        Self { untried, attempts: Vec::new(), next_start: Time::ZERO, failure: None }
    }

    /// When the next address is due, if none has answered or failed by then.
    pub(super) fn next_start(&self) -> Option<Time> {
        (!self.untried.is_empty()).then_some(self.next_start)
    }

    /// The winner, once there is one. It is registered under `token`.
    pub(super) fn advance(
        &mut self,
        now: Time,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Option<TcpStream>> {
        let mut at = 0;
        while let Some(attempt) = self.attempts.get(at) {
            match is_connected(attempt) {
                Ok(false) => at += 1,
                Ok(true) => {
                    let winner = self.attempts.remove(at);
                    self.give_up(registry);
                    // It fails only if the peer is gone already, which the first read reports.
                    let _ = tune(&winner);
                    return Ok(Some(winner));
                }
                Err(error) => {
                    let _ = registry.deregister(&mut self.attempts.remove(at));
                    self.note(error);
                    self.next_start = now;
                }
            }
        }
        while self.next_start <= now
            && let Some(address) = self.untried.pop_front()
        {
            match start(address, registry, token) {
                Ok(attempt) => {
                    self.attempts.push(attempt);
                    self.next_start = now + STAGGER;
                }
                Err(error) => self.note(error),
            }
        }
        match self.attempts.is_empty() {
            true => Err(self.failure.take().unwrap_or(io::Error::other("it has no address"))),
            false => Ok(None),
        }
    }

    pub(super) fn give_up(&mut self, registry: &Registry) {
        for mut attempt in self.attempts.drain(..) {
            let _ = registry.deregister(&mut attempt);
        }
    }

    /// A refusal says more than that this machine has no route for one of the IP versions.
    fn note(&mut self, error: io::Error) {
        if self.failure.is_none() || error.kind() == ErrorKind::ConnectionRefused {
            self.failure = Some(error);
        }
    }
}

/// Keeps the resolver's order, but lets the IP versions alternate, since one of them may be broken.
fn interleave(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let is_like_first = |address: &&IpAddr| address.is_ipv4() == addresses[0].is_ipv4();
    let mut others = addresses.iter().filter(|it| !is_like_first(it));
    let mut ordered = Vec::new();
    for &address in addresses.iter().filter(is_like_first) {
        ordered.push(address);
        ordered.extend(others.next());
    }
    ordered.extend(others);
    ordered
}

fn start(address: SocketAddr, registry: &Registry, token: Token) -> io::Result<TcpStream> {
    // mio opens it non-blocking and close-on-exec.
    let mut stream = TcpStream::connect(address)?;
    registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
    Ok(stream)
}

fn is_connected(attempt: &TcpStream) -> io::Result<bool> {
    match attempt.take_error()? {
        Some(error) => Err(error),
        // A failure that comes between the two calls raises an event of its own.
        None => Ok(has_peer(attempt)),
    }
}

#[cfg(unix)]
fn has_peer(attempt: &TcpStream) -> bool {
    attempt.peer_addr().is_ok()
}

/// Windows gives a peer's address while it is still connecting.
#[cfg(windows)]
#[allow(unsafe_code)]
fn has_peer(attempt: &TcpStream) -> bool {
    use std::os::windows::io::AsRawSocket;

    use windows_sys::Win32::Networking::WinSock::{POLLWRNORM, WSAPOLLFD, WSAPoll};

    let mut asked = WSAPOLLFD { fd: attempt.as_raw_socket() as _, events: POLLWRNORM, revents: 0 };
    // SAFETY: the pointer is to one entry, whose socket is open.
    unsafe { WSAPoll(&mut asked, 1, 0) };
    // One that has failed just now has other flags too, and its error is taken at its event.
    asked.revents == POLLWRNORM
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(PROBE_AFTER);
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&probes.with_interval(PROBE_INTERVAL).with_retries(PROBES))?;
    // No probe is sent while a request is unacknowledged, and that is retried for 15 minutes.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(PROBE_AFTER + PROBE_INTERVAL * PROBES))?;
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use mio::{Events, Poll};

    use super::*;

    fn race_of(addresses: &[SocketAddr]) -> Race {
        Race { untried: addresses.iter().copied().collect(), ..Race::new(&[], 0) }
    }

    /// Runs it to its end, on a clock that stands still.
    fn finish(race: &mut Race, poll: &mut Poll) -> io::Result<TcpStream> {
        let mut events = Events::with_capacity(8);
        loop {
            if let Some(winner) = race.advance(Time::ZERO, poll.registry(), Token(0))? {
                return Ok(winner);
            }
            poll.poll(&mut events, Some(Duration::from_secs(30))).unwrap();
            assert!(!events.is_empty(), "no attempt has ended");
        }
    }

    /// It holds a port, and does not listen there.
    fn bound() -> (socket2::Socket, SocketAddr) {
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let socket = socket.unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let address = socket.local_addr().unwrap().as_socket().unwrap();
        (socket, address)
    }

    #[test]
    fn the_ip_versions_alternate_and_the_addresses_are_bounded() {
        let parse = |list: &str| list.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<_>>();
        for (given, expected) in [
            ("::1 ::2 ::3 0.0.0.1", "::1 0.0.0.1 ::2 ::3"),
            ("0.0.0.1 ::1 ::2 ::3", "0.0.0.1 ::1 ::2 ::3"),
        ] {
            assert_eq!(interleave(&parse(given)), parse(expected));
        }
        assert_eq!(Race::new(&parse("::1").repeat(100), 1).untried.len(), MOST_ADDRESSES);
    }

    #[test]
    fn a_refusal_starts_the_next_address_at_once_and_the_winner_is_tuned() {
        let (open, (_held, closed)) = (TcpListener::bind("127.0.0.1:0").unwrap(), bound());
        let (open, poll) = (open.local_addr().unwrap(), &mut Poll::new().unwrap());
        let winner = finish(&mut race_of(&[closed, closed, open]), poll).unwrap();
        assert_eq!(winner.peer_addr().unwrap(), open);
        let socket = SockRef::from(&winner);
        assert!(winner.nodelay().unwrap() && socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(30));
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(Duration::from_secs(60)));
        assert!(rustix::io::fcntl_getfd(&winner).unwrap().contains(rustix::io::FdFlags::CLOEXEC));

        let error = finish(&mut race_of(&[closed, closed]), poll).unwrap_err();
        assert_eq!(super::super::phrase(&error), "connection refused");
    }
}
