//! Arm's MPS2 with a Cortex-M4, which QEMU calls `mps2-an386`. It runs a Cortex-M0's code too.

use core::cell::{Cell, RefCell};

use cortex_m::peripheral::NVIC;
use cortex_m::peripheral::syst::SystClkSource;
pub use cortex_m_rt::entry;
use cortex_m_rt::{STACK_PAINT_VALUE, exception};
use critical_section::Mutex;
use heapless::Deque;
use mcploop_core::Time;

use super::Register;

pub(super) const SEED: *const [u8; 32] = 0x2100_0000 as _;

const CLOCK_HZ: u32 = 25_000_000;
const TICK_HZ: u32 = 100;
const BAUD: u32 = 115_200;

const LEDS: Register = Register(0x4002_f004);
const UART_DATA: Register = Register(0x4000_4000);
const UART_STATE: Register = Register(0x4000_4004);
const UART_CONTROL: Register = Register(0x4000_4008);
const UART_CLEAR_INTERRUPT: Register = Register(0x4000_400c);
const UART_DIVIDER: Register = Register(0x4000_4010);
// The bits of these registers.
const SEND: u32 = 1 << 0;
const RECEIVE: u32 = 1 << 1;
const INTERRUPT_ON_RECEIVE: u32 = 1 << 3;

static TICKS: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));
/// What arrives while the main loop is busy. The UART itself holds one byte.
static RECEIVED: Mutex<RefCell<Deque<u8, 256>>> = Mutex::new(RefCell::new(Deque::new()));

#[derive(Clone, Copy)]
struct UartInterrupt;

// SAFETY: this is the number of the first UART's interrupt for a received byte.
unsafe impl cortex_m::interrupt::InterruptNumber for UartInterrupt {
    fn number(self) -> u16 {
        0
    }
}

/// Starts the clock and the UART.
pub fn init() {
    let mut timer = cortex_m::Peripherals::take().expect("`init` runs once").SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(CLOCK_HZ / TICK_HZ - 1);
    timer.enable_interrupt();
    timer.enable_counter();

    UART_DIVIDER.write(CLOCK_HZ / BAUD);
    UART_CONTROL.write(SEND | RECEIVE | INTERRUPT_ON_RECEIVE);
    // SAFETY: no critical section relies on this interrupt's mask.
    unsafe { NVIC::unmask(UartInterrupt) };
}

/// The time since the start.
pub fn now() -> Time {
    let ticks = critical_section::with(|section| TICKS.borrow(section).get());
    Time::from_micros(ticks * u64::from(1_000_000 / TICK_HZ))
}

/// The next byte from the UART, if one has arrived.
pub fn read_byte() -> Option<u8> {
    let byte = critical_section::with(|section| RECEIVED.borrow_ref_mut(section).pop_front());
    // A byte that found the queue full is still in the UART.
    receive();
    byte
}

/// Waits until the UART has taken a byte.
pub fn write_byte(byte: u8) {
    while UART_STATE.read() & SEND != 0 {}
    UART_DATA.write(byte.into());
}

/// Waits for a byte, or the next tick of the clock.
pub fn sleep() {
    // An interrupt that is masked still ends the wait, so none is missed after the check.
    critical_section::with(|section| {
        if RECEIVED.borrow_ref(section).is_empty() {
            cortex_m::asm::wfi();
        }
    });
}

/// A bit for each LED.
pub fn leds() -> u8 {
    LEDS.read() as u8
}

/// Switches all LEDs.
pub fn set_leds(bits: u8) {
    LEDS.write(bits.into());
}

/// The most bytes that the stack has ever had. The start-up code fills it with a pattern.
pub fn stack_peak() -> Option<usize> {
    unsafe extern "C" {
        static _stack_end: u32;
        static _stack_start: u32;
    }
    let mut word = &raw const _stack_end;
    // SAFETY: the words from there up are the stack's, and this function's frame ends the search.
    unsafe {
        while word.read_volatile() == STACK_PAINT_VALUE {
            word = word.wrapping_add(1);
        }
    }
    Some((&raw const _stack_start).addr() - word.addr())
}

/// Moves the UART's byte to the queue, if that has room.
fn receive() {
    critical_section::with(|section| {
        let mut queue = RECEIVED.borrow_ref_mut(section);
        if UART_STATE.read() & RECEIVE != 0 && !queue.is_full() {
            let _ = queue.push_back(UART_DATA.read() as u8);
        }
    });
}

#[exception]
fn SysTick() {
    critical_section::with(|section| TICKS.borrow(section).update(|ticks| ticks + 1));
}

/// The UART's is the only interrupt that is unmasked.
#[exception]
unsafe fn DefaultHandler(_number: i16) {
    UART_CLEAR_INTERRUPT.write(RECEIVE);
    receive();
}
