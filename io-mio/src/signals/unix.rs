//! SIGINT, SIGTERM, SIGHUP and SIGCHLD.

use std::io;
use std::num::NonZeroU32;
use std::task::Waker;

use mio::Registry;
use rustix::io::Errno;
use rustix::process::{Pid, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::{Signal, no_such_process};

pub(crate) struct Signals {
    watched: Option<signal_hook_mio::v1_0::Signals>,
    is_ready: bool,
}

impl Signals {
    pub(crate) fn new(_: &Waker) -> Self {
        Self { watched: None, is_ready: false }
    }

    pub(crate) fn watch(&mut self, signal: Signal, registry: &Registry) -> io::Result<()> {
        let numbers: &[i32] = match signal {
            Signal::Stop => &[SIGINT, SIGTERM],
            Signal::Hangup => &[SIGHUP],
            Signal::ChildEnded => &[SIGCHLD],
        };
        if let Some(signals) = &self.watched {
            return numbers.iter().try_for_each(|&number| signals.add_signal(number));
        }
        let signals = self.watched.insert(signal_hook_mio::v1_0::Signals::new(numbers)?);
        registry.register(signals, crate::runner::SIGNALS_TOKEN, mio::Interest::READABLE)
    }

    pub(crate) fn handle_ready(&mut self) {
        self.is_ready = true;
    }

    pub(crate) fn pending(&mut self) -> Vec<Signal> {
        if !std::mem::take(&mut self.is_ready) {
            return Vec::new();
        }
        let numbers = self.watched.iter_mut().flat_map(|signals| signals.pending());
        let signal = |number| match number {
            SIGHUP => Signal::Hangup,
            SIGCHLD => Signal::ChildEnded,
            _ => Signal::Stop,
        };
        numbers.map(signal).collect()
    }
}

pub(super) fn request_reload(pid: NonZeroU32) -> io::Result<()> {
    // A negative number would mean a whole group.
    let pid = i32::try_from(pid.get()).ok().and_then(Pid::from_raw).ok_or_else(no_such_process)?;
    kill_process(pid, rustix::process::Signal::HUP)
        .map_err(|error| if error == Errno::SRCH { no_such_process() } else { error.into() })
}
