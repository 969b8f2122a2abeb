//! Reads files again on SIGHUP. A file can hang, so that happens off the loop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use mcploop_mio::{Endpoint, Handle};

/// As the main thread has, since the parsers recurse.
const STACK_BYTES: usize = 8 << 20;

/// What was read, to be applied on the loop.
pub type Change = Box<dyn FnOnce(&mut Endpoint) + Send>;
/// Reads a part's files. An error says why nothing changes.
pub type Read = Box<dyn FnMut() -> Result<Change, String> + Send>;

/// Reloads one part of the set-up. Each has its own, so that a config file which is broken or
/// hangs does not keep a token from being revoked.
#[derive(Clone)]
pub struct Reloader {
    /// What the log calls the part, such as `the servers`.
    part: &'static str,
    runner: Handle,
    state: Arc<Mutex<State>>,
}

struct State {
    /// A thread has taken it, while there is one.
    read: Option<Read>,
    /// The files may have changed since the last reading began.
    is_wanted: bool,
}

impl Reloader {
    pub fn new(part: &'static str, runner: Handle, read: Read) -> Self {
        let state = State { read: Some(read), is_wanted: false };
        Self { part, runner, state: Arc::new(Mutex::new(state)) }
    }

    /// Never waits for a file. All that come during a reading make for one more after it.
    pub fn request(&self) {
        let mut state = self.lock();
        let was_wanted = std::mem::replace(&mut state.is_wanted, true);
        if was_wanted || state.read.is_none() {
            return log::info!("still reading {}; they will be read again after that", self.part);
        }
        let (reloader, builder) = (self.clone(), thread::Builder::new().stack_size(STACK_BYTES));
        if let Err(error) = builder.name("mcploop-reload".into()).spawn(move || reloader.work()) {
            state.is_wanted = false;
            log_failure(self.part, &format!("cannot start a thread: {error}"));
        }
    }

    /// Nobody joins this thread, so a stop does not wait for it.
    fn work(&self) {
        let mut state = self.lock();
        let Some(mut read) = state.read.take() else { return };
        while std::mem::take(&mut state.is_wanted) {
            drop(state);
            let outcome = catch_unwind(AssertUnwindSafe(&mut read));
            let (part, outcome) = (self.part, outcome.unwrap_or_else(|_| Err("a panic".into())));
            state = self.lock();
            self.runner.run_on_loop(move |endpoint| match outcome {
                _ if endpoint.is_draining() => log_ignored(),
                Ok(change) => change(endpoint),
                Err(why) => log_failure(part, &why),
            });
        }
        state.read = Some(read);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What SIGHUP does, on the loop.
pub fn request_all(reloaders: &[Reloader], endpoint: &Endpoint) {
    if endpoint.is_draining() {
        return log_ignored();
    }
    if reloaders.is_empty() {
        log::info!("reloaded");
    }
    for reloader in reloaders {
        reloader.request();
    }
}

fn log_ignored() {
    log::info!("the reload is ignored, since a stop has begun");
}

fn log_failure(part: &str, why: &str) {
    log::error!(error = why; "reload failed; {part} stay as they were");
}
