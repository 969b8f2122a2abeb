//! All that depends on the hardware. To port the example, write these functions with your HAL.

#[cfg_attr(target_arch = "arm", path = "mps2/mod.rs")]
#[cfg_attr(target_arch = "riscv32", path = "virt/mod.rs")]
mod hardware;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub use self::hardware::{
    entry, init, leds, now, read_byte, set_leds, sleep, stack_peak, write_byte,
};

/// Bytes that nobody can predict, new at each call. Take them from your part's random number
/// generator. These boards have none, so QEMU is told to put some in memory.
pub fn seed() -> [u8; 32] {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let taken = TAKEN.load(Relaxed);
    TAKEN.store(taken + 1, Relaxed);
    // SAFETY: the address is RAM that the program does not otherwise use.
    let seed = unsafe { hardware::SEED.wrapping_add(taken).read_volatile() };
    assert!(seed != [0; 32], "the board was started without a seed");
    seed
}

/// Sends bytes on the UART, and waits until it has taken them.
pub fn write(bytes: &[u8]) {
    for &byte in bytes {
        write_byte(byte);
    }
}

/// A device register of 32 bits.
#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: each `Register` is made from an address in the board's manual.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as in `read`.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}
