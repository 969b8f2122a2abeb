//! `floor PORT`: one read and one fixed write for each request, with no parsing. What it costs is
//! the kernel's share, which no server on these system calls can go below.

use std::io::{ErrorKind, Read, Write};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

const LISTENER: Token = Token(usize::MAX);
const BODY: &str =
    r#"{"jsonrpc":"2.0","id":0,"result":{"content":[{"type":"text","text":"floor"}]}}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: floor PORT")?.parse()?;
    let response = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{BODY}",
        BODY.len()
    );
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::bind(([127, 0, 0, 1], port).into())?;
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut sockets = slab::Slab::<TcpStream>::new();
    let (mut events, mut buffer) = (Events::with_capacity(1024), [0; 16 * 1024]);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut socket, _)) = listener.accept() {
                    socket.set_nodelay(true)?;
                    let token = Token(sockets.vacant_key());
                    poll.registry().register(&mut socket, token, Interest::READABLE)?;
                    sockets.insert(socket);
                }
                continue;
            }
            let Some(socket) = sockets.get_mut(event.token().0) else { continue };
            let is_open = match socket.read(&mut buffer) {
                Ok(0) => false,
                Ok(_) => socket.write_all(response.as_bytes()).is_ok(),
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            };
            if !is_open {
                sockets.remove(event.token().0);
            }
        }
    }
}
