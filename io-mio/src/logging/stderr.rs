//! A logger that cannot stall its caller. When stderr is full, lines are dropped and counted.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;

use log::{Level, LevelFilter, Log, Metadata, Record};
use mio::Registry;

use super::format::{LogFormat, write_line};
use crate::clock::wall_time;
use crate::runner::STDERR_TOKEN;
use crate::stdio::Writer;

/// Lines wait in a buffer of this size while stderr is full. On Windows all of a turn's do, since
/// another thread writes them.
const BUFFER_BYTES: usize = if cfg!(windows) { 1024 * 1024 } else { 64 * 1024 };
/// Enough for a full buffer. Other threads could go on adding to it for ever.
const WRITES_PER_FLUSH: usize = 32;

static LOGGER: OnceLock<Logger> = OnceLock::new();

thread_local! {
    static IS_BATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Sends the `log` crate's records to stderr, one on each line, with peers' text escaped.
///
/// It never holds up the loop: when nobody reads stderr, lines are dropped and counted. Another logger
/// works too, but holds up the whole server whenever it waits. Fails if a logger is set already.
///
/// A handler's panic becomes a line of this log, in place of going to the panic hook. A hook that is
/// set afterwards takes them back, and so does `RUST_BACKTRACE=1`.
pub fn log_to_stderr(level: LevelFilter, format: LogFormat) -> io::Result<()> {
    let stream = Writer::for_writing(io::stderr())?;
    let sink = Sink { stream, format, buffer: Vec::new(), unreported: 0, uncounted: 0 };
    log::set_logger(LOGGER.get_or_init(|| Logger(Mutex::new(sink))))
        .map_err(|_| io::Error::new(ErrorKind::AlreadyExists, "a logger is set already"))?;
    log::set_max_level(level);
    super::panics::log_panics();
    Ok(())
}

struct Logger(Mutex<Sink>);

struct Sink {
    stream: Writer,
    format: LogFormat,
    buffer: Vec<u8>,
    /// Dropped lines that the log, and the metrics, have yet to be told of.
    unreported: u64,
    uncounted: u64,
}

impl Logger {
    fn lock(&self) -> MutexGuard<'_, Sink> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        // Formatted outside the lock, since a `Display` may itself log.
        let format = self.lock().format;
        let line = line_of(format, record);
        let mut sink = self.lock();
        if sink.buffer.len() >= BUFFER_BYTES {
            sink.drain();
        }
        if sink.buffer.len() >= BUFFER_BYTES {
            sink.unreported += 1;
            sink.uncounted += 1;
            return;
        }
        sink.buffer.extend_from_slice(line.as_bytes());
        drop(sink);
        if !IS_BATCHING.get() {
            self.flush();
        }
    }

    /// Where a thread does the writing, this waits for it, since the process may end next.
    fn flush(&self) {
        for _ in 0..WRITES_PER_FLUSH {
            let mut sink = self.lock();
            sink.drain();
            let (is_done, wait) = (sink.buffer.is_empty(), sink.stream.waiter());
            drop(sink);
            if is_done || !wait() {
                return;
            }
        }
    }
}

/// Writes the lines that a last turn has left.
pub(crate) fn flush() {
    if let Some(logger) = LOGGER.get() {
        logger.flush();
    }
}

impl Sink {
    /// Writes what stderr takes now.
    fn drain(&mut self) {
        while !self.buffer.is_empty() {
            match self.stream.write(&self.buffer) {
                Ok(count @ 1..) => drop(self.buffer.drain(..count)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Closed for good, or a full disk. There is nowhere left to report that.
                Ok(0) | Err(_) => return self.buffer.clear(),
            }
            if self.buffer.is_empty() && self.unreported > 0 {
                let fields = [("lines", std::mem::take(&mut self.unreported))];
                let message = format_args!("log lines were dropped, because stderr was full");
                let record =
                    Record::builder().level(Level::Warn).args(message).key_values(&fields).build();
                self.buffer = line_of(self.format, &record).into_bytes();
            }
        }
    }
}

fn line_of(format: LogFormat, record: &Record<'_>) -> String {
    let mut line = String::with_capacity(192);
    write_line(&mut line, format, wall_time(), record);
    line
}

/// While it lives, this thread's lines are only buffered, so that a turn costs one write.
#[derive(Debug)]
pub(crate) struct Batch(());

impl Batch {
    pub(crate) fn begin() -> Self {
        IS_BATCHING.set(true);
        Self(())
    }

    /// Whether this thread is within a turn of the loop.
    pub(super) fn is_open() -> bool {
        IS_BATCHING.get()
    }

    /// Writes the lines, and has the loop woken if some must wait. Returns how many were dropped.
    pub(crate) fn end(self, registry: &Registry, waker: &Waker, is_watching: &mut bool) -> u64 {
        let Some(mut sink) = LOGGER.get().map(Logger::lock) else { return 0 };
        sink.drain();
        match (std::mem::replace(is_watching, !sink.buffer.is_empty()), *is_watching) {
            // If this fails, the lines go out with a later turn's.
            (false, true) => drop(sink.stream.register(registry, STDERR_TOKEN, waker)),
            (true, false) => sink.stream.deregister(registry),
            _ => {}
        }
        std::mem::take(&mut sink.uncounted)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        IS_BATCHING.set(false);
    }
}
