//! Listening sockets.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};

use mcploop_core::Wire;
use mio::{Interest, Registry, Token};
use socket2::{Domain, Socket, Type};

use crate::transport::Transport;

/// The kernel lowers this to its own maximum.
const BACKLOG: i32 = 4096;

#[derive(Debug)]
pub(crate) struct Listener {
    socket: Kind,
    pub(crate) wire: Wire,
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
    /// Binds the first of the addresses that works.
    pub(crate) fn tcp(addresses: impl ToSocketAddrs) -> io::Result<(Self, SocketAddr)> {
        let mut bound = Err(io::Error::new(ErrorKind::InvalidInput, "the name has no address"));
        for address in addresses.to_socket_addrs()? {
            bound = bind(address);
            // Moving on to the other IP version would hide a port that is taken.
            if bound.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::AddrInUse) {
                break;
            }
        }
        let socket = bound?;
        let address = socket.local_addr()?;
        Ok((Self { socket: Kind::Tcp(socket), wire: Wire::Http, is_ready: false }, address))
    }

    #[cfg(unix)]
    pub(crate) fn unix(path: &std::path::Path, wire: Wire) -> io::Result<Self> {
        use std::os::unix::fs::FileTypeExt;
        // What a killed server left behind: a socket on which nobody listens.
        if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
            && mio::net::UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            std::fs::remove_file(path)?;
        }
        let socket = Kind::Unix(mio::net::UnixListener::bind(path)?, std::path::absolute(path)?);
        Ok(Self { socket, wire, is_ready: false })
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
                // It fails only if the peer is gone already, which the first read reports.
                let _ = stream.set_nodelay(true);
                Ok(Transport::Tcp(stream))
            }
            #[cfg(unix)]
            Kind::Unix(socket, _) => socket.accept().map(|(stream, _)| Transport::Unix(stream)),
        }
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
