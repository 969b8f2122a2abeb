//! The one table of limits by name. The command's flags and the C settings are derived from it.

use core::time::Duration;

use crate::endpoint::Limits;

/// The patterns have no `..`, so a field that the table lacks does not compile.
macro_rules! limit_table {
    (amounts { $($amount:ident: $bounds:literal,)* } durations { $($time:ident: $of:literal,)* }) => {
        impl Limits {
            /// Each size and count, for a host that reads its settings by name: the field's name,
            /// a few words for a help text, and the field. The name of a size ends in `_bytes`.
            ///
            /// ```
            /// let mut limits = mcploop_core::Limits::default();
            /// let (_, _, value) = limits.amounts_mut().find(|(name, ..)| *name == "calls").unwrap();
            /// *value = 8;
            /// assert_eq!(limits.calls, 8);
            /// ```
            pub fn amounts_mut(
                &mut self,
            ) -> impl Iterator<Item = (&'static str, &'static str, &mut usize)> {
                let Self { $($amount,)* $($time: _,)* } = self;
                [$((stringify!($amount), $bounds, $amount)),*].into_iter()
            }

            /// Each time, in the form of [`amounts_mut`](Self::amounts_mut).
            pub fn durations_mut(
                &mut self,
            ) -> impl Iterator<Item = (&'static str, &'static str, &mut Duration)> {
                let Self { $($amount: _,)* $($time,)* } = self;
                [$((stringify!($time), $of, $time)),*].into_iter()
            }
        }
    };
}

// In the order of `--help`.
limit_table! {
    amounts {
        head_bytes: "a request's line and headers",
        body_bytes: "a request's body",
        line_bytes: "one message from a child",
        stream_bytes: "a stream's outbox, and its replay log",
        session_bytes: "all that one session buffers",
        total_bytes: "all that is buffered",
        json_depth: "how deep JSON may nest",
        connections: "open connections",
        sessions: "open sessions",
        calls: "calls in flight",
        calls_per_session: "calls in flight in one session",
        subscriptions: "subscriptions of one client",
        streams_per_session: "spent streams kept for a resume",
        tasks: "tasks, running or finished",
    }
    durations {
        head_timeout: "to send a request's head",
        body_timeout: "the longest pause within a body",
        write_timeout: "a client that does not read",
        connection_idle: "a connection between requests",
        session_idle: "a session with no call or stream",
        input_timeout: "a client's answer to a question",
        replay_age: "how long a stream can be resumed",
        task_ttl: "how long a task is kept",
        drain_timeout: "for calls to finish at a stop",
    }
}
