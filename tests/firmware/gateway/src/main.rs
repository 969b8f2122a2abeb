//! Forwards a loopback TCP port to port 80 of a board on SLIP. It is a TCP/IP stack of its own, so
//! it needs neither root nor a tun device. QEMU serves the UART on another port.
//!
//! `mcploop-slip-gateway PORT UART_PORT`

#[path = "../../src/slip.rs"]
mod slip;

use std::error::Error;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, mem, thread};

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpAddress, IpCidr};

use self::slip::{Serial, Slip};

const OWN_ADDRESS: IpAddress = IpAddress::v4(192, 168, 7, 1);
const BOARD: (IpAddress, u16) = (IpAddress::v4(192, 168, 7, 2), 80);

struct Line {
    received: Receiver<u8>,
    unsent: Vec<u8>,
}

impl Serial for Line {
    fn read(&mut self) -> Option<u8> {
        self.received.try_recv().ok()
    }

    fn write(&mut self, byte: u8) {
        self.unsent.push(byte);
    }
}

/// Moves what it can between a client and its connection to the board. False once both have ended.
fn forward(client: &mut TcpStream, board: &mut Socket<'_>) -> bool {
    let mut bytes = [0; 1024];
    let room = (board.send_capacity() - board.send_queue()).min(bytes.len());
    if board.can_send() {
        match client.read(&mut bytes[..room]) {
            Ok(0) => board.close(),
            Ok(count) => drop(board.send_slice(&bytes[..count])),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => board.abort(),
        }
    }
    let written = board.recv(|bytes| match client.write(bytes) {
        Ok(count) => (count, true),
        Err(error) => (0, error.kind() == ErrorKind::WouldBlock),
    });
    match written {
        Ok(true) => {}
        Ok(false) => board.abort(),
        Err(_) if board.state() == State::SynSent => {}
        Err(_) => drop(client.shutdown(Shutdown::Write)),
    }
    // An aborted socket keeps its peer's address until it has sent the reset.
    board.can_recv() || board.remote_endpoint().is_some()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [port, uart_port] = &arguments[..] else {
        Err("give two ports: to serve, and the UART's")?
    };
    let mut uart = TcpStream::connect(("127.0.0.1", uart_port.parse()?))?;
    uart.set_nodelay(true)?;
    let output = uart.try_clone()?;
    let (sender, received) = mpsc::channel();
    let reader = thread::spawn(move || {
        BufReader::new(output).bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
    });

    let mut device = Slip::new(Line { received, unsent: Vec::new() });
    let mut interface =
        Interface::new(Config::new(HardwareAddress::Ip), &mut device, Instant::now());
    interface.update_ip_addrs(|addresses| addresses.extend([IpCidr::new(OWN_ADDRESS, 24)]));
    let mut sockets = SocketSet::new(Vec::new());
    let mut clients: Vec<(TcpStream, SocketHandle)> = Vec::new();
    let listener = TcpListener::bind(("127.0.0.1", port.parse()?))?;
    listener.set_nonblocking(true)?;

    while !reader.is_finished() {
        if let Ok((client, address)) = listener.accept() {
            client.set_nonblocking(true)?;
            client.set_nodelay(true)?;
            let buffer = || SocketBuffer::new(vec![0; 4096]);
            let mut board = Socket::new(buffer(), buffer());
            board.set_nagle_enabled(false);
            board.connect(interface.context(), BOARD, address.port())?;
            clients.push((client, sockets.add(board)));
        }
        interface.poll(Instant::now(), &mut device, &mut sockets);
        uart.write_all(&mem::take(&mut device.serial.unsent))?;
        clients.retain_mut(|(client, board)| {
            let goes_on = forward(client, sockets.get_mut(*board));
            if !goes_on {
                sockets.remove(*board);
            }
            goes_on
        });
        thread::sleep(Duration::from_millis(1));
    }
    Err("the UART has closed".into())
}
