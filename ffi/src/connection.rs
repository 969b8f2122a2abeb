//! Bytes in and out.

use std::mem::MaybeUninit;

use mcploop_core::{ConnectionId, Gone, Wire};

use crate::boundary::{NONE, Result, Status, give, invalid, required, slice};
use crate::server::{Server, enter};

/// A connection that speaks HTTP/1.
pub const MCPLOOP_WIRE_HTTP: u32 = 1;
/// A connection with one JSON-RPC message on each line, as over stdio or a UART.
pub const MCPLOOP_WIRE_LINES: u32 = 2;

impl Server {
    fn connection(&self, bits: u64) -> Result<ConnectionId> {
        let id = ConnectionId::from_bits(bits).filter(|id| self.connections.contains_key(id));
        Ok(id.ok_or(Gone)?)
    }
}

/// Adds a connection. `wire` is a `MCPLOOP_WIRE_*`. `tag` comes back with each of its events: use
/// a descriptor, an index or a pointer.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_open(
    server: Option<&mut Server>,
    wire: u32,
    tag: u64,
    connection: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        if server.requests.is_some() {
            return Err(invalid("a server whose layer is requests has no connections"));
        }
        let wire = match wire {
            MCPLOOP_WIRE_HTTP => Wire::Http,
            MCPLOOP_WIRE_LINES => Wire::Lines,
            _ => return Err(invalid(format!("there is no wire {wire}"))),
        };
        give(connection, || {
            let id = server.core.open(server.now(), wire);
            server.connections.insert(id, tag);
            Ok(id.to_bits())
        })
    })
}

/// Takes bytes that were read, split anywhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_receive(
    server: Option<&mut Server>,
    connection: u64,
    data: *const u8,
    len: usize,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let bytes = unsafe { slice(data, len, "the data") }?;
        server.core.receive(server.now(), server.connection(connection)?, bytes);
        Ok(())
    })
}

/// The peer will send no more. It may still be reading, so wait for `MCPLOOP_CLOSE`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_receive_eof(server: Option<&mut Server>, connection: u64) -> Status {
    enter(server, |server| {
        server.core.receive_eof(server.now(), server.connection(connection)?);
        Ok(())
    })
}

/// The next bytes to write to a connection, or `MCPLOOP_NONE`. They are lent until the next
/// function that is given this server, and must not be passed to it.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_output(
    server: Option<&mut Server>,
    connection: u64,
    data: Option<&mut MaybeUninit<*const u8>>,
    len: Option<&mut MaybeUninit<usize>>,
) -> Status {
    enter(server, |server| {
        let (data, len) = (required(data, "an output")?, required(len, "an output")?);
        let bytes @ [_, ..] = server.core.output(server.connection(connection)?) else {
            return Err(NONE);
        };
        data.write(bytes.as_ptr());
        len.write(bytes.len());
        Ok(())
    })
}

/// The first `count` bytes of `mcploop_output` were written.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_written(
    server: Option<&mut Server>,
    connection: u64,
    count: usize,
) -> Status {
    enter(server, |server| {
        let connection = server.connection(connection)?;
        if count > server.core.output(connection).len() {
            return Err(invalid("more was written than mcploop_output gave"));
        }
        server.core.written(connection, count);
        Ok(())
    })
}

/// The connection failed, or the host dropped it. No further event is about it.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_close(server: Option<&mut Server>, connection: u64) -> Status {
    enter(server, |server| {
        let connection = server.connection(connection)?;
        server.connections.remove(&connection);
        server.core.close(server.now(), connection);
        Ok(())
    })
}
