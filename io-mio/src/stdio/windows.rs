//! On Windows a standard stream may be a console, a file or an anonymous pipe, and none of those can
//! be polled. So each has a thread that does the waiting.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::os::windows::io::AsRawHandle;
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use mio::{Registry, Token};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use crate::windows::Notice;

const CHUNK_BYTES: usize = 64 * 1024;
/// A write that takes longer has stalled, and nobody waits for it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Reader {
    /// An empty one is the end.
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    rest: Cursor<Vec<u8>>,
    news: Arc<OnceLock<Arc<Notice>>>,
}

impl Reader {
    /// Its thread ends with the stream, or at the first read after this is dropped.
    pub(crate) fn for_reading(mut stream: io::Stdin) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(1);
        let reader = Self { chunks, rest: Cursor::default(), news: Arc::default() };
        let news = reader.news.clone();
        thread::Builder::new().name("mcploop-stdin".into()).spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let read = stream.read(&mut buffer);
                let is_last = !matches!(read, Ok(1..));
                // A write of no bytes reads like the end of the pipe.
                if matches!(read, Ok(0)) && is_open_pipe(&stream) {
                    continue;
                }
                let is_taken = sender.send(read.map(|count| buffer[..count].to_vec())).is_ok();
                if let Some(news) = news.get() {
                    news.post();
                }
                if is_last || !is_taken {
                    return;
                }
            }
        })?;
        Ok(reader)
    }

    pub(crate) fn register(&self, _: &Registry, _: Token, waker: &Waker) -> io::Result<()> {
        self.news.get_or_init(|| Notice::new(waker));
        Ok(())
    }

    pub(crate) fn deregister(&self, _: &Registry) {}

    pub(crate) fn take_news(&self) -> bool {
        self.news.get().is_some_and(|news| news.take() > 0)
    }

    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let count @ 1.. = self.rest.read(buffer)? {
            return Ok(count);
        }
        self.rest = Cursor::new(match self.chunks.try_recv() {
            Ok(chunk) => chunk?,
            Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
            Err(TryRecvError::Disconnected) => Vec::new(),
        });
        self.rest.read(buffer)
    }
}

#[allow(unsafe_code)]
fn is_open_pipe(stream: &io::Stdin) -> bool {
    let none = ptr::null_mut::<u32>();
    // SAFETY: each pointer may be null. For a handle that is no pipe, the call fails.
    unsafe { PeekNamedPipe(stream.as_raw_handle(), none.cast(), 0, none, none, none) != 0 }
}

/// Bytes count as written only once its thread is done with them, so none is lost at an exit.
#[derive(Debug)]
pub(crate) struct Writer {
    chunks: mpsc::Sender<Vec<u8>>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    done: Condvar,
}

#[derive(Debug, Default)]
struct State {
    progress: Progress,
    news: Option<Arc<Notice>>,
}

#[derive(Debug, Default)]
enum Progress {
    #[default]
    Idle,
    WritingSince(Instant),
    Done(io::Result<usize>),
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writer {
    pub(crate) fn for_writing(mut stream: impl Write + Send + 'static) -> io::Result<Self> {
        let (chunks, queue) = mpsc::channel::<Vec<u8>>();
        let writer = Self { chunks, shared: Arc::default() };
        let shared = writer.shared.clone();
        thread::Builder::new().name("mcploop-output".into()).spawn(move || {
            for chunk in queue {
                let outcome = stream.write_all(&chunk).and_then(|()| stream.flush());
                let mut state = shared.lock();
                state.progress = Progress::Done(outcome.map(|()| chunk.len()));
                shared.done.notify_all();
                if let Some(news) = &state.news {
                    news.post();
                }
            }
        })?;
        Ok(writer)
    }

    pub(crate) fn register(&self, _: &Registry, _: Token, waker: &Waker) -> io::Result<()> {
        let mut state = self.shared.lock();
        if matches!(state.progress, Progress::Done(_)) {
            waker.wake_by_ref();
        }
        state.news = Some(Notice::new(waker));
        Ok(())
    }

    pub(crate) fn deregister(&self, _: &Registry) {
        self.shared.lock().news = None;
    }

    pub(crate) fn take_news(&self) -> bool {
        self.shared.lock().news.as_ref().is_some_and(|news| news.take() > 0)
    }

    /// Only a write finds that out.
    pub(crate) fn is_hung_up(&self) -> bool {
        false
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.shared.lock();
        state.progress = match std::mem::take(&mut state.progress) {
            Progress::Done(outcome) => return outcome,
            Progress::Idle => {
                let chunk = bytes[..bytes.len().min(CHUNK_BYTES)].to_vec();
                self.chunks.send(chunk).map_err(|_| ErrorKind::BrokenPipe)?;
                Progress::WritingSince(Instant::now())
            }
            writing => writing,
        };
        Err(ErrorKind::WouldBlock.into())
    }

    /// Gives a wait for the write that is under way, which is false if that has stalled.
    pub(crate) fn waiter(&self) -> impl FnOnce() -> bool + use<> {
        let shared = self.shared.clone();
        move || {
            let mut state = shared.lock();
            while let Progress::WritingSince(start) = state.progress {
                let Some(left) = PATIENCE.checked_sub(start.elapsed()) else { return false };
                let waited = shared.done.wait_timeout(state, left);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            }
            true
        }
    }
}
