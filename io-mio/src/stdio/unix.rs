//! On Unix the standard streams are shared with the parent and often with a shell, so setting
//! `O_NONBLOCK` on them would break those. On Linux a pipe or terminal is opened anew, which gives it
//! flags of its own. Otherwise each call is preceded by a `poll` that does not wait.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::task::Waker;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};

/// What a pipe that polls as writable takes without blocking: `PIPE_BUF`.
const SAFE_WRITE: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(crate) type Reader = SharedStream;
pub(crate) type Writer = SharedStream;

#[derive(Debug)]
pub(crate) struct SharedStream {
    file: File,
    may_block: bool,
    interest: Interest,
}

impl SharedStream {
    pub(crate) fn for_reading(stream: impl AsFd) -> io::Result<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        Ok(Self { may_block: !file.metadata()?.is_file(), file, interest: Interest::READABLE })
    }

    pub(crate) fn for_writing(stream: impl AsFd) -> io::Result<Self> {
        let shared = Self { interest: Interest::WRITABLE, ..Self::for_reading(&stream)? };
        let path = format!("/proc/self/fd/{}", stream.as_fd().as_raw_fd());
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        if cfg!(target_os = "linux")
            && shared.may_block
            && let Ok(own) = rustix::fs::open(path, flags, Mode::empty())
        {
            return Ok(Self { file: own.into(), may_block: false, ..shared });
        }
        Ok(shared)
    }

    /// Files and `/dev/null` cannot be registered, and need not be: they are always ready.
    pub(crate) fn register(&self, registry: &Registry, token: Token, _: &Waker) -> io::Result<()> {
        let source = &mut SourceFd(&self.file.as_raw_fd());
        registry.register(source, token, self.interest).or_else(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput => Ok(()),
            _ => Err(error),
        })
    }

    /// Closing is not enough, since the original descriptor stays open.
    pub(crate) fn deregister(&self, registry: &Registry) {
        let _ = registry.deregister(&mut SourceFd(&self.file.as_raw_fd()));
    }

    pub(crate) fn take_news(&self) -> bool {
        false
    }

    fn check_ready(&self, flags: PollFlags) -> io::Result<()> {
        let mut fds = [PollFd::from_borrowed_fd(self.file.as_fd(), flags)];
        if self.may_block && rustix::event::poll(&mut fds, Some(&Timespec::default()))? == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(())
    }

    /// Whether the other end is closed.
    pub(crate) fn is_hung_up(&self) -> bool {
        let mut fds = [PollFd::from_borrowed_fd(self.file.as_fd(), PollFlags::OUT)];
        rustix::event::poll(&mut fds, Some(&Timespec::default())).is_ok()
            && fds[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.check_ready(PollFlags::IN)?;
        self.file.read(buffer)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check_ready(PollFlags::OUT)?;
        self.file.write(if self.may_block { &bytes[..bytes.len().min(SAFE_WRITE)] } else { bytes })
    }

    /// A write that would block has met a full stream, so nobody waits for it.
    pub(crate) fn waiter(&self) -> impl FnOnce() -> bool + use<> {
        || false
    }
}
