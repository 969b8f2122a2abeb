//! The kinds of connection, behind one face.

use std::io::{self, Read, Write};
use std::net::Shutdown;

use mio::{Interest, Registry, Token};

#[cfg(unix)]
use crate::stdio::SharedStream;

#[derive(Debug)]
pub(crate) enum Transport {
    Tcp(mio::net::TcpStream),
    #[cfg(unix)]
    Unix(mio::net::UnixStream),
    /// Stdin and stdout.
    #[cfg(unix)]
    Stdio(Box<(SharedStream, SharedStream)>),
}

impl Transport {
    #[cfg(unix)]
    pub(crate) fn stdio() -> io::Result<Self> {
        let streams = (SharedStream::reader(io::stdin())?, SharedStream::writer(io::stdout())?);
        Ok(Self::Stdio(Box::new(streams)))
    }

    #[cfg(not(unix))]
    pub(crate) fn stdio() -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "serving stdio needs Unix; serve HTTP here"))
    }

    pub(crate) fn is_stdio(&self) -> bool {
        #[cfg(unix)]
        return matches!(self, Self::Stdio(_));
        #[cfg(not(unix))]
        false
    }

    /// Whether a read that does not fill its buffer proves that the next would block. Both epoll
    /// and kqueue promise that for a stream socket, which saves a system call on every request.
    pub(crate) fn is_drained_by_short_read(&self) -> bool {
        cfg!(unix) && !self.is_stdio()
    }

    pub(crate) fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        let both = Interest::READABLE | Interest::WRITABLE;
        match self {
            Self::Tcp(stream) => registry.register(stream, token, both),
            #[cfg(unix)]
            Self::Unix(stream) => registry.register(stream, token, both),
            #[cfg(unix)]
            Self::Stdio(streams) => {
                streams.0.register(registry, token)?;
                streams.1.register(registry, token)
            }
        }
    }

    /// Closing alone would leave the registration alive while a child between fork and exec holds
    /// the descriptor, and its events would reach the token's next owner.
    pub(crate) fn close(mut self, registry: &Registry) {
        let _ = match &mut self {
            Self::Tcp(stream) => registry.deregister(stream),
            #[cfg(unix)]
            Self::Unix(stream) => registry.deregister(stream),
            #[cfg(unix)]
            Self::Stdio(streams) => {
                streams.0.deregister(registry);
                return streams.1.deregister(registry);
            }
        };
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            #[cfg(unix)]
            Self::Unix(stream) => stream.read(buffer),
            #[cfg(unix)]
            Self::Stdio(streams) => streams.0.read(buffer),
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write(bytes),
            #[cfg(unix)]
            Self::Unix(stream) => stream.write(bytes),
            #[cfg(unix)]
            Self::Stdio(streams) => streams.1.write(bytes),
        }
    }

    pub(crate) fn shutdown_write(&self) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => stream.shutdown(Shutdown::Write),
            #[cfg(unix)]
            Self::Unix(stream) => stream.shutdown(Shutdown::Write),
            #[cfg(unix)]
            Self::Stdio(_) => Ok(()),
        }
    }
}
