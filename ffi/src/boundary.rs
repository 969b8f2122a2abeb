//! What every entry point shares: statuses, text, and the guard that no panic gets past.

use std::cell::RefCell;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mcploop_core::{Gone, Json, SendError};

/// The outcome of a function. Errors are negative.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It worked.
    McploopOk = 0,
    /// There is nothing to give: no event, deadline, output, field or argument.
    McploopNone = 1,
    /// The stop that `mcploop_shut_down` began is complete.
    McploopFinished = 2,
    /// The library has taken the call over, and will fail it or bring it again. Do not answer it.
    McploopTaken = 3,
    /// The user said no to the question.
    McploopDeclined = 4,
    /// The user dismissed the question without choosing.
    McploopDismissed = 5,
    /// A parameter is wrong, or the call could have no effect. Nothing was changed.
    McploopInvalid = -1,
    /// The connection, request, credential, call or session has ended.
    McploopGone = -2,
    /// The client is not reading fast enough. Nothing was sent.
    McploopFull = -3,
    /// The client sent this argument with another type.
    McploopWrongType = -4,
    /// A bug in mcploop was caught. From now on the server can only be freed.
    McploopPanic = -5,
}

/// UTF-8 text, without a terminating NUL. `data` may be null if `len` is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Text {
    /// The first byte.
    pub data: *const c_char,
    /// The number of bytes.
    pub len: usize,
}

impl Text {
    pub(crate) fn lend(text: &str) -> Self {
        Self { data: text.as_ptr().cast(), len: text.len() }
    }

    /// # Safety
    /// As for [`slice`].
    pub(crate) unsafe fn bytes<'a>(self, what: &str) -> Result<&'a [u8]> {
        // SAFETY: the caller's condition.
        unsafe { slice(self.data.cast(), self.len, what) }
    }

    /// A copy, since the host may hand back text that was lent by the very call it is ending.
    ///
    /// # Safety
    /// As for [`slice`].
    pub(crate) unsafe fn read(self, what: &str) -> Result<String> {
        // SAFETY: the caller's condition.
        let bytes = unsafe { self.bytes(what) }?;
        String::from_utf8(bytes.to_vec()).map_err(|_| invalid(format!("{what} is not UTF-8")))
    }
}

pub(crate) fn parse_json(text: &str, what: &str) -> Result<Json> {
    text.parse().map_err(|error| invalid(format!("{what} is not JSON: {error}")))
}

pub(crate) fn parse_object(text: &str, what: &str) -> Result<Json> {
    let json = parse_json(text, what)?;
    if !json.as_str().starts_with('{') {
        return Err(invalid(format!("{what} is not a JSON object")));
    }
    Ok(json)
}

/// An object that the host may leave out, by passing empty text.
pub(crate) fn parse_optional_object(text: &str, what: &str) -> Result<Option<Json>> {
    if text.is_empty() { Ok(None) } else { parse_object(text, what).map(Some) }
}

/// # Safety
/// Unless it is null, `data` points to `len` values that stay unchanged while the slice is used.
pub(crate) unsafe fn slice<'a, T>(data: *const T, len: usize, what: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // The likely cause of such a length is the -1 of a failed read.
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(invalid(format!("the length of {what} is negative")));
    }
    let data = required((!data.is_null()).then_some(data), what)?;
    // SAFETY: the caller's condition, and the two checks above.
    Ok(unsafe { std::slice::from_raw_parts(data, len) })
}

/// Any outcome but `MCPLOOP_OK`, with the reason if it is an error.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Status, pub(crate) String);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) const NONE: Failure = Failure(Status::McploopNone, String::new());
pub(crate) const TAKEN: Failure = Failure(Status::McploopTaken, String::new());

pub(crate) fn invalid(why: impl ToString) -> Failure {
    Failure(Status::McploopInvalid, why.to_string())
}

pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| invalid(format!("{what} is null")))
}

/// Writes what `make` returns to an output. A null one is refused before `make` has any effect.
pub(crate) fn give<T>(
    out: Option<&mut MaybeUninit<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result {
    required(out, "an output")?.write(make()?);
    Ok(())
}

impl From<Gone> for Failure {
    fn from(gone: Gone) -> Self {
        Self(Status::McploopGone, gone.to_string())
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        let is_full = error == SendError::Full;
        Self(if is_full { Status::McploopFull } else { Status::McploopGone }, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs the body of an entry point.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let why = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Failure(Status::McploopPanic, format!("mcploop panicked: {why}")))
    });
    let Err(Failure(status, why)) = outcome else { return Status::McploopOk };
    if (status as i32) < 0 {
        // It fails only while the thread is exiting, as in an `atexit` handler.
        let _ = LAST_ERROR.try_with(|last| last.replace(why));
    }
    status
}

/// Why this thread last got a negative status. The text is lent until it next gets one.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_last_error() -> Text {
    // It needs no guard: the cell is never left borrowed, so nothing here can panic.
    LAST_ERROR.try_with(|last| Text::lend(&last.borrow())).unwrap_or(Text::lend(""))
}
