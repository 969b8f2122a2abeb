//! The console's Ctrl-C, and a named event in place of SIGHUP. Both belong to the whole process, so
//! each goes to every runner that watches for it, as a signal would.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::num::NonZeroU32;
use std::os::windows::io::AsRawHandle;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Wake, Waker};
use std::{iter, ptr, thread};

use mio::Registry;
use windows_sys::Win32::Foundation::ERROR_ALREADY_EXISTS;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_LOGOFF_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, EVENT_MODIFY_STATE, OpenEventW, SetEvent,
};

use super::{Signal, no_such_process};
use crate::windows::{Notice, Watch, check, own};

static PROCESS: Mutex<Process> =
    Mutex::new(Process { watchers: Vec::new(), has_console_handler: false, reload_event: None });

struct Process {
    watchers: Vec<(Signal, Weak<Notice>)>,
    has_console_handler: bool,
    reload_event: Option<Watch>,
}

fn process() -> MutexGuard<'static, Process> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Signals {
    stops: Arc<Notice>,
    hangups: Arc<Notice>,
}

impl Signals {
    pub(crate) fn new(waker: &Waker) -> Self {
        Self { stops: Notice::new(waker), hangups: Notice::new(waker) }
    }

    pub(crate) fn watch(&mut self, signal: Signal, _: &Registry) -> io::Result<()> {
        let mut process = process();
        let notice = Arc::downgrade(match signal {
            Signal::Stop => &self.stops,
            Signal::Hangup => &self.hangups,
            // There are no zombies.
            Signal::ChildEnded => return Ok(()),
        });
        process.watchers.retain(|(_, other)| other.strong_count() > 0 && !other.ptr_eq(&notice));
        process.watchers.push((signal, notice));
        if signal == Signal::Stop && !process.has_console_handler {
            // SAFETY: the handler may run on any thread, at any time.
            check(unsafe { SetConsoleCtrlHandler(Some(handle_console), 1) })?;
            process.has_console_handler = true;
        }
        if signal == Signal::Hangup && process.reload_event.is_none() {
            // Whoever takes the name first must not thereby keep the server from starting.
            match watch_reload_event() {
                Ok(watch) => process.reload_event = Some(watch),
                Err(error) => {
                    log::warn!(error = &*error.to_string(); "reloads cannot be asked for");
                }
            }
        }
        Ok(())
    }

    pub(crate) fn handle_ready(&mut self) {}

    pub(crate) fn pending(&mut self) -> Vec<Signal> {
        let hangups = iter::repeat_n(Signal::Hangup, self.hangups.take().min(1));
        hangups.chain(iter::repeat_n(Signal::Stop, self.stops.take())).collect()
    }
}

/// False if no runner watches for it.
fn deliver(signal: Signal) -> bool {
    let mut is_delivered = false;
    for (_, notice) in process().watchers.iter().filter(|(watched, _)| *watched == signal) {
        if let Some(notice) = notice.upgrade() {
            notice.post();
            is_delivered = true;
        }
    }
    is_delivered
}

/// The system calls this on a new thread. Zero leaves the event its usual meaning.
extern "system" fn handle_console(event: u32) -> i32 {
    // Only a service is told of a log-off, and it is of anyone's.
    if event == CTRL_LOGOFF_EVENT || !deliver(Signal::Stop) {
        return 0;
    }
    if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        return 1;
    }
    // When the window closes or the machine shuts down, the process ends as soon as this returns.
    loop {
        thread::park();
    }
}

struct Hangup;

impl Wake for Hangup {
    fn wake(self: Arc<Self>) {
        deliver(Signal::Hangup);
    }
}

/// It is global, so that a service can be reached from a desktop.
fn event_name(pid: u32) -> Vec<u16> {
    format!("Global\\mcploop-reload-{pid}\0").encode_utf16().collect()
}

/// The default rights let this user and the system set it.
fn watch_reload_event() -> io::Result<Watch> {
    let name = event_name(std::process::id());
    // SAFETY: the name ends in a NUL, and the handle is a new one.
    let event = unsafe { own(CreateEventW(ptr::null(), 0, 0, name.as_ptr())) }?;
    if io::Error::last_os_error().raw_os_error() == Some(ERROR_ALREADY_EXISTS as i32) {
        return Err(io::Error::other("another program has made the event for that"));
    }
    Watch::always(event, Arc::new(Hangup).into())
}

pub(super) fn request_reload(pid: NonZeroU32) -> io::Result<()> {
    let name = event_name(pid.get());
    // SAFETY: the name ends in a NUL, and the handle is a new one.
    match unsafe { own(OpenEventW(EVENT_MODIFY_STATE, 0, name.as_ptr())) } {
        // SAFETY: the handle is open.
        Ok(event) => check(unsafe { SetEvent(event.as_raw_handle()) }),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(no_such_process()),
        Err(error) => Err(error),
    }
}
