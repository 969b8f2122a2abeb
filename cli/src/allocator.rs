//! Keeps the memory of a large message for the next one, and gives it back when none follows.
//!
//! Each large block is a mapping of its own, so it grows without being copied, and nothing small can
//! pin it. But a new mapping faults all its pages in, and unmapping 64 MiB takes over 5 ms. So freed
//! blocks become *spares*. They serve the next messages, and a thread frees those that go unused.
//! That thread runs only while there are more spares than a few.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
/// From this size on a block is mapped, unless the heap has the room.
const LARGE_BYTES: usize = 32 << 10;
/// The thread frees a spare of this size without delay. It would double the peak of a message that cannot use it.
const HUGE_BYTES: usize = 16 * MIB;
/// A block up to this size is copied to grow, if that saves the faults of new pages.
const MOST_COPIED_BYTES: usize = 4 * MIB;
/// Spares of this much in all are not worth a thread.
const FEW_BYTES: usize = 6 * MIB;
/// Past either, a block is freed by whoever lets go of it.
const MOST_SPARE_BYTES: usize = 128 * MIB;
const MOST_SPARES: usize = 256;
/// A block that shrinks by this much is worth trimming the heap for.
const TRIMMED_SHRINK_BYTES: usize = 6 * MIB;
const SPARE_AGE: Duration = Duration::from_secs(1);
/// Unmapping more at a time would keep the loop from mapping for too long.
const UNMAP_BYTES: usize = 4 * MIB;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler;
static SPARES: Mutex<Spares> =
    Mutex::new(Spares { blocks: Vec::new(), bytes: 0, has_sweeper: false });
static HAS_HUGE_SPARE: Condvar = Condvar::new();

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
    let block = Spare { start, room, freed_at: Instant::now() };
    let mut spares = spares();
    if !spares.has_room_for(room) {
        drop(spares);
        return block.free();
    }
    spares.bytes += room;
    spares.blocks.push(block);
    if room >= HUGE_BYTES {
        HAS_HUGE_SPARE.notify_one();
    }
    if spares.bytes > FEW_BYTES && !spares.has_sweeper {
        spares.has_sweeper = start_sweeper();
        if !spares.has_sweeper {
            let newest = spares.blocks.len() - 1;
            spares.remove(newest).free();
        }
    }
}

/// Not through `std::thread`, which needs thread-locals that may be gone when a block is freed.
fn start_sweeper() -> bool {
    let mut thread = 0;
    // SAFETY: `thread` is there to be written, and `sweep` reads no argument.
    unsafe {
        libc::pthread_create(&mut thread, ptr::null(), sweep, ptr::null_mut()) == 0
            && libc::pthread_detach(thread) == 0
    }
}

/// Frees the spares that are huge or old, until only a few are left.
extern "C" fn sweep(_: *mut c_void) -> *mut c_void {
    let is_due = |it: &Spare| it.room >= HUGE_BYTES || it.freed_at.elapsed() >= SPARE_AGE;
    loop {
        let mut spares = spares();
        if let Some(index) = spares.blocks.iter().position(is_due) {
            let block = spares.remove(index);
            drop(spares);
            block.free();
        } else if spares.bytes > FEW_BYTES {
            drop(HAS_HUGE_SPARE.wait_timeout(spares, SPARE_AGE));
        } else {
            spares.has_sweeper = false;
            break;
        }
    }
    // A burst also leaves holes in the heap, where its messages were while they were small.
    // SAFETY: `malloc_trim` takes no pointer.
    unsafe { libc::malloc_trim(0) };
    ptr::null_mut()
}

/// Whoever holds the lock may allocate, but nothing large: the list of spares stays below `LARGE_BYTES`.
fn spares() -> MutexGuard<'static, Spares> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Spares {
    /// Oldest first.
    blocks: Vec<Spare>,
    bytes: usize,
    has_sweeper: bool,
}

impl Spares {
    /// A huge block has places of its own, since it should not be freed on the loop.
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
}

struct Spare {
    start: *mut u8,
    room: usize,
    freed_at: Instant,
}

// SAFETY: it is the only owner of its block, which any thread may free.
unsafe impl Send for Spare {}

impl Spare {
    fn free(self) {
        let (mut start, mut room) = (self.start.cast::<c_void>(), self.room);
        // SAFETY: the block is glibc's, and is this one's alone. A `realloc` that fails leaves it so.
        unsafe {
            while room > UNMAP_BYTES {
                room -= UNMAP_BYTES;
                start =
                    ptr::NonNull::new(libc::realloc(start, room)).map_or(start, |it| it.as_ptr());
            }
            libc::free(start);
        }
    }
}
