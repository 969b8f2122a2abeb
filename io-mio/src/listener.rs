//! Listening sockets.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::{Interest, Registry, Token};
use socket2::{Domain, Socket, Type};

use crate::sockets::{OPEN_HTTP, Open};
use crate::transport::{Encryption, Transport};

/// The kernel lowers this to its own maximum.
const BACKLOG: i32 = 4096;
/// A port that the kernel picks for one loopback may be taken on the other.
const MOST_PORT_PICKS: usize = 16;

pub(crate) struct Listener {
    socket: Kind,
    pub(crate) encryption: Option<Encryption>,
    pub(crate) open: Open,
    /// It may have a connection waiting.
    pub(crate) is_ready: bool,
}

#[derive(Debug)]
enum Kind {
    Tcp(mio::net::TcpListener),
    #[cfg(unix)]
    Unix(mio::net::UnixListener, std::path::PathBuf),
}

impl Listener {
    /// Binds the first of the addresses that works, and returns that address. Where they name both
    /// loopbacks a client may pick either, so the other is bound too, if it exists and is free.
    pub(crate) fn tcp(addresses: &[SocketAddr]) -> io::Result<(Self, Option<Self>, SocketAddr)> {
        let mut picks = 0;
        loop {
            let (first, asked) = bind_first(addresses)?;
            let bound = first.local_addr()?;
            let other = addresses.iter().find(|other| are_both_loopbacks(asked, **other));
            let other = other.map(|other| SocketAddr::new(other.ip(), bound.port()));
            picks += 1;
            let second = other.map(bind);
            if let (Some(other), Some(Err(error))) = (other, &second)
                && error.kind() == ErrorKind::AddrInUse
            {
                if asked.port() == 0 && picks < MOST_PORT_PICKS {
                    continue;
                }
                let taken = other.to_string();
                log::warn!(taken = taken.as_str(); "a client of localhost may reach another program");
            }
            return Ok((Self::http(first), second.and_then(Result::ok).map(Self::http), bound));
        }
    }

    fn http(socket: mio::net::TcpListener) -> Self {
        Self { socket: Kind::Tcp(socket), encryption: None, open: OPEN_HTTP, is_ready: false }
    }

    #[cfg(unix)]
    pub(crate) fn unix(path: &std::path::Path, open: Open) -> io::Result<Self> {
        use std::os::unix::fs::FileTypeExt;
        // What a killed server left behind: a socket on which nobody listens.
        if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
            && mio::net::UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            std::fs::remove_file(path)?;
        }
        let socket = Kind::Unix(mio::net::UnixListener::bind(path)?, std::path::absolute(path)?);
        Ok(Self { socket, encryption: None, open, is_ready: false })
    }

    pub(crate) fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        match &mut self.socket {
            Kind::Tcp(socket) => registry.register(socket, token, Interest::READABLE),
            #[cfg(unix)]
            Kind::Unix(socket, _) => registry.register(socket, token, Interest::READABLE),
        }
    }

    pub(crate) fn accept(&self) -> io::Result<Transport> {
        match &self.socket {
            Kind::Tcp(socket) => {
                let (stream, _) = socket.accept()?;
                #[cfg(windows)]
                crate::windows::keep_from_children(&stream);
                // It fails only if the peer is gone already, which the first read reports.
                let _ = stream.set_nodelay(true);
                match &self.encryption {
                    Some(encrypt) => encrypt(stream).map(Transport::Tls),
                    None => Ok(Transport::Tcp(stream)),
                }
            }
            #[cfg(unix)]
            Kind::Unix(socket, _) => socket.accept().map(|(stream, _)| Transport::Unix(stream)),
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(formatter)
    }
}

#[cfg(unix)]
impl Drop for Listener {
    fn drop(&mut self) {
        if let Kind::Unix(_, path) = &self.socket {
            let _ = std::fs::remove_file(path);
        }
    }
}

fn are_both_loopbacks(one: SocketAddr, other: SocketAddr) -> bool {
    let are_loopbacks = one.ip().is_loopback() && other.ip().is_loopback();
    are_loopbacks && one.is_ipv4() != other.is_ipv4() && one.port() == other.port()
}

fn bind_first(addresses: &[SocketAddr]) -> io::Result<(mio::net::TcpListener, SocketAddr)> {
    let mut failure = io::Error::new(ErrorKind::InvalidInput, "the name has no address");
    for &address in addresses {
        match bind(address) {
            Ok(socket) => return Ok((socket, address)),
            // Moving on to the other IP version would hide a port that is taken.
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn bind(address: SocketAddr) -> io::Result<mio::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let another program take the port over.
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(mio::net::TcpListener::from_std(socket.into()))
}

#[cfg(all(test, windows))]
mod tests {
    use std::os::windows::io::AsRawSocket;

    use windows_sys::Win32::Foundation::GetHandleInformation;

    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn no_child_inherits_a_clients_connection() {
        let (listener, _, address) = Listener::tcp(&[([127, 0, 0, 1], 0).into()]).unwrap();
        let _client = std::net::TcpStream::connect(address).unwrap();
        let accepted = (0..6000).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            listener.accept().ok()
        });
        let Some(Transport::Tcp(stream)) = accepted else { panic!("no connection") };
        let mut flags = u32::MAX;
        // SAFETY: the socket is open.
        unsafe { GetHandleInformation(stream.as_raw_socket() as _, &mut flags) };
        assert_eq!(flags, 0);
    }
}
