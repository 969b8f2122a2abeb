//! The server's side of TLS: a listener's connections, from their first byte.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;

use mcploop_core::Time;
use mio::net::TcpStream;
use rustls::ServerConnection;

use super::failures::describe;
use super::{TlsIdentity, TlsStream};
use crate::throttle::Throttle;
use crate::transport::{Encrypted, Encryption};

/// What plain HTTP is told. It is no redirect, which would hide that a token was sent in the clear.
const USE_HTTPS: &str = concat!(
    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"#,
    r#""message":"This port speaks HTTPS. Use https:// in place of http://"}}"#
);

pub(crate) fn encryption(identity: TlsIdentity) -> Encryption {
    let failures = Rc::new(RefCell::new(Throttle::default()));
    Rc::new(move |tcp| {
        let connection = ServerConnection::new(identity.config()).map_err(io::Error::other)?;
        let stream = TlsStream::new(tcp, connection.into());
        Ok(Box::new(Incoming { stream, stage: Stage::Silent, failures: failures.clone() }))
    })
}

#[derive(Debug)]
struct Incoming {
    stream: TlsStream,
    stage: Stage,
    failures: Rc<RefCell<Throttle>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Nothing has come. To end here, as a health check does, is no failure.
    Silent,
    Handshaking,
    /// It spoke plain HTTP, and has its answer. What it still sends is dropped, since closing on
    /// unread bytes would reset the connection, and lose the answer.
    Refused,
    Open,
}

fn note_failure(failures: &RefCell<Throttle>, now: Time, cause: &str) {
    failures.borrow_mut().log(now, log::Level::Info, "TLS handshake failed", cause);
}

impl Incoming {
    /// A request starts with a letter, and no TLS record does.
    fn look_at_first_byte(&mut self, now: Time) -> io::Result<Stage> {
        let (tcp, mut first) = (self.stream.tcp(), [0]);
        if tcp.peek(&mut first)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if !first[0].is_ascii_uppercase() {
            return Ok(Stage::Handshaking);
        }
        note_failure(&self.failures, now, "the client spoke plain HTTP; it needs https://");
        let response = format!(
            "HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n\
            content-length: {}\r\nconnection: close\r\n\r\n{USE_HTTPS}",
            USE_HTTPS.len()
        );
        // A socket that has sent nothing has room for it.
        tcp.write_all(response.as_bytes())?;
        tcp.shutdown(Shutdown::Write)?;
        Ok(Stage::Refused)
    }
}

impl Encrypted for Incoming {
    fn tcp(&mut self) -> &mut TcpStream {
        self.stream.tcp()
    }

    fn handshake(&mut self, now: Time, scratch: &mut [u8]) -> io::Result<()> {
        if self.stage == Stage::Silent {
            self.stage = self.look_at_first_byte(now)?;
        }
        if self.stage == Stage::Refused {
            let is_over = self.stream.tcp().read(scratch)? == 0;
            return Err(
                if is_over { ErrorKind::UnexpectedEof } else { ErrorKind::Interrupted }.into()
            );
        }
        let outcome = self.stream.handshake();
        match &outcome {
            Ok(()) => self.stage = Stage::Open,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => note_failure(&self.failures, now, &describe(error)),
        }
        outcome
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.stream.read(buffer) {
            // Many clients send no close_notify. A request says where it ends, so none is cut short.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            outcome => outcome,
        }
    }

    fn wants_write(&self) -> bool {
        self.stream.wants_write()
    }

    fn is_drained(&self) -> bool {
        self.stream.is_drained()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }

    fn shutdown_write(&mut self) -> io::Result<()> {
        self.stream.shutdown_write()
    }

    fn say_goodbye(&mut self) {
        self.stream.say_goodbye();
    }
}
