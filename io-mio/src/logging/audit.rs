//! The audit log's file. The loop only appends to a buffer, and a thread of its own writes that.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use mcploop_core::Endpoint;

use crate::signals::Signal;
use crate::{Application, Runner};

/// What may wait for a slow disk: about 50,000 lines.
const MOST_WAITING_BYTES: usize = 8 * 1024 * 1024;
/// How long a stop waits for the last lines to be written.
const LAST_WRITE: Duration = Duration::from_secs(5);

impl<A: Application> Runner<A> {
    /// Appends a line of JSON for each call to the file at `path`: see [`Endpoint::poll_audit`].
    ///
    /// A new file is private to its user. It is opened again on each SIGHUP, so that it can be
    /// rotated. A thread writes it from the first line on, so a slow disk holds up no call. Lines
    /// that cannot be written are counted in the log and in `/metrics`.
    pub fn audit_to(&mut self, path: impl AsRef<Path>) -> io::Result<()> {
        let log = AuditLog::open(path.as_ref())?;
        self.signals.watch(Signal::Hangup, self.poll.registry())?;
        self.audit = Some(Box::new(log));
        self.endpoint().set_audit(true);
        Ok(())
    }
}

/// The loop's side of an [`AuditLog`]. It is a trait so that a program with none links none of it.
pub(crate) trait Audit {
    /// Takes the endpoint's records.
    fn end_turn(&mut self, endpoint: &mut Endpoint);
    fn reopen(&mut self);
}

struct AuditLog {
    shared: Arc<Shared>,
    has_thread: bool,
}

struct Shared {
    path: PathBuf,
    queue: Mutex<Queue>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Until the thread takes it.
    file: Option<File>,
    lines: Vec<u8>,
    /// How many those are, with the ones that the thread is writing.
    unwritten: u64,
    must_reopen: bool,
    is_closed: bool,
    /// Lost lines that the log, and the metrics, have yet to be told of.
    unreported: u64,
    uncounted: u64,
}

impl AuditLog {
    fn open(path: &Path) -> io::Result<Self> {
        let queue = Mutex::new(Queue { file: Some(open_file(path)?), ..Queue::default() });
        let shared = Arc::new(Shared { path: path.into(), queue, has_changed: Condvar::new() });
        Ok(Self { shared, has_thread: false })
    }

    fn wake_thread(&mut self) {
        if !self.has_thread {
            let shared = self.shared.clone();
            let writer = thread::Builder::new().name("mcploop-audit".into());
            // If this fails, lines wait, and the next of them brings another try.
            self.has_thread = writer.spawn(move || shared.write_all_along()).is_ok();
        }
        self.shared.has_changed.notify_all();
    }
}

impl Audit for AuditLog {
    fn end_turn(&mut self, endpoint: &mut Endpoint) {
        let (mut queue, mut has_news) = (self.shared.lock(), false);
        while let Some(record) = endpoint.poll_audit() {
            has_news = true;
            if queue.lines.len() < MOST_WAITING_BYTES {
                queue.lines.extend_from_slice(record.as_str().as_bytes());
                queue.lines.push(b'\n');
                queue.unwritten += 1;
            } else {
                self.shared.lose(&mut queue, 1, "the file is too slow to take them");
            }
        }
        endpoint.record_dropped_audit_lines(mem::take(&mut queue.uncounted));
        drop(queue);
        if has_news {
            self.wake_thread();
        }
    }

