//! The standard streams, used without blocking.
//!
//! They are shared with the parent and often with a shell, so setting `O_NONBLOCK` on them would
//! break those. On Linux a pipe or terminal is opened anew, which gives it flags of its own.
//! Otherwise each call is preceded by a `poll` that does not wait.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::event::{PollFd, PollFlags, Timespec};

/// What a pipe that polls as writable takes without blocking: `PIPE_BUF`.
const SAFE_WRITE: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

#[derive(Debug)]
pub(crate) struct SharedStream {
    file: File,
    may_block: bool,
}

impl SharedStream {
    pub(crate) fn reader(fd: BorrowedFd<'_>) -> io::Result<Self> {
        let file = File::from(fd.try_clone_to_owned()?);
        Ok(Self { may_block: !file.metadata()?.is_file(), file })
    }

    pub(crate) fn writer(fd: BorrowedFd<'_>) -> io::Result<Self> {
        use rustix::fs::{Mode, OFlags};
        let shared = Self::reader(fd)?;
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        if cfg!(target_os = "linux")
            && shared.may_block
            && let Ok(own) =
                rustix::fs::open(format!("/proc/self/fd/{}", fd.as_raw_fd()), flags, Mode::empty())
        {
            return Ok(Self { file: own.into(), may_block: false });
        }
        Ok(shared)
    }

    /// Files and `/dev/null` cannot be registered, and need not be: they are always ready.
    pub(crate) fn register(
        &self,
        registry: &Registry,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        let registered = registry.register(&mut SourceFd(&self.file.as_raw_fd()), token, interest);
        registered.or_else(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput => Ok(()),
            _ => Err(error),
        })
    }

    /// Closing is not enough, since the original descriptor stays open.
    pub(crate) fn deregister(&self, registry: &Registry) {
        let _ = registry.deregister(&mut SourceFd(&self.file.as_raw_fd()));
    }

    fn check_ready(&self, flags: PollFlags) -> io::Result<()> {
        let mut fds = [PollFd::from_borrowed_fd(self.file.as_fd(), flags)];
        if self.may_block && rustix::event::poll(&mut fds, Some(&Timespec::default()))? == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(())
    }
}

impl Read for SharedStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.check_ready(PollFlags::IN)?;
        self.file.read(buffer)
    }
}

impl Write for SharedStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check_ready(PollFlags::OUT)?;
        self.file.write(if self.may_block { &bytes[..bytes.len().min(SAFE_WRITE)] } else { bytes })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
