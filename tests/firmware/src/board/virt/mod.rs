//! QEMU's RISC-V board, `virt`. It is polled, and never sleeps.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use mcploop_core::Time;
pub use riscv_rt::entry;

use super::Register;

pub(super) const SEED: *const [u8; 32] = 0x8100_0000_usize as _;

const TICKS_PER_MICROSECOND: u64 = 10;
const UART_DATA: *mut u8 = 0x1000_0000 as _;
const UART_STATE: *const u8 = 0x1000_0005 as _;
const HAS_RECEIVED: u8 = 1 << 0;
const CAN_SEND: u8 = 1 << 5;
const TIME_LOW: Register = Register(0x0200_bff8);
const TIME_HIGH: Register = Register(0x0200_bffc);

/// The board has no LEDs.
static LEDS: AtomicU8 = AtomicU8::new(0);

/// Starts the clock from zero.
pub fn init() {
    TIME_LOW.write(0);
    TIME_HIGH.write(0);
}

/// The time since the start.
pub fn now() -> Time {
    loop {
        let (high, low) = (TIME_HIGH.read(), TIME_LOW.read());
        if high == TIME_HIGH.read() {
            let ticks = u64::from(high) << 32 | u64::from(low);
            return Time::from_micros(ticks / TICKS_PER_MICROSECOND);
        }
    }
}

/// The next byte from the UART, if one has arrived.
pub fn read_byte() -> Option<u8> {
    // SAFETY: these are the registers of the board's 16550.
    unsafe { (UART_STATE.read_volatile() & HAS_RECEIVED != 0).then(|| UART_DATA.read_volatile()) }
}

/// Waits until the UART has taken a byte.
pub fn write_byte(byte: u8) {
    // SAFETY: as in `read_byte`.
    unsafe {
        while UART_STATE.read_volatile() & CAN_SEND == 0 {}
        UART_DATA.write_volatile(byte);
    }
}

/// Returns at once.
pub fn sleep() {}

/// A bit for each LED.
pub fn leds() -> u8 {
    LEDS.load(Relaxed)
}

/// Switches all LEDs.
pub fn set_leds(bits: u8) {
    LEDS.store(bits, Relaxed);
}

/// It is not measured here.
pub fn stack_peak() -> Option<usize> {
    None
}
