//! One child process and its pipes.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use mio::event::Event;
use mio::unix::pipe::{Receiver, Sender};
use mio::{Interest, Registry, Token};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process_group, setrlimit, waitid,
};

const CHATTY_READ_BYTES: usize = 1024;

/// Sets a command up, once, for every child that it will start. A raised limit of `descriptors`
/// would break programs that use `select`, and slow those that close every descriptor.
#[allow(unsafe_code)]
pub(super) fn prepare(command: &mut Command, descriptors: Rlimit) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(any(target_os = "linux", target_os = "freebsd"))]
    let parent = rustix::process::getpid();
    let reset = move || {
        leave_terminal()?;
        setrlimit(Resource::Nofile, descriptors)?;
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if rustix::process::getppid() != Some(parent) {
                return Err(rustix::io::Errno::SRCH.into());
            }
        }
        // `exec` keeps ignored and blocked signals as they are, and a child must heed SIGTERM.
        let mut none = std::mem::MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initializes the set before it is read, and no handler is installed.
        // The numbers of signals that cannot be changed only make `signal` fail.
        unsafe {
            for number in 1..32 {
                libc::signal(number, libc::SIG_DFL);
            }
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe system calls. It takes no lock, and does
    // not allocate.
    unsafe { command.pre_exec(reset) };
}

/// Gives this process a session, and so a group, of its own. In a mere background group, a prompt
/// on `/dev/tty` would stop it for good. With no terminal the prompt fails, and can say so.
#[allow(unsafe_code)]
fn leave_terminal() -> io::Result<()> {
    // SAFETY: none of these calls takes a pointer.
    unsafe {
        if libc::getpgrp() == libc::getpid() {
            // The host's command has made it a group's leader, which may not start a session.
            libc::setpgid(0, libc::getpgid(libc::getppid()));
        }
        if libc::setsid() < 0 && libc::getsid(0) != libc::getpid() {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// A child that is killed, with its group, and reaped when this is dropped. Until then it stays a
/// zombie, so the number of its group cannot go to another.
#[derive(Debug)]
struct Leader(Child);

impl Drop for Leader {
    fn drop(&mut self) {
        // Each fails only if there is nothing left to end. The child may have left its group.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub(super) struct Process {
    leader: Leader,
    stdin: Option<Sender>,
    stdin_token: Token,
    /// Stdin is polled only while it is full, or the child's every read would wake the loop.
    is_stdin_polled: bool,
    pub(super) stdout: Output,
    pub(super) stderr: Output,
    has_exited: bool,
}

#[derive(Debug)]
pub(super) struct Output {
    pipe: Option<Receiver>,
    pub(super) is_ready: bool,
    /// No further event will come, so only the end of the file ends the reading.
    is_hung_up: bool,
    /// Its last read was of lines too short to be messages.
    is_chatty: bool,
}

impl Process {
    /// `tokens` are for stdin, stdout and stderr.
    pub(super) fn spawn(
        command: &mut Command,
        registry: &Registry,
        tokens: [Token; 3],
    ) -> io::Result<Self> {
        let mut leader = Leader(command.spawn()?);
        let stdin = leader.0.stdin.take().map(Sender::from);
        if let Some(pipe) = &stdin {
            pipe.set_nonblocking(true)?;
        }
        Ok(Self {
            stdin,
            stdin_token: tokens[0],
            is_stdin_polled: false,
            stdout: Output::new(leader.0.stdout.take().map(Into::into), registry, tokens[1])?,
            stderr: Output::new(leader.0.stderr.take().map(Into::into), registry, tokens[2])?,
            has_exited: false,
            leader,
        })
    }

    pub(super) fn id(&self) -> u32 {
        self.leader.0.id()
    }

    /// Writes what fits. If that is not all, an event will say when there is room.
    pub(super) fn write(&mut self, bytes: &[u8], registry: &Registry) -> io::Result<usize> {
        let stdin = self.stdin.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        let count = match stdin.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            other => other?,
        };
        match (count < bytes.len(), self.is_stdin_polled) {
            (true, false) => registry.register(stdin, self.stdin_token, Interest::WRITABLE)?,
            // A short write need not mean a full pipe. Registering again reports any room.
            (true, true) => registry.reregister(stdin, self.stdin_token, Interest::WRITABLE)?,
            (false, true) => registry.deregister(stdin)?,
            (false, false) => {}
        }
        self.is_stdin_polled = count < bytes.len();
        Ok(count)
    }

    pub(super) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub(super) fn terminate(&self) {
        // This fails only if the group is empty.
        let _ = kill_process_group(Pid::from_child(&self.leader.0), Signal::TERM);
    }

    pub(super) fn kill(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.leader.0), Signal::KILL);
        let _ = self.leader.0.kill();
    }

    /// How the child ended, the first time that it is found to have. It is not reaped.
    pub(super) fn poll_exit(&mut self) -> Option<String> {
        if self.has_exited {
            return None;
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.leader.0)), options).transpose()?;
        self.has_exited = true;
        Some(match status.map(|it| (it.exit_status(), it.terminating_signal())) {
            Ok((Some(code), _)) => format!("exit code {code}"),
            Ok((_, Some(signal))) => format!("signal {signal}"),
            _ => "an unknown status".into(),
        })
    }
}

impl Output {
    fn new(mut pipe: Option<Receiver>, registry: &Registry, token: Token) -> io::Result<Self> {
        if let Some(pipe) = &mut pipe {
            pipe.set_nonblocking(true)?;
            registry.register(pipe, token, Interest::READABLE)?;
        }
        Ok(Self { pipe, is_ready: false, is_hung_up: false, is_chatty: false })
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
            // A short read has emptied the pipe, which saves the read that would say so.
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
        let (mut sender, receiver) = mio::unix::pipe::new().unwrap();
        let poll = mio::Poll::new().unwrap();
        let mut output = Output::new(Some(receiver), poll.registry(), Token(0)).unwrap();
        sender.write_all(&[b"y\n".repeat(2560), vec![b'x'; 3072]].concat()).unwrap();
        let mut buffer = [0; 4096];
        let shares = std::iter::from_fn(|| output.read_share(&mut buffer).map(<[u8]>::len));
        assert_eq!(shares.collect::<Vec<_>>(), [4096, 1024, 1024, 2048]);
    }
}
