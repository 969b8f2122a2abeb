//! An allocator that counts the bytes of each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy)]
pub struct Tally {
    pub live: isize,
    pub peak: isize,
    pub total: usize,
}

const NOTHING: Tally = Tally { live: 0, peak: 0, total: 0 };

thread_local!(static TALLY: Cell<Tally> = const { Cell::new(NOTHING) });

struct Counting;

fn count(bytes: isize) {
    let Tally { live, peak, total } = TALLY.get();
    let total = total + bytes.max(0).unsigned_abs();
    TALLY.set(Tally { live: live + bytes, peak: peak.max(live + bytes), total });
}

#[allow(unsafe_code)]
// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: the caller's conditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: the caller's conditions are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `code` allocates.
pub fn tally(code: impl FnOnce()) -> Tally {
    TALLY.set(NOTHING);
    code();
    TALLY.get()
}
