//! The kinds of connection, behind one face.

use std::fmt::Debug;
use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::task::Waker;

use mcploop_core::Time;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use crate::stdio::{Reader, Writer};

/// A connection under TLS. It is behind a pointer, so that only a program that listens with TLS
/// links it. `TlsStream` says what its methods mean.
pub(crate) trait Encrypted: Debug {
    fn tcp(&mut self) -> &mut TcpStream;
    fn handshake(&mut self, now: Time, scratch: &mut [u8]) -> io::Result<()>;
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    fn wants_write(&self) -> bool;
    fn is_drained(&self) -> bool;
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;
    fn flush(&mut self) -> io::Result<()>;
    fn shutdown_write(&mut self) -> io::Result<()>;
    fn say_goodbye(&mut self);
}

/// Puts a listener's new connection under TLS.
pub(crate) type Encryption = Rc<dyn Fn(TcpStream) -> io::Result<Box<dyn Encrypted>>>;

#[derive(Debug)]
pub(crate) enum Transport {
    Tcp(TcpStream),
    Tls(Box<dyn Encrypted>),
    #[cfg(unix)]
    Unix(mio::net::UnixStream),
    Stdio(Box<Stdio>),
}

#[derive(Debug)]
pub(crate) struct Stdio {
    input: Reader,
    output: Writer,
    waker: Waker,
}

impl Transport {
    pub(crate) fn stdio(waker: Waker) -> io::Result<Self> {
        let input = Reader::for_reading(io::stdin())?;
        let output = Writer::for_writing(io::stdout())?;
        Ok(Self::Stdio(Box::new(Stdio { input, output, waker })))
    }

    /// Whether this is stdio, and nobody is left to read its output.
    pub(crate) fn has_lost_stdout(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.output.is_hung_up())
    }

    /// Whether this is stdio, and has become ready with no event.
    pub(crate) fn take_news(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.input.take_news() | stdio.output.take_news())
    }

    pub(crate) fn is_stdio(&self) -> bool {
        matches!(self, Self::Stdio(_))
    }

    /// Whether the last read proves that the next would block. Both epoll and kqueue promise that
    /// of a stream socket that did not fill the buffer, which saves a system call on every request.
    pub(crate) fn is_drained(&self, was_read_short: bool) -> bool {
        match self {
            Self::Tls(stream) => stream.is_drained(),
            _ => was_read_short && cfg!(unix) && !self.is_stdio(),
        }
    }

    pub(crate) fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        let both = Interest::READABLE | Interest::WRITABLE;
        match self {
            Self::Tcp(stream) => registry.register(stream, token, both),
            Self::Tls(stream) => registry.register(stream.tcp(), token, both),
            #[cfg(unix)]
            Self::Unix(stream) => registry.register(stream, token, both),
            Self::Stdio(stdio) => {
                stdio.input.register(registry, token, &stdio.waker)?;
                stdio.output.register(registry, token, &stdio.waker)
            }
        }
    }

    /// Closing alone would leave the registration alive while a child between fork and exec holds
    /// the descriptor, and its events would reach the token's next owner.
    pub(crate) fn close(mut self, registry: &Registry) {
        let _ = match &mut self {
            Self::Tcp(stream) => registry.deregister(stream),
            Self::Tls(stream) => {
                stream.say_goodbye();
                registry.deregister(stream.tcp())
            }
            #[cfg(unix)]
            Self::Unix(stream) => registry.deregister(stream),
            Self::Stdio(stdio) => {
                stdio.input.deregister(registry);
                return stdio.output.deregister(registry);
            }
        };
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
            #[cfg(unix)]
            Self::Unix(stream) => stream.read(buffer),
            Self::Stdio(stdio) => stdio.input.read(buffer),
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
            #[cfg(unix)]
            Self::Unix(stream) => stream.write(bytes),
            Self::Stdio(stdio) => stdio.output.write(bytes),
        }
    }

    /// `slices` is not empty. TLS copies what it is given, and stdio may be a console, so those take
    /// only the first.
    pub(crate) fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write_vectored(slices),
            #[cfg(unix)]
            Self::Unix(stream) => stream.write_vectored(slices),
            _ => self.write(&slices[0]),
        }
    }

    pub(crate) fn shutdown_write(&mut self) -> io::Result<()> {
        match self {
            Self::Tcp(stream) => stream.shutdown(Shutdown::Write),
            Self::Tls(stream) => stream.shutdown_write(),
            #[cfg(unix)]
            Self::Unix(stream) => stream.shutdown(Shutdown::Write),
            Self::Stdio(_) => Ok(()),
        }
    }
}
