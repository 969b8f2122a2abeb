//! One child process and its pipes. Each system has the same few parts:
//!
//! - A `Launcher` will `prepare` a command once and `spawn` it often. `take_exits` is true once
//!   after any number of children have ended. It learns of that by `handle_ready`, or by a waker.
//! - A `Tree` is a child and all that it starts. `terminate` asks them to end, if the system can,
//!   and `kill` makes them, as does a drop. `status` says how the child ended.
//! - A `Sender` writes what fits. If that is not all, an event will say when there is room.
//! - A `Receiver` reads without blocking. After the child's exit, `is_read_out` says whether a
//!   read that would block has had all that the child wrote. If not, an event will come.

#[cfg(unix)]
pub(crate) mod orphans;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io::{self, ErrorKind, Read};
use std::process::Command;

use mio::event::Event;
use mio::{Registry, Token};

pub(super) use self::system::Launcher;
use self::system::{Receiver, Sender, Tree};

const CHATTY_READ_BYTES: usize = 1024;

struct Pipes {
    stdin: Sender,
    stdout: Receiver,
    stderr: Receiver,
}

#[derive(Debug)]
pub(super) struct Process {
    tree: Tree,
    stdin: Option<Sender>,
    pub(super) stdout: Output,
    pub(super) stderr: Output,
    has_exited: bool,
}

#[derive(Debug)]
pub(super) struct Output<P = Receiver> {
    pipe: Option<P>,
    pub(super) is_ready: bool,
    /// No further event will come, so only the end of the file ends the reading.
    is_hung_up: bool,
    /// Its last read was of lines too short to be messages.
    is_chatty: bool,
}

impl Process {
    /// `tokens` are for stdin, stdout and stderr.
    pub(super) fn spawn(
        launcher: &Launcher,
        command: &mut Command,
        registry: &Registry,
        tokens: [Token; 3],
    ) -> io::Result<Self> {
        let (tree, Pipes { stdin, stdout, stderr }) = launcher.spawn(command, registry, tokens)?;
        let (stdout, stderr) = (Output::new(stdout), Output::new(stderr));
        Ok(Self { tree, stdin: Some(stdin), stdout, stderr, has_exited: false })
    }

    pub(super) fn id(&self) -> u32 {
        self.tree.id()
    }

    pub(super) fn write(&mut self, bytes: &[u8], registry: &Registry) -> io::Result<usize> {
        self.stdin.as_mut().ok_or(ErrorKind::BrokenPipe)?.write(bytes, registry)
    }

    pub(super) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub(super) fn terminate(&self) {
        self.tree.terminate();
    }

    pub(super) fn kill(&mut self) {
        self.tree.kill();
    }

    /// How the child ended, the first time that it is found to have.
    pub(super) fn poll_exit(&mut self) -> Option<String> {
        if self.has_exited {
            return None;
        }
        self.tree.status().inspect(|_| self.has_exited = true)
    }

    pub(super) fn is_read_out(&self) -> bool {
        let is_read_out = |output: &Output| output.pipe.as_ref().is_none_or(system::is_read_out);
        // Both are asked, since the question ends a wait.
        is_read_out(&self.stdout) & is_read_out(&self.stderr)
    }
}

impl<P: Read> Output<P> {
    fn new(pipe: P) -> Self {
        Self { pipe: Some(pipe), is_ready: false, is_hung_up: false, is_chatty: false }
    }

    pub(super) fn handle_ready(&mut self, event: &Event) {
        self.is_ready = true;
        self.is_hung_up |= event.is_read_closed();
    }

    /// Reads one turn's share. Work goes by the line, so a flood of short lines gets fewer bytes.
    pub(super) fn read_share<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let share = if self.is_chatty { CHATTY_READ_BYTES } else { buffer.len() };
        let bytes = self.read(&mut buffer[..share])?;
        let sample = bytes.get(..CHATTY_READ_BYTES).unwrap_or_default();
        self.is_chatty =
            sample.iter().filter(|&&byte| byte == b'\n').count() > CHATTY_READ_BYTES / 32;
        Some(bytes)
    }

    /// Reads once. `None` if there is nothing to read now, and an empty slice, once, at the end.
    pub(super) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        self.is_ready = false;
        let count = match self.pipe.as_mut()?.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            other => other.unwrap_or(0),
        };
        match count {
            0 => self.pipe = None,
            // After a short read, more comes with an event, which saves the read that would block.
            _ => self.is_ready = count == buffer.len() || self.is_hung_up,
        }
        Some(&buffer[..count])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lines_are_read_in_small_shares_until_they_end() {
        let written = [b"y\n".repeat(2560), vec![b'x'; 3072]].concat();
        let (mut output, mut buffer) = (Output::new(&written[..]), [0; 4096]);
        let shares = std::iter::from_fn(|| output.read_share(&mut buffer).map(<[u8]>::len));
        assert_eq!(shares.collect::<Vec<_>>(), [4096, 1024, 1024, 2048, 0]);
    }
}
