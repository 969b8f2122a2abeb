//! A heap of a fixed size, which notes how much of it was ever needed.
//!
//! It takes the lowest gap that fits, which keeps what lives long together at the bottom.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use embedded_alloc::LlffHeap;

#[global_allocator]
static HEAP: Heap =
    Heap { blocks: LlffHeap::empty(), start: AtomicUsize::new(0), top: AtomicUsize::new(0) };

struct Heap {
    blocks: LlffHeap,
    start: AtomicUsize,
    /// The highest address at which a block has ended.
    top: AtomicUsize,
}

/// Gives the heap its memory, before anything allocates.
///
/// # Safety
/// It is called once, and nothing else ever uses `memory`.
pub unsafe fn init(memory: *mut [MaybeUninit<u8>]) {
    let start = memory.expose_provenance();
    HEAP.start.store(start, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { HEAP.blocks.init(start, memory.len()) }
}

/// The smallest heap that would have been enough so far, gaps between blocks included.
pub fn peak() -> usize {
    HEAP.top.load(Relaxed).saturating_sub(HEAP.start.load(Relaxed))
}

// SAFETY: both methods only pass their arguments on to another allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { self.blocks.alloc(layout) };
        // No interrupt allocates, so nothing comes between the load and the store.
        self.top.store(self.top.load(Relaxed).max(block.addr() + layout.size()), Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.blocks.dealloc(block, layout) }
    }
}
