//! Keeps the memory of a large message for the next one, and gives it back when none follows.
//!
//! Each large block is a mapping of its own, so it grows without being copied, and nothing small can
//! pin it. But a new mapping faults all its pages in, and unmapping 64 MiB takes over 5 ms. So freed
//! blocks become *spares*. They serve the next messages, and the loop has [`tidy`] free those that go
//! unused, a few MiB between two turns.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
/// From this size on a block is mapped, unless the heap has the room.
const LARGE_BYTES: usize = 32 << 10;
/// A spare of this size is not left to age. It would double the peak of a message that cannot use it.
const HUGE_BYTES: usize = 16 * MIB;
/// A block up to this size is copied to grow, if that saves the faults of new pages.
const MOST_COPIED_BYTES: usize = 4 * MIB;
/// Spares of this much in all are not worth waking the loop for.
const FEW_BYTES: usize = 6 * MIB;
/// Past either, a block is freed by whoever lets go of it.
const MOST_SPARE_BYTES: usize = 128 * MIB;
const MOST_SPARES: usize = 256;
/// A block that shrinks by this much is worth trimming the heap for.
const TRIMMED_SHRINK_BYTES: usize = 6 * MIB;
const SPARE_AGE: Duration = Duration::from_secs(1);
/// Unmapping this much takes under half a millisecond.
const UNMAP_BYTES: usize = 4 * MIB;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler;
static SPARES: Mutex<Spares> = Mutex::new(Spares { blocks: Vec::new(), bytes: 0 });
/// There have been more spares than a few, and [`tidy`] has work.
static IS_UNTIDY: AtomicBool = AtomicBool::new(false);

const _: () = assert!(2 * MOST_SPARES * size_of::<Spare>() < LARGE_BYTES);

struct Recycler;

// SAFETY: every block comes from the system's allocator, which is glibc's, and has at least the size
// asked for. A spare belongs to nobody else, and is handed out once.
unsafe impl GlobalAlloc for Recycler {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout.size(), layout)
            && let Some(spare) = take_spare(layout.size())
        {
            return spare;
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
        unsafe {
            if is_large(size.max(layout.size()), layout) {
                resize_large(block, layout, size)
            } else {
                System.realloc(block, layout, size)
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `realloc`.
        unsafe {
            if is_large(layout.size(), layout) {
                free_large(block);
            } else {
                System.dealloc(block, layout);
            }
        }
    }
}

/// Any block of `malloc` has the alignment of a pointer.
fn is_large(size: usize, layout: Layout) -> bool {
    size >= LARGE_BYTES && layout.align() <= align_of::<usize>()
}

/// Whether a block of `room` may hold `size`. The budget counts only that, so little may be wasted.
fn fits(size: usize, room: usize) -> bool {
    size <= room && room - size <= size + 4096
}

#[cold]
fn take_spare(size: usize) -> Option<*mut u8> {
    static TUNED: Once = Once::new();
    // Left alone, glibc would put ever larger blocks in its heap. See mallopt(3).
    // SAFETY: `mallopt` takes no pointer, and glibc holds no lock of its own here.
    TUNED.call_once(|| unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES as libc::c_int);
        libc::mallopt(libc::M_TRIM_THRESHOLD, MIB as libc::c_int);
    });
    let mut spares = spares();
    // The newest, so that the others grow old when fewer are needed.
    let index = spares.blocks.iter().rposition(|it| fits(size, it.room))?;
    Some(spares.remove(index).start)
}

/// # Safety
/// As for [`GlobalAlloc::realloc`].
#[cold]
unsafe fn resize_large(block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
    // SAFETY: the block is glibc's, and holds `layout`. A spare is another, and holds `size`.
    unsafe {
        if fits(size, libc::malloc_usable_size(block.cast())) {
            return block;
        }
        if size >= LARGE_BYTES
            && layout.size() <= MOST_COPIED_BYTES
            && let Some(spare) = take_spare(size)
        {
            spare.copy_from_nonoverlapping(block, layout.size().min(size));
            ALLOCATOR.dealloc(block, layout);
            return spare;
        }
        // A table shrinks so much when its entries have gone, and they have left holes in the heap.
        if layout.size().saturating_sub(size) > TRIMMED_SHRINK_BYTES && size < layout.size() / 4 {
            libc::malloc_trim(0);
        }
        System.realloc(block, layout, size)
    }
}

