//! Processes on Windows: a child and all that it starts are in a job object, and its pipes are
//! named ones, since only those can be polled.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr;
use std::sync::Arc;
use std::task::Waker;

use mio::windows::NamedPipe;
use mio::{Interest, Registry, Token};
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, RtlNtStatusToDosError};
use windows_sys::Win32::System::IO::CancelIoEx;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::Pipes;
use crate::windows::{Notice, Watch, check, own};

/// mio copies all that it is given, however little the child reads.
const WRITE_BYTES: usize = 64 * 1024;
/// The exit code of a process that we end. Its customer bit is set, so Windows has no use for it.
const KILLED: u32 = 0xE000_0009;

// `std` does not give out a child's first thread, which `ResumeThread` would need. Looking for it
// means a snapshot of every thread of the machine.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

pub(crate) struct Launcher {
    exits: Arc<Notice>,
}

impl Launcher {
    pub(crate) fn new(_: &Registry, _: Token, waker: &Waker) -> io::Result<Self> {
        Ok(Self { exits: Notice::new(waker) })
    }

    /// A child gets a console of its own that has no window, so our Ctrl-C does not reach it. It
    /// waits to be put in its job, or something that it starts at once would be outside.
    pub(crate) fn prepare(&self, command: &mut Command) {
        command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED);
    }

    pub(super) fn spawn(
        &self,
        command: &mut Command,
        registry: &Registry,
        tokens: [Token; 3],
    ) -> io::Result<(Tree, Pipes)> {
        let job = new_job()?;
        let (stdin, their_stdin) = pipe(registry, tokens[0])?;
        let (stdout, their_stdout) = pipe(registry, tokens[1])?;
        let (stderr, their_stderr) = pipe(registry, tokens[2])?;
        let spawned = command.stdin(their_stdin).stdout(their_stdout).stderr(their_stderr).spawn();
        // No pipe could end while the command held the child's side of it.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = spawned?;
        let started = start_in(&job, &child).and_then(|()| {
            Watch::once(child.as_handle().try_clone_to_owned()?, self.exits.clone().into())
        });
        let _exit = started.inspect_err(|_| drop(child.kill()))?;
        let stdin = Sender { pipe: stdin, job: job.clone() };
        let pipes = Pipes { stdin, stdout: Receiver(stdout), stderr: Receiver(stderr) };
        Ok((Tree { child, job, _exit }, pipes))
    }

    pub(crate) fn handle_ready(&mut self) {}

    pub(crate) fn has_exits(&self) -> bool {
        self.exits.is_posted()
    }

    pub(crate) fn take_exits(&mut self) -> bool {
        self.exits.take() > 0
    }
}

/// Its processes end when its handle is closed, which the system does if this process is killed.
#[derive(Debug)]
struct Job(OwnedHandle);

impl Job {
    fn kill(&self) {
        // SAFETY: the handle is open. With all rights to the job, the call does not fail.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) };
    }
}

fn new_job() -> io::Result<Arc<Job>> {
    // SAFETY: both pointers may be null, and the handle is a new one.
    let job = unsafe { own(CreateJobObjectW(ptr::null(), ptr::null())) }?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    // Without the second, a child that crashes would wait for someone to close a dialog.
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: `limits` is of that class and size.
    check(unsafe {
        SetInformationJobObject(job.as_raw_handle(), class, ptr::from_ref(&limits).cast(), size)
    })?;
    Ok(Arc::new(Job(job)))
}

fn start_in(job: &Job, child: &Child) -> io::Result<()> {
    // SAFETY: both handles are open, and no call takes a pointer.
    unsafe {
        check(AssignProcessToJobObject(job.0.as_raw_handle(), child.as_raw_handle()))?;
        match NtResumeProcess(child.as_raw_handle()) {
            0.. => Ok(()),
            status => Err(io::Error::from_raw_os_error(RtlNtStatusToDosError(status) as i32)),
        }
    }
}

/// Our side, and the child's, which blocks as programs expect. A pipe takes one client, so if
/// another process gets to it first, this fails.
fn pipe(registry: &Registry, token: Token) -> io::Result<(NamedPipe, File)> {
    let number = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    let name = format!(r"\\.\pipe\mcploop-{}-{number:016x}", std::process::id());
    let mut ours = NamedPipe::new(&name)?;
    let theirs = File::options().read(true).write(true).open(&name)?;
    registry.register(&mut ours, token, Interest::READABLE | Interest::WRITABLE)?;
    Ok((ours, theirs))
}

#[derive(Debug)]
pub(super) struct Tree {
    child: Child,
    job: Arc<Job>,
    _exit: Watch,
}

impl Tree {
    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    /// There is no way to ask, short of the end of stdin, which has been tried.
    pub(super) fn terminate(&self) {
        self.job.kill();
    }

    pub(super) fn kill(&mut self) {
        self.job.kill();
    }

    pub(super) fn status(&mut self) -> Option<String> {
        let status = self.child.try_wait().transpose()?;
        // Its pipes are read out next, which has no end while something that it started writes.
        self.job.kill();
        Some(match status.ok().and_then(|status| status.code()) {
            Some(code) if code.cast_unsigned() == KILLED => "a forced stop".into(),
            // These are looked up by their hexadecimal form, such as 0xc0000005.
            Some(code @ ..-1) => format!("exit code {code:#x}"),
            Some(code) => format!("exit code {code}"),
            None => "an unknown status".into(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Sender {
    pipe: NamedPipe,
    job: Arc<Job>,
}

impl Sender {
    pub(super) fn write(&mut self, bytes: &[u8], _: &Registry) -> io::Result<usize> {
        self.pipe.write(&bytes[..bytes.len().min(WRITE_BYTES)]).or_else(|error| {
            // An error would fail the calls whose answers are still on their way through mio. The
            // exit is reported after those.
            if error.kind() != ErrorKind::WouldBlock {
                self.job.kill();
            }
            Ok(0)
        })
    }
}

#[derive(Debug)]
pub(crate) struct Receiver(NamedPipe);

impl Read for Receiver {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A write of no bytes reads like the end of the pipe, but only the end does so twice.
        match self.0.read(buffer)? {
            0 => self.0.read(buffer),
            count => Ok(count),
        }
    }
}

/// mio has a read under way, whose outcome only a later poll brings. If that read has to wait, the
/// pipe is empty, and cancelling it ends the reading.
pub(super) fn is_read_out(pipe: &Receiver) -> bool {
    // SAFETY: the handle is open. This fails only if the read is complete.
    unsafe { CancelIoEx(pipe.0.as_raw_handle(), ptr::null()) };
    false
}
