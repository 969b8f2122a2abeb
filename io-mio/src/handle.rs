//! Waking and stopping the loop from other threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Wake;

use mcploop_core::Endpoint;
use mio::{Registry, Token};

use crate::mailbox::Mailbox;

type Task = Box<dyn FnOnce(&mut Endpoint) + Send>;

const ASLEEP: u8 = 0;
const AWAKE: u8 = 1;
const WOKEN: u8 = 2;

/// How soon the loop has been asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Gracefully = 1,
    Now = 2,
}

/// What other threads may do to the loop: wake it, give it a task, and ask it to stop.
#[derive(Debug)]
pub(crate) struct LoopControl {
    waker: mio::Waker,
    state: AtomicU8,
    stop: AtomicU8,
    pub(crate) tasks: Mailbox<Task>,
}

impl LoopControl {
    pub(crate) fn new(registry: &Registry, token: Token) -> io::Result<Arc<Self>> {
        let waker = mio::Waker::new(registry, token)?;
        Ok(Arc::new(Self { waker, state: ASLEEP.into(), stop: 0.into(), tasks: Mailbox::new() }))
    }

    pub(crate) fn begin_turn(&self) {
        self.state.swap(AWAKE, SeqCst);
    }

    /// Whether the loop was woken during the turn, so that another is needed.
    pub(crate) fn end_turn(&self) -> bool {
        self.state.swap(ASLEEP, SeqCst) == WOKEN
    }

    pub(crate) fn request_stop(&self, stop: Stop) {
        self.stop.fetch_max(stop as u8, SeqCst);
        self.wake_loop();
    }

    pub(crate) fn requested_stop(&self) -> Option<Stop> {
        let requested = self.stop.load(SeqCst);
        [Stop::Gracefully, Stop::Now].into_iter().find(|&stop| stop as u8 == requested)
    }

    /// Makes a system call only if the loop may be asleep.
    fn wake_loop(&self) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            // It fails only if the loop is gone, and then there is nobody to wake.
            let _ = self.waker.wake();
        }
    }
}

impl Wake for LoopControl {
    fn wake(self: Arc<Self>) {
        self.wake_loop();
    }
}

/// Stops a [`Runner`](crate::Runner), or reaches its endpoint, from any thread.
#[derive(Clone, Debug)]
pub struct Handle(pub(crate) Arc<LoopControl>);

impl Handle {
    /// Stops gracefully: new calls are refused, running ones have
    /// [`Limits::drain_timeout`](crate::Limits) to finish, and each session is closed once.
    pub fn shut_down(&self) {
        self.0.request_stop(Stop::Gracefully);
    }

    /// Stops without waiting for calls or clean-ups.
    pub fn shut_down_now(&self) {
        self.0.request_stop(Stop::Now);
    }

    /// Runs `task` in the loop's next turn, after those that were given before it. So a thread can
    /// read new tokens from a file, say, and only setting them happens on the loop.
    pub fn run_on_loop(&self, task: impl FnOnce(&mut Endpoint) + Send + 'static) {
        self.0.tasks.put(Box::new(task));
        self.0.wake_loop();
    }
}
