//! Processes on Unix: a child leads a process group, and SIGCHLD says that one has ended.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::task::Waker;

pub(super) use mio::unix::pipe::Receiver;
use mio::{Interest, Registry, Token};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, getrlimit, kill_process_group, setrlimit,
    waitid,
};
use signal_hook_mio::v1_0::Signals;

use super::Pipes;

pub(crate) struct Launcher {
    /// This process's limit at the start, which every child gets.
    descriptors: Rlimit,
    exits: Signals,
    has_exits: bool,
}

impl Launcher {
    pub(crate) fn new(registry: &Registry, token: Token, _: &Waker) -> io::Result<Self> {
        let mut exits = Signals::new([signal_hook::consts::SIGCHLD])?;
        registry.register(&mut exits, token, Interest::READABLE)?;
        Ok(Self { descriptors: getrlimit(Resource::Nofile), exits, has_exits: false })
    }

    pub(crate) fn prepare(&self, command: &mut Command) {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        start_clean(command, self.descriptors);
    }

    pub(super) fn spawn(
        &self,
        command: &mut Command,
        registry: &Registry,
        tokens: [Token; 3],
    ) -> io::Result<(Tree, Pipes)> {
        let mut tree = Tree(command.spawn()?);
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (tree.0.stdin.take(), tree.0.stdout.take(), tree.0.stderr.take())
        else {
            return Err(io::Error::other("the command was not prepared"));
        };
        let stdin = Sender { pipe: stdin.into(), token: tokens[0], is_polled: false };
        stdin.pipe.set_nonblocking(true)?;
        let (mut stdout, mut stderr) = (Receiver::from(stdout), Receiver::from(stderr));
        for (pipe, token) in [(&mut stdout, tokens[1]), (&mut stderr, tokens[2])] {
            pipe.set_nonblocking(true)?;
            registry.register(pipe, token, Interest::READABLE)?;
        }
        Ok((tree, Pipes { stdin, stdout, stderr }))
    }

    pub(crate) fn handle_ready(&mut self) {
        self.exits.pending().for_each(drop);
        self.has_exits = true;
    }

    pub(crate) fn has_exits(&self) -> bool {
        self.has_exits
    }

    pub(crate) fn take_exits(&mut self) -> bool {
        std::mem::take(&mut self.has_exits)
    }
}

/// A raised limit of `descriptors` would break programs that use `select`, and slow those that
/// close every descriptor.
#[allow(unsafe_code)]
fn start_clean(command: &mut Command, descriptors: Rlimit) {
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

/// A child and its group. It is reaped only when this is dropped. Until then it stays a zombie, so
/// the number of its group cannot go to another.
#[derive(Debug)]
pub(super) struct Tree(Child);

impl Tree {
    pub(super) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(super) fn terminate(&self) {
        // This fails only if the group is empty.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::TERM);
    }

    pub(super) fn kill(&mut self) {
        // Each fails only if there is nothing left to end. The child may have left its group.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.kill();
    }

    pub(super) fn status(&mut self) -> Option<String> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.0)), options).transpose()?;
        Some(match status.map(|it| (it.exit_status(), it.terminating_signal())) {
            Ok((Some(code), _)) => format!("exit code {code}"),
            Ok((_, Some(signal))) => format!("signal {signal}"),
            _ => "an unknown status".into(),
        })
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub(super) struct Sender {
    pipe: mio::unix::pipe::Sender,
    token: Token,
    /// It is polled only while it is full, or the child's every read would wake the loop.
    is_polled: bool,
}

impl Sender {
    pub(super) fn write(&mut self, bytes: &[u8], registry: &Registry) -> io::Result<usize> {
        let pipe = &mut self.pipe;
        let count = match pipe.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            other => other?,
        };
        match (count < bytes.len(), self.is_polled) {
            (true, false) => registry.register(pipe, self.token, Interest::WRITABLE)?,
            // A short write need not mean a full pipe. Registering again reports any room.
            (true, true) => registry.reregister(pipe, self.token, Interest::WRITABLE)?,
            (false, true) => registry.deregister(pipe)?,
            (false, false) => {}
        }
        self.is_polled = count < bytes.len();
        Ok(count)
    }
}

/// A read that would block has already said so.
pub(super) fn is_read_out(_: &Receiver) -> bool {
    true
}
