//! The flags for `Limits`. One table serves the parser and the help, which shows the true defaults.

use std::time::Duration;

use mcploop_mio::Limits;

use crate::units::{parse_count, parse_duration, parse_size, show_duration, show_size};

enum Field {
    Count(fn(&mut Limits) -> &mut usize),
    Size(fn(&mut Limits) -> &mut usize),
    Time(fn(&mut Limits) -> &mut Duration),
}

pub struct LimitFlag(&'static str, Field, &'static str);

#[rustfmt::skip]
static FLAGS: [LimitFlag; 19] = [
    LimitFlag("max-head-bytes", Field::Size(|l| &mut l.head_bytes), "a request's line and headers"),
    LimitFlag("max-body-bytes", Field::Size(|l| &mut l.body_bytes), "a request's body"),
    LimitFlag("max-line-bytes", Field::Size(|l| &mut l.line_bytes), "one message from a child"),
    LimitFlag("max-stream-bytes", Field::Size(|l| &mut l.stream_bytes), "a stream's outbox, and its replay log"),
    LimitFlag("max-session-bytes", Field::Size(|l| &mut l.session_bytes), "all that one session buffers"),
    LimitFlag("max-total-bytes", Field::Size(|l| &mut l.total_bytes), "all that is buffered"),
    LimitFlag("max-json-depth", Field::Count(|l| &mut l.json_depth), "how deep JSON may nest"),
    LimitFlag("max-connections", Field::Count(|l| &mut l.connections), "open connections"),
    LimitFlag("max-sessions", Field::Count(|l| &mut l.sessions), "open sessions"),
    LimitFlag("max-calls", Field::Count(|l| &mut l.calls), "calls in flight"),
    LimitFlag("max-calls-per-session", Field::Count(|l| &mut l.calls_per_session), "calls in flight in one session"),
    LimitFlag("max-subscriptions", Field::Count(|l| &mut l.subscriptions), "subscriptions of one client"),
    LimitFlag("head-timeout", Field::Time(|l| &mut l.head_timeout), "to send a request's head"),
    LimitFlag("body-timeout", Field::Time(|l| &mut l.body_timeout), "the longest pause within a body"),
    LimitFlag("write-timeout", Field::Time(|l| &mut l.write_timeout), "a client that does not read"),
    LimitFlag("connection-idle", Field::Time(|l| &mut l.connection_idle), "a connection between requests"),
    LimitFlag("session-idle", Field::Time(|l| &mut l.session_idle), "a session with no call or stream"),
    LimitFlag("input-timeout", Field::Time(|l| &mut l.input_timeout), "a client's answer to a question"),
    LimitFlag("replay-age", Field::Time(|l| &mut l.replay_age), "how long a stream can be resumed"),
];

impl LimitFlag {
    pub fn named(name: &str) -> Option<&'static Self> {
        FLAGS.iter().find(|flag| flag.0 == name)
    }

    pub fn set(&self, limits: &mut Limits, text: &str) -> Result<(), String> {
        match self.1 {
            Field::Count(field) => *field(limits) = parse_count(text)?,
            Field::Size(field) => *field(limits) = parse_size(text)?,
            Field::Time(field) => match parse_duration(text)? {
                // Elsewhere 0 often means no limit, and here it would time everything out.
                Duration::ZERO => {
                    return Err("expected more than 0; for no limit, say never".into());
                }
                duration => *field(limits) = duration,
            },
        }
        Ok(())
    }
}

pub fn help() -> String {
    let limits = &mut Limits::default();
    let lines = FLAGS.iter().map(|LimitFlag(name, field, what)| {
        let (kind, default) = match field {
            Field::Count(field) => ("N", field(limits).to_string()),
            Field::Size(field) => ("SIZE", show_size(*field(limits))),
            Field::Time(field) => ("TIME", show_duration(*field(limits))),
        };
        format!("  {:<28}{what} [{default}]\n", format!("--{name} {kind}"))
    });
    lines.collect()
}
