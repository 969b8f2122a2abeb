//! What other threads leave for the loop.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};

/// The loop looks in every turn, so a look at an empty one takes no lock.
pub(crate) struct Mailbox<T> {
    items: Mutex<Vec<T>>,
    has_items: AtomicBool,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self { items: Mutex::new(Vec::new()), has_items: false.into() }
    }

    /// The caller wakes the loop afterwards.
    pub(crate) fn put(&self, item: T) {
        self.items.lock().unwrap_or_else(PoisonError::into_inner).push(item);
        self.has_items.store(true, SeqCst);
    }

    /// In the order in which they came.
    pub(crate) fn take(&self) -> Vec<T> {
        if !self.has_items.load(SeqCst) {
            return Vec::new();
        }
        self.has_items.store(false, SeqCst);
        std::mem::take(&mut self.items.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> fmt::Debug for Mailbox<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Mailbox")
    }
}
