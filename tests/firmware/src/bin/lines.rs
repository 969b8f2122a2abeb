//! An MCP server on the UART: one JSON-RPC message on each line, as over stdio.

#![no_std]
#![no_main]

use core::mem::MaybeUninit;

use mcploop_core::{App, Config, ConnectionId, Io, Limits, Server, Wire};
use mcploop_firmware::{board, heap, tools};

const HEAP_BYTES: usize = 23 * 1024;
static mut HEAP: [MaybeUninit<u8>; HEAP_BYTES] = [MaybeUninit::uninit(); HEAP_BYTES];

/// A UART does not say when its client goes away, so a new one starts with this byte, Ctrl-D.
/// It cannot occur in JSON.
const HANG_UP: u8 = 0x04;

// The functions that `main` calls are not inlined, or their variables would all be on the stack at
// once, and for good.
#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once, and nothing else uses `HEAP`.
    unsafe { heap::init(&raw mut HEAP) };
    board::init();
    let mut app = tools::app();
    let mut server = server();
    let mut client = server.open(board::now(), Wire::Lines);
    loop {
        let mut input = heapless::Vec::<u8, 64>::new();
        let mut has_hung_up = false;
        while !input.is_full()
            && !has_hung_up
            && let Some(byte) = board::read_byte()
        {
            match byte {
                HANG_UP => has_hung_up = true,
                _ => input.extend([byte]),
            }
        }
        server.receive(board::now(), client, &input);
        if !work(&mut server, &mut app, client) || has_hung_up {
            server.close(board::now(), client);
            work(&mut server, &mut app, client);
            client = server.open(board::now(), Wire::Lines);
        }
        board::sleep();
    }
}

#[inline(never)]
fn server() -> Server {
    let mut config = Config::default();
    config.limits = Limits::small();
    config.limits.line_bytes = 1024;
    config.limits.calls_per_session = 3;
    Server::new(config, board::seed())
}

/// Does all that is due. False if the server has closed the connection.
#[inline(never)]
fn work(server: &mut Server, app: &mut App, client: ConnectionId) -> bool {
    let mut is_open = true;
    server.handle_timeout(board::now());
    loop {
        while app.step(server.endpoint_mut(), &mut ()).is_some() {}
        match server.poll_io() {
            Some(Io::Write(_)) => {
                while let bytes @ [_, ..] = server.output(client) {
                    board::write(bytes);
                    server.written(client, bytes.len());
                }
            }
            Some(Io::Close(_)) => is_open = false,
            None if !server.endpoint().has_events() => return is_open,
            _ => {}
        }
    }
}
