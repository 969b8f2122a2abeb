//! Has glibc keep the memory of a large message for the next one.
//!
//! By default it returns that memory to the kernel, so each large message faults all its pages in
//! anew. The settings that prevent this (see mallopt(3)) also make growing tables leave holes in the
//! heap, 0.6 KiB for each open stream. So they wait until there is a large message.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;

/// Only a message starts out this large. Tables start small, and grow through `realloc`.
const LARGE_BYTES: usize = 128 << 10;

#[global_allocator]
static ALLOCATOR: TunedSystem = TunedSystem;

struct TunedSystem;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for TunedSystem {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE_BYTES {
            keep_freed_memory();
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

/// Blocks of up to 4 MiB then come from the heap, which keeps up to 8 MiB free.
#[cold]
fn keep_freed_memory() {
    static DONE: Once = Once::new();
    // SAFETY: `mallopt` takes no pointer, and glibc holds no lock of its own here.
    DONE.call_once(|| unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    });
}
