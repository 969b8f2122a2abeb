//! What the two programs in `bin/` share. `docs/firmware.md` says how to build and run them.

#![no_std]

extern crate alloc;

pub mod board;
pub mod heap;
pub mod slip;
pub mod tools;

/// Halts, where a product would reset. Only a debug build says why: a handler that never reads
/// `info` lets the linker drop the text and the place of every panic.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    board::write(b"\npanic\n");
    if cfg!(debug_assertions) {
        board::write(alloc::format!("{info}\n").as_bytes());
    }
    loop {
        board::sleep();
    }
}