    fn reopen(&mut self) {
        self.shared.lock().must_reopen = true;
        self.wake_thread();
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        let (shared, mut queue) = (&self.shared, self.shared.lock());
        queue.is_closed = true;
        shared.has_changed.notify_all();
        let is_busy = |queue: &mut Queue| queue.unwritten > 0;
        let waited = shared.has_changed.wait_timeout_while(queue, LAST_WRITE, is_busy);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let unwritten = queue.unwritten;
        queue.lines.clear();
        shared.lose(&mut queue, unwritten, "the file did not take them before the stop");
        shared.report_loss(&mut queue);
        log::logger().flush();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The thread. It holds the lock only between writes.
    fn write_all_along(&self) {
        let mut queue = self.lock();
        let Some(mut file) = queue.file.take() else { return };
        let mut is_mid_line = false;
        loop {
            let is_idle = |it: &mut Queue| it.lines.is_empty() && !it.must_reopen && !it.is_closed;
            let waited = self.has_changed.wait_while(queue, is_idle);
            queue = waited.unwrap_or_else(PoisonError::into_inner);
            let (lines, must_reopen) =
                (mem::take(&mut queue.lines), mem::take(&mut queue.must_reopen));
            if lines.is_empty() && !must_reopen {
                return;
            }
            drop(queue);
            let count = count_lines(&lines);
            if must_reopen {
                match open_file(&self.path) {
                    Ok(new) => {
                        is_mid_line &= !new.metadata().is_ok_and(|it| it.len() == 0);
                        file = new;
                    }
                    Err(error) => self.complain(
                        "cannot reopen the audit log; it goes on in the old file",
                        &error.to_string(),
                    ),
                }
            }
            let mut unwritten = &lines[..];
            let written = write_lines(&mut file, &mut unwritten, &mut is_mid_line);
            queue = self.lock();
            match written {
                Err(error) => self.lose(&mut queue, count_lines(unwritten), &error.to_string()),
                // Until it has caught up, more may be lost at any moment.
                Ok(()) if count > 0 && queue.lines.len() < MOST_WAITING_BYTES => {
                    self.report_loss(&mut queue)
                }
                Ok(()) => {}
            }
            queue.unwritten -= count;
            self.has_changed.notify_all();
        }
    }

    /// The log hears of the first loss at once, and of the number when the losses end.
    fn lose(&self, queue: &mut Queue, lines: u64, cause: &str) {
        if lines > 0 && queue.unreported == 0 {
            self.complain("the audit log is losing lines", cause);
        }
        queue.unreported += lines;
        queue.uncounted += lines;
    }

    fn report_loss(&self, queue: &mut Queue) {
        if let lines @ 1.. = mem::take(&mut queue.unreported) {
            log::warn!(file = &*self.path.to_string_lossy(), lines; "the audit log has lost lines");
        }
    }

    fn complain(&self, message: &str, cause: &str) {
        log::error!(file = &*self.path.to_string_lossy(), cause; "{message}");
    }
}

/// Leaves in `lines` what was not written. A line that a full disk cut short is ended first, so
/// that it spoils no other.
fn write_lines(file: &mut impl Write, lines: &mut &[u8], is_mid_line: &mut bool) -> io::Result<()> {
    if *is_mid_line && !lines.is_empty() {
        file.write_all(b"\n")?;
        *is_mid_line = false;
    }
    while !lines.is_empty() {
        match file.write(lines) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => (*is_mid_line, *lines) = (lines[count - 1] != b'\n', &lines[count..]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn count_lines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}

#[cfg(unix)]
fn open_file(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    use rustix::fs::OFlags;

    // A named pipe that nobody reads would hold `open` for good. This way it is an error.
    let flags = OFlags::NONBLOCK.bits().cast_signed();
    let file =
        OpenOptions::new().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    rustix::io::ioctl_fionbio(&file, false)?;
    Ok(file)
}

#[cfg(not(unix))]
fn open_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_a_full_disk_cuts_short_is_counted_and_spoils_no_other() {
        let (mut disk, mut is_mid_line) = ([0; 6], false);
        let mut lines = &b"one\ntwo\nthree\n"[..];
        assert!(write_lines(&mut &mut disk[..], &mut lines, &mut is_mid_line).is_err());
        assert_eq!(count_lines(lines), 2);
        let mut file = disk.to_vec();
        write_lines(&mut file, &mut &b"four\n"[..], &mut is_mid_line).unwrap();
        assert_eq!(file, b"one\ntw\nfour\n");
    }
}
