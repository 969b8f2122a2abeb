//! Has glibc keep the memory of a large message for the next one.
//!
//! By default it returns that memory to the kernel, so each large message faults all its pages in
//! anew. The settings that prevent this (see mallopt(3)) also make growing tables leave holes in the
//! heap, 0.6 KiB for each open stream. So they wait until there is a large message.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Only a message starts out this large. Tables start small, and grow through `realloc`.
const LARGE_BYTES: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: TunedSystem = TunedSystem;

struct TunedSystem;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for TunedSystem {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE_BYTES {
            keep_freed_memory(layout.size());
        }
        // SAFETY: `System` asks of its caller what this method does.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`, and the block came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Blocks like this one then come from the heap, which keeps room for two of them free. The limit
/// starts at 4 MiB, and doubles up to 16 MiB only if there are such messages.
#[cold]
fn keep_freed_memory(block_bytes: usize) {
    static LIMIT: AtomicUsize = AtomicUsize::new(0);
    // The limit includes glibc's header.
    let limit = (block_bytes + 4096).clamp(4 << 20, 16 << 20).next_power_of_two();
    if LIMIT.fetch_max(limit, Ordering::Relaxed) < limit {
        // SAFETY: `mallopt` takes no pointer, and glibc holds no lock of its own here.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, limit as libc::c_int);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * limit as libc::c_int);
        }
    }
}