/// # Safety
/// The block is glibc's, and is not used again.
#[cold]
unsafe fn free_large(start: *mut u8) {
    // SAFETY: the block is glibc's.
    let room = unsafe { libc::malloc_usable_size(start.cast()) };
    let mut spares = spares();
    if !spares.has_room_for(room) {
        drop(spares);
        // SAFETY: the caller has given the block up.
        return unsafe { libc::free(start.cast()) };
    }
    spares.bytes += room;
    spares.blocks.push(Spare { start, room, freed_at: Instant::now() });
    if spares.bytes > FEW_BYTES {
        IS_UNTIDY.store(true, Ordering::Relaxed);
    }
}

/// Frees some of the spares that are huge or old, and says when to do so again. `None` once only a
/// few are left.
pub fn tidy() -> Option<Duration> {
    if !IS_UNTIDY.load(Ordering::Relaxed) {
        return None;
    }
    let (mut spares, now, mut allowance) = (spares(), Instant::now(), UNMAP_BYTES);
    let is_due = |it: &Spare| it.room >= HUGE_BYTES || now >= it.freed_at + SPARE_AGE;
    while let Some(index) = spares.blocks.iter().position(is_due) {
        if spares.blocks[index].room > allowance {
            spares.shorten(index, allowance);
            return Some(Duration::ZERO);
        }
        let block = spares.remove(index);
        allowance -= block.room;
        // SAFETY: the block is glibc's, and nobody else has it.
        unsafe { libc::free(block.start.cast()) };
    }
    if spares.bytes > FEW_BYTES {
        return Some(SPARE_AGE);
    }
    IS_UNTIDY.store(false, Ordering::Relaxed);
    // A burst also leaves holes in the heap, where its messages were while they were small.
    // SAFETY: `malloc_trim` takes no pointer.
    unsafe { libc::malloc_trim(0) };
    None
}

/// Whoever holds the lock may allocate, but nothing large: the list of spares stays below `LARGE_BYTES`.
fn spares() -> MutexGuard<'static, Spares> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Spares {
    /// Oldest first.
    blocks: Vec<Spare>,
    bytes: usize,
}

impl Spares {
    /// A huge block has places of its own, since it should not be freed in one go.
    fn has_room_for(&self, bytes: usize) -> bool {
        if bytes >= HUGE_BYTES {
            self.blocks.len() < 2 * MOST_SPARES
        } else {
            self.blocks.len() < MOST_SPARES && self.bytes + bytes <= MOST_SPARE_BYTES
        }
    }

    fn remove(&mut self, index: usize) -> Spare {
        self.bytes -= self.blocks[index].room;
        self.blocks.remove(index)
    }

    /// Frees the last `bytes` of a block that has more. The rest is due from now on.
    fn shorten(&mut self, index: usize, bytes: usize) {
        let block = &mut self.blocks[index];
        (block.room, self.bytes) = (block.room - bytes, self.bytes - bytes);
        block.freed_at = block.freed_at.checked_sub(SPARE_AGE).unwrap_or(block.freed_at);
        // SAFETY: the block is glibc's, and nobody else has it. A `realloc` that fails leaves it so.
        let shorter = unsafe { libc::realloc(block.start.cast(), block.room) };
        if !shorter.is_null() {
            block.start = shorter.cast();
        }
    }
}

struct Spare {
    start: *mut u8,
    room: usize,
    freed_at: Instant,
}

// SAFETY: it is the only owner of its block, which any thread may free.
unsafe impl Send for Spare {}
