//! Blocking handlers, on the blocking pool of the loop's runtime.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use mcploop_core::{Caller, Job};
use tokio::runtime::Handle;

/// A call has room for one waiter, so of two threads that share a caller, one may not be woken.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// What the job spawns or blocks on goes to `program`.
pub(crate) fn start(job: Job, program: Handle) {
    tokio::task::spawn_blocking(move || {
        let _entered = program.enter();
        job.waiting_with(block_until_writable).run();
    });
}

struct Parked(Thread);

impl Wake for Parked {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Not tokio's `block_on`: a handler may lend its caller to a thread that is on no runtime.
fn block_until_writable(caller: &Caller) {
    let waker = Waker::from(Arc::new(Parked(thread::current())));
    let (mut writable, mut task) = (pin!(caller.writable()), Context::from_waker(&waker));
    while writable.as_mut().poll(&mut task).is_pending() {
        thread::park_timeout(LOOK_AGAIN);
    }
}
