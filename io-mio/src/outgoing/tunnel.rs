//! Asks a proxy for a tunnel, with CONNECT.

use std::io::{self, ErrorKind, Read, Write};

const MOST_HEAD_BYTES: usize = 16 * 1024;
const MOST_HEADERS: usize = 100;

pub(super) struct Tunnel {
    /// What is left to send. It holds the password.
    request: Vec<u8>,
    answer: Vec<u8>,
}

impl Tunnel {
    pub(super) fn new(request: String) -> Self {
        Self { request: request.into(), answer: Vec::new() }
    }

    pub(super) fn is_asked(&self) -> bool {
        self.request.is_empty()
    }

    /// Goes on until the tunnel stands, or `stream` would block.
    pub(super) fn advance(&mut self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        while !self.request.is_empty() {
            match stream.write(&self.request)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => drop(self.request.drain(..count)),
            }
        }
        let mut buffer = [0; 4096];
        loop {
            let count = stream.read(&mut buffer)?;
            if count == 0 {
                return Err(io::Error::other("it closed the connection without an answer"));
            }
            self.answer.extend_from_slice(&buffer[..count]);
            if is_granted(&self.answer).map_err(io::Error::other)? {
                return Ok(());
            }
        }
    }
}

/// False while the answer is incomplete. A proxy's own words are never passed on.
fn is_granted(mut answer: &[u8]) -> Result<bool, String> {
    if answer.len() > MOST_HEAD_BYTES {
        return Err("its answer is too long".into());
    }
    loop {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let length = match head.parse(answer) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) => return Ok(false),
            Err(_) => return Err("its answer is not HTTP".into()),
        };
        answer = &answer[length..];
        return match head.code.unwrap_or_default() {
            100..200 => continue,
            200..300 if answer.is_empty() => Ok(true),
            // In TLS the client speaks first.
            200..300 => Err("what it leads to does not speak TLS".into()),
            // tinyproxy answers a wrong password with 401.
            status @ (401 | 407) => {
                Err(format!("it wants a user and password, or other ones (status {status})"))
            }
            status @ 500.. => Err(format!("it could not reach the server (status {status})")),
            status => Err(format!("it refused the tunnel (status {status})")),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tunnel_stands_only_at_the_end_of_a_whole_success() {
        for answer in [
            "HTTP/1.0 200 Connection established\r\nProxy-agent: a\r\n\r\n",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nContent-Length: 9\r\n\r\n",
        ] {
            for end in 0..=answer.len() {
                assert_eq!(is_granted(&answer.as_bytes()[..end]), Ok(end == answer.len()));
            }
        }
    }

    #[test]
    fn any_other_answer_is_named() {
        let endless = format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(MOST_HEAD_BYTES));
        for (answer, expected) in [
            ("HTTP/1.1 403 Forbidden\r\n\r\n<html>", "it refused the tunnel (status 403)"),
            ("HTTP/1.1 200 OK\r\n\r\nSSH-2.0", "what it leads to does not speak TLS"),
            ("HTTP/1.0 401 No\r\n\r\n", "it wants a user and password, or other ones (status 401)"),
            ("\x05\x00", "its answer is not HTTP"),
            (&endless, "its answer is too long"),
        ] {
            assert_eq!(is_granted(answer.as_bytes()).unwrap_err(), expected);
        }
    }
}
