//! What threads share. A target without compare-and-swap, such as a Cortex-M0, has none of this in
//! `alloc` or `core`, and gets the same from `portable-atomic`.

#[cfg(target_has_atomic = "ptr")]
pub(crate) use alloc::sync::Arc;
#[cfg(all(feature = "app", target_has_atomic = "ptr"))]
pub(crate) use core::sync::atomic::{AtomicBool, AtomicUsize};

#[cfg(all(feature = "app", target_has_atomic = "ptr"))]
pub(crate) use crossbeam_queue::SegQueue as Queue;
#[cfg(all(feature = "app", not(target_has_atomic = "ptr")))]
pub(crate) use portable_atomic::{AtomicBool, AtomicUsize};
#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use portable_atomic_util::Arc;

#[cfg(all(feature = "app", not(target_has_atomic = "ptr")))]
pub(crate) use self::portable::Queue;

#[cfg(all(feature = "app", not(target_has_atomic = "ptr")))]
mod portable {
    use concurrent_queue::ConcurrentQueue;

    /// It has no bound and is never closed, so a push cannot fail.
    #[derive(Debug)]
    pub(crate) struct Queue<T>(ConcurrentQueue<T>);

    impl<T> Default for Queue<T> {
        fn default() -> Self {
            Self(ConcurrentQueue::unbounded())
        }
    }

    impl<T> Queue<T> {
        pub(crate) fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        pub(crate) fn push(&self, value: T) {
            let _ = self.0.push(value);
        }

        pub(crate) fn pop(&self) -> Option<T> {
            self.0.pop().ok()
        }
    }
}
