//! A TLS connection that reads and writes like the non-blocking socket beneath it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;
use rustls::Connection;

/// The most plaintext that is encrypted ahead of the socket: two records.
const WRITE_BYTES: usize = 32 * 1024;
/// How often one call reads the socket, for 4 KiB each time. A peer may send records with no
/// plaintext in them, so a full buffer is no bound.
const READS_PER_CALL: usize = 40;

/// `WouldBlock` always means that the socket has said so, and that mio will report an edge.
/// `Interrupted` means that a call has used its share, and is to be made again.
#[derive(Debug)]
pub(crate) struct TlsStream {
    tcp: TcpStream,
    connection: Connection,
    /// Plaintext that is encrypted, and that `write` has yet to report.
    unreported: usize,
    is_drained: bool,
    /// It came behind plaintext, which is handed out first.
    failure: Option<io::Error>,
    /// The sending side is to be closed once all is sent.
    is_closing: bool,
}

impl TlsStream {
    pub(crate) fn new(tcp: TcpStream, connection: Connection) -> Self {
        Self { tcp, connection, unreported: 0, is_drained: false, failure: None, is_closing: false }
    }

    pub(crate) fn tcp(&mut self) -> &mut TcpStream {
        &mut self.tcp
    }

    pub(crate) fn wants_write(&self) -> bool {
        self.connection.wants_write()
    }

    /// Takes the handshake as far as it goes. Plaintext may be waiting once it is done.
    pub(crate) fn handshake(&mut self) -> io::Result<()> {
        for _ in 0..READS_PER_CALL {
            self.flush()?;
            if !self.connection.is_handshaking() {
                return Ok(());
            }
            if self.receive()?.count == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Err(ErrorKind::Interrupted.into())
    }

    /// `Ok(0)` is the peer's close_notify. An end without one is `UnexpectedEof`.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_drained = false;
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let mut filled = 0;
        match self.fill(buffer, &mut filled) {
            Err(error) if filled == 0 => return Err(error),
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_drained = true,
            Err(error) if error.kind() != ErrorKind::Interrupted => self.failure = Some(error),
            _ => {}
        }
        Ok(filled)
    }

    /// Whether the last read left nothing behind, but for an end that mio has reported.
    pub(crate) fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// Bytes count as written only once the kernel has their ciphertext, so a caller that has
    /// nothing left to write may close. After `WouldBlock` it must offer the same bytes again.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        debug_assert!(self.unreported <= bytes.len(), "bytes were offered and then withdrawn");
        if self.unreported == 0 {
            self.flush()?;
            self.unreported =
                self.connection.writer().write(&bytes[..bytes.len().min(WRITE_BYTES)])?;
        }
        self.flush()?;
        Ok(std::mem::take(&mut self.unreported))
    }

    /// Sends the ciphertext that is waiting. With none, it makes no system call.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while self.connection.wants_write() {
            if self.connection.write_tls(&mut self.tcp)? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
        if std::mem::take(&mut self.is_closing) {
            self.tcp.shutdown(Shutdown::Write)?;
        }
        Ok(())
    }

    /// Sends close_notify and closes the sending side. If the socket is full, `flush` finishes it.
    pub(crate) fn shutdown_write(&mut self) -> io::Result<()> {
        self.connection.send_close_notify();
        self.is_closing = true;
        match self.flush() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            outcome => outcome,
        }
    }

    /// Sends close_notify if the socket takes it at once, for a stream that is about to be dropped.
    pub(crate) fn say_goodbye(&mut self) {
        if !self.connection.is_handshaking() {
            self.connection.send_close_notify();
            let _ = self.flush();
        }
    }

    /// `Ok` once the buffer is full or the peer has said close_notify.
    fn fill(&mut self, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
        let (mut reads, mut is_socket_dry) = (0, false);
        while *filled < buffer.len() {
            match self.connection.reader().read(&mut buffer[*filled..]) {
                Ok(0) => break,
                Ok(count) => *filled += count,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                // With nothing to hand out, the socket is asked again: its end may be waiting.
                Err(error) if is_socket_dry && *filled > 0 => return Err(error),
                Err(_) if reads == READS_PER_CALL => return Err(ErrorKind::Interrupted.into()),
                Err(_) => {
                    reads += 1;
                    is_socket_dry = self.receive()?.is_short;
                }
            }
        }
        Ok(())
    }

    /// Reads the socket once, and decrypts what came.
    fn receive(&mut self) -> io::Result<Received> {
        let mut source = Source { tcp: &self.tcp, is_short: false };
        let count = self.connection.read_tls(&mut source)?;
        let is_short = source.is_short;
        if let Err(error) = self.connection.process_new_packets() {
            // The alert that tells the peer why.
            let _ = self.flush();
            return Err(io::Error::new(ErrorKind::InvalidData, error));
        }
        Ok(Received { count, is_short })
    }
}

struct Received {
    count: usize,
    is_short: bool,
}

/// Notes a read that does not fill its buffer. On Unix that proves that the next would block,
/// which saves a system call on every message.
struct Source<'a> {
    tcp: &'a TcpStream,
    is_short: bool,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tcp.read(buffer)?;
        self.is_short = cfg!(unix) && count < buffer.len();
        Ok(count)
    }
}
