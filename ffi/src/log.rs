//! Progress, logs and notifications for a client, and the operator's log.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;

use mcploop_core::{Gone, Json, Level, LogRecord, SendError, SessionId, Target};
use serde_json::json;

use crate::boundary::{NONE, Result, Status, Text, give, invalid, parse_optional_object};
use crate::event::{Event, EventKind};
use crate::server::{Server, enter};
use crate::waiting::Room;

/// The most severe level of a log. The numbers are those of syslog.
pub const MCPLOOP_LEVEL_EMERGENCY: u32 = 0;
/// Someone must act now.
pub const MCPLOOP_LEVEL_ALERT: u32 = 1;
/// A component failed.
pub const MCPLOOP_LEVEL_CRITICAL: u32 = 2;
/// An operation failed.
pub const MCPLOOP_LEVEL_ERROR: u32 = 3;
/// Something may be wrong.
pub const MCPLOOP_LEVEL_WARNING: u32 = 4;
/// Normal, but worth seeing.
pub const MCPLOOP_LEVEL_NOTICE: u32 = 5;
/// Normal operation.
pub const MCPLOOP_LEVEL_INFO: u32 = 6;
/// Detail for developers.
pub const MCPLOOP_LEVEL_DEBUG: u32 = 7;

/// Each is at its number.
pub(crate) const LEVELS: [Level; 8] = {
    use Level::*;
    [Emergency, Alert, Critical, Error, Warning, Notice, Info, Debug]
};

impl Server {
    /// `to` is a call or a session.
    fn notify(&mut self, to: u64, method: &str, params: Option<&Json>) -> Result {
        let target = match self.state.calls.get(to) {
            Ok(waiting) => Target::Call(waiting.call.id()),
            Err(_) => Target::Session(SessionId::from_bits(to).ok_or(Gone)?),
        };
        let sent = self.endpoint().notify(target, method, params);
        self.note_sent(to, sent)
    }

    fn note_sent(&mut self, to: u64, sent: std::result::Result<(), SendError>) -> Result {
        if sent == Err(SendError::Full)
            && let Ok(waiting) = self.state.calls.get(to)
            && waiting.room == Room::Free
        {
            waiting.room = Room::Full;
        }
        Ok(sent?)
    }

    pub(crate) fn lend_record(&mut self, record: &LogRecord) -> Event {
        let mut members = BTreeMap::from_iter(record.fields());
        members.extend([("level", record.level().as_str()), ("message", record.message())]);
        self.record = Some(json!(members).to_string());
        let level = LEVELS.iter().take_while(|&&level| level != record.level()).count();
        Event::new(EventKind::McploopRecord, 0, level as u64)
    }
}

/// Reports a call's progress, if its client asked for that. `total` is 0 if it is not known, and
/// `message` may be empty. After `MCPLOOP_FULL`, just report again later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_progress(
    server: Option<&mut Server>,
    call: u64,
    progress: f64,
    total: f64,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let message = unsafe { message.read("the message") }?;
        if !progress.is_finite() || !total.is_finite() {
            return Err(invalid("progress and total must be finite"));
        }
        let id = server.state.calls.get(call)?.call.id();
        let message = Some(message.as_str()).filter(|message| !message.is_empty());
        let sent =
            server.endpoint().progress(id, progress, (total != 0.0).then_some(total), message);
        server.note_sent(call, sent)
    })
}

/// Sends a log message to one client, if it wants that `MCPLOOP_LEVEL_*`. `to` is a call or a
/// session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_log(
    server: Option<&mut Server>,
    to: u64,
    level: u32,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let message = unsafe { message.read("the message") }?;
        let level = LEVELS
            .get(level as usize)
            .ok_or_else(|| invalid(format!("there is no level {level}")))?;
        let params = json!({ "level": level.as_str(), "data": message });
        server.notify(to, "notifications/message", Some(&params.into()))
    })
}

/// Sends any notification to one client, such as a log with structured data. `to` is a call or a
/// session. `params` is a JSON object, or empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_notify(
    server: Option<&mut Server>,
    to: u64,
    method: Text,
    params: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (method, params) = unsafe { (method.read("the method")?, params.read("the params")?) };
        if method.is_empty() {
            return Err(invalid("the method is empty"));
        }
        server.notify(to, &method, parse_optional_object(&params, "the params")?.as_ref())
    })
}

/// After `MCPLOOP_FULL` on a call, asks for one `MCPLOOP_WRITABLE`. `MCPLOOP_NONE` if there is room
/// already, and so nothing to wait for.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_await_room(server: Option<&mut Server>, call: u64) -> Status {
    enter(server, |server| {
        let waiting = server.state.calls.get(call)?;
        if waiting.room == Room::Free {
            return Err(NONE);
        }
        waiting.room = Room::Awaited;
        Ok(())
    })
}

/// What `MCPLOOP_RECORD` announced: one line of JSON, with `level`, `message` and the details. No
/// token is ever in it. It is lent until the next `mcploop_poll`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_record(
    server: Option<&mut Server>,
    record: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| give(record, || server.record.as_deref().map(Text::lend).ok_or(NONE)))
}
