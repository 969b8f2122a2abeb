//! An MCP server at `http://192.168.7.2/mcp`, through smoltcp. The network is SLIP on the UART:
//! for Ethernet or Wi-Fi, put your driver's device in its place.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec;
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use mcploop_core::{Config, ConnectionId, Io, Limits, Server, Wire};
use mcploop_firmware::slip::{Serial, Slip};
use mcploop_firmware::{board, heap, tools};
use smoltcp::iface::{self, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::time::{Duration, Instant};
use smoltcp::wire::{HardwareAddress, IpAddress, IpCidr};

const HEAP_BYTES: usize = 104 * 1024;
static mut HEAP: [MaybeUninit<u8>; HEAP_BYTES] = [MaybeUninit::uninit(); HEAP_BYTES];

const ADDRESS: IpAddress = IpAddress::v4(192, 168, 7, 2);
const PORT: u16 = 80;
const SOCKETS: usize = 8;
const SOCKET_BUFFER_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(30);

struct Uart;

impl Serial for Uart {
    fn read(&mut self) -> Option<u8> {
        board::read_byte()
    }

    fn write(&mut self, byte: u8) {
        board::write_byte(byte);
    }
}

/// A socket, and what the server calls it while it has a client.
struct Slot {
    socket: SocketHandle,
    connection: Option<ConnectionId>,
    is_paused: bool,
    saw_eof: bool,
}

impl Slot {
    fn new(socket: SocketHandle) -> Self {
        Self { socket, connection: None, is_paused: false, saw_eof: false }
    }

    /// Tells the server of a client that has come or gone.
    fn accept(&mut self, socket: &mut Socket<'_>, server: &mut Server) {
        if !socket.is_open() {
            if let Some(connection) = self.connection {
                server.close(board::now(), connection);
            }
            *self = Self::new(self.socket);
            assert!(socket.listen(PORT).is_ok(), "a closed socket can listen");
            // A client that has vanished must not keep its socket.
            socket.set_keep_alive(Some(PATIENCE / 3));
            socket.set_timeout(Some(PATIENCE));
            socket.set_nagle_enabled(false);
        } else if self.connection.is_none() && socket.may_send() {
            self.connection = Some(server.open(board::now(), Wire::Http));
        }
    }

    /// Moves bytes each way. True if any moved.
    fn transfer(&mut self, socket: &mut Socket<'_>, server: &mut Server) -> bool {
        let Some(connection) = self.connection else { return false };
        let mut has_moved = false;
        while let Ok(count @ 1..) = socket.send_slice(server.output(connection)) {
            server.written(connection, count);
            has_moved = true;
        }
        if self.is_paused || self.saw_eof {
            return has_moved;
        }
        let mut bytes = [0; 256];
        match socket.recv_slice(&mut bytes) {
            Ok(0) => return has_moved,
            Ok(count) => server.receive(board::now(), connection, &bytes[..count]),
            Err(_) => {
                self.saw_eof = true;
                server.receive_eof(board::now(), connection);
            }
        }
        true
    }

    /// Does what the server asks, if it asks it of this connection.
    fn obey(&mut self, io: Io, socket: &mut Socket<'_>) {
        let Some(own) = self.connection else { return };
        match io {
            Io::PauseRead(id) if id == own => self.is_paused = true,
            Io::ResumeRead(id) if id == own => self.is_paused = false,
            Io::ShutdownWrite(id) if id == own => socket.close(),
            Io::Close(id) if id == own => {
                // What the socket holds still goes out, unless the client stops reading.
                socket.set_keep_alive(None);
                socket.close();
            }
            // `transfer` writes whatever there is.
            _ => {}
        }
    }
}

fn config() -> Config {
    let mut config = Config::default();
    config.allowed_hosts = vec!["192.168.7.2".into()];
    config.limits = Limits::small();
    config.limits.connections = SOCKETS;
    // An idle client must not keep one of so few sockets for long.
    config.limits.connection_idle = core::time::Duration::from_secs(10);
    config.limits.head_bytes = 2048;
    config.limits.body_bytes = 4096;
    config.limits.total_bytes = 16 * 1024;
    config
}

fn instant() -> Instant {
    Instant::from_micros(board::now().as_micros().cast_signed())
}

#[board::entry]
fn main() -> ! {
    // SAFETY: `main` runs once, and nothing else uses `HEAP`.
    unsafe { heap::init(&raw mut HEAP) };
    board::init();
    let mut app = tools::app();
    let mut server = Server::new(config(), board::seed());

    let mut device = Slip::new(Uart);
    let mut network = iface::Config::new(HardwareAddress::Ip);
    // Not the server's seed, since TCP's sequence numbers give this one away.
    network.random_seed = u64::from_ne_bytes(board::seed().as_chunks().0[0]);
    let mut interface = Interface::new(network, &mut device, instant());
    interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(ADDRESS, 24)]));
    let mut sockets = SocketSet::new(Vec::new());
    let mut slots = [(); SOCKETS].map(|()| {
        let buffer = || SocketBuffer::new(vec![0; SOCKET_BUFFER_BYTES]);
        Slot::new(sockets.add(Socket::new(buffer(), buffer())))
    });

    loop {
        // 1. Tell the server what has arrived, and then the time.
        interface.poll(instant(), &mut device, &mut sockets);
        let mut is_busy = false;
        for slot in &mut slots {
            let socket = sockets.get_mut(slot.socket);
            slot.accept(socket, &mut server);
            is_busy |= slot.transfer(socket, &mut server);
        }
        server.handle_timeout(board::now());
        // 2. Let the tools run.
        while app.step(server.endpoint_mut(), &mut ()).is_some() {}
        // 3. Do what the server asks.
        while let Some(io) = server.poll_io() {
            for slot in &mut slots {
                slot.obey(io, sockets.get_mut(slot.socket));
            }
            is_busy = true;
        }
        if !is_busy && !server.endpoint().has_events() {
            board::sleep();
        }
    }
}
