//! A server without `std`, as a WebAssembly module. `../wasm_host.mjs` gives it sockets.
//!
//! It has its own panic handler, so it fails to build if anything in it links `std`.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;
use alloc::string::String;

use linked_list_allocator::LockedHeap;
use mcploop_core::{
    App, Config, ConnectionId, Handler, Io, Json, Limits, Result, Server, Time, Tool, Wire,
};

const HEAP_BYTES: usize = 256 * 1024;
const INPUT_BYTES: usize = 4096;

#[global_allocator]
static ALLOCATOR: LockedHeap = LockedHeap::empty();
static mut HEAP: [u8; HEAP_BYTES] = [0; HEAP_BYTES];

#[panic_handler]
fn trap(_: &core::panic::PanicInfo<'_>) -> ! {
    core::arch::wasm32::unreachable()
}

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Fills `data` with unpredictable bytes.
    fn randomize(data: *mut u8, len: usize);
    /// Moves up to `len` bytes of input to `data`, and returns how many.
    fn take_input(data: *mut u8, len: usize) -> usize;
    /// False if the socket is full, and took nothing.
    fn send(connection: u64, data: *const u8, len: usize) -> bool;
    safe fn hang_up(connection: u64);
}

/// What `start` returns, and every other export takes.
pub struct Module {
    server: Server,
    app: App,
}

fn echo(arguments: &Json) -> Result<String> {
    Ok(arguments.get("text").ok_or("`text` is missing")?.decode()?)
}

/// Makes the server.
///
/// # Safety
/// It is called once, before any other export.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn start() -> Box<Module> {
    let mut seed = [0; 32];
    // SAFETY: nothing else uses `HEAP`, and `seed` is as long as the host is told.
    unsafe {
        ALLOCATOR.lock().init((&raw mut HEAP).cast(), HEAP_BYTES);
        randomize(seed.as_mut_ptr(), seed.len());
    }
    let schema = r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#;
    let schema: Json = schema.parse().expect("the schema is JSON");
    let app = App::new("bare", "1.0.0").with_tool(
        Tool::with_schema("echo", "Returns the text", schema),
        Handler::inline(|_, arguments: Json| echo(&arguments)),
    );
    let mut config = Config::default();
    config.limits = Limits::small();
    Box::new(Module { server: Server::new(config, seed), app })
}

/// Adds an HTTP connection.
#[unsafe(no_mangle)]
pub extern "C" fn open(module: &mut Module, now_us: u64) -> u64 {
    module.server.open(Time::from_micros(now_us), Wire::Http).to_bits()
}

/// Takes the host's input for a connection, a piece at a time.
#[unsafe(no_mangle)]
pub extern "C" fn receive(module: &mut Module, now_us: u64, connection: u64) {
    let mut input = [0; INPUT_BYTES];
    // SAFETY: `input` is as long as the host is told.
    while let count @ 1.. = unsafe { take_input(input.as_mut_ptr(), input.len()) }
        && let Some(connection) = ConnectionId::from_bits(connection)
    {
        module.server.receive(Time::from_micros(now_us), connection, &input[..count]);
        run(module, now_us);
    }
}

/// Writes a connection's output, until there is none or its socket is full.
#[unsafe(no_mangle)]
pub extern "C" fn flush(module: &mut Module, _now_us: u64, connection: u64) {
    while let Some(id) = ConnectionId::from_bits(connection)
        && let bytes @ [_, ..] = module.server.output(id)
        // SAFETY: the host only reads `bytes`.
        && unsafe { send(connection, bytes.as_ptr(), bytes.len()) }
    {
        module.server.written(id, bytes.len());
    }
}

/// The connection is gone.
#[unsafe(no_mangle)]
pub extern "C" fn close(module: &mut Module, now_us: u64, connection: u64) {
    if let Some(connection) = ConnectionId::from_bits(connection) {
        module.server.close(Time::from_micros(now_us), connection);
    }
}

/// Does all that is due. Returns when to call it again, or 0 if no timer is set.
#[unsafe(no_mangle)]
pub extern "C" fn run(module: &mut Module, now_us: u64) -> u64 {
    module.server.handle_timeout(Time::from_micros(now_us));
    loop {
        while module.app.step(module.server.endpoint_mut(), &mut ()).is_some() {}
        match module.server.poll_io() {
            Some(Io::Write(connection)) => flush(module, now_us, connection.to_bits()),
            Some(Io::Close(connection)) => hang_up(connection.to_bits()),
            None if !module.server.endpoint().has_events() => {
                return module.server.next_deadline().map_or(0, Time::as_micros);
            }
            _ => {}
        }
    }
}
