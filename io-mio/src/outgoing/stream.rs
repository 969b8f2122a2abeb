//! A connection to a server, with TLS or without, behind one face.

use std::io::{self, Read, Write};

use mio::Registry;
use mio::net::TcpStream;

pub(super) enum Stream {
    Plain(TcpStream),
    #[cfg(feature = "tls")]
    Tls(Box<crate::tls::TlsStream>),
}

impl Stream {
    pub(super) fn handshake(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.handshake(),
        }
    }

    pub(super) fn wants_write(&self) -> bool {
        match self {
            Self::Plain(_) => false,
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.wants_write(),
        }
    }

    /// Also says whether the next read is sure to block, which saves that system call.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        match self {
            Self::Plain(stream) => {
                stream.read(buffer).map(|count| (count, cfg!(unix) && count < buffer.len()))
            }
            #[cfg(feature = "tls")]
            Self::Tls(stream) => match stream.read(buffer) {
                // Many servers send no close_notify. A message that was cut short shows by itself.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok((0, true)),
                outcome => outcome.map(|count| (count, stream.is_drained())),
            },
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.write(bytes),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    /// Tells a TLS server that the end which follows is meant.
    pub(super) fn say_goodbye(&mut self) {
        #[cfg(feature = "tls")]
        if let Self::Tls(stream) = self {
            stream.say_goodbye();
        }
    }

    /// Closing alone would leave the registration alive while a child between fork and exec holds
    /// the descriptor, and its events would reach the token's next owner.
    pub(super) fn deregister(&mut self, registry: &Registry) {
        let _ = match self {
            Self::Plain(stream) => registry.deregister(stream),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => registry.deregister(stream.tcp()),
        };
    }
}
