//! Requests that are turned away: what their clients are told of a limit, and what the operator is.

use super::Subject;
use crate::endpoint::Endpoint;
use crate::mcp::Level;
use crate::util::prelude::*;
use crate::wire::RpcError;

/// From a limit's name to what its operator would type to change it.
pub(in crate::endpoint) type FlagOfLimit = fn(&str) -> Option<String>;

impl Endpoint {
    /// For a host whose operator sets limits under other names, such as flags. `flag_of` is given a
    /// field of [`Limits`](crate::Limits) or of a bridge's settings, and a refusal at that limit
    /// then ends with "Raise it with" and its answer.
    pub fn set_limit_flags(&mut self, flag_of: fn(&str) -> Option<String>) {
        self.flag_of_limit = Some(flag_of);
    }

    /// Adds the value and the flag of `limit` to a sentence that names it in backquotes. A value
    /// that follows the name already is left as it is.
    pub(crate) fn explain_limit(&self, limit: &str, sentence: &str) -> String {
        let mut text = String::from(sentence);
        let after_name = sentence
            .bytes()
            .position(|byte| byte == b'`')
            .and_then(|quote| sentence[quote + 1..].strip_prefix(limit)?.strip_prefix('`'));
        let Some(rest) = after_name else { return text };
        let value = self.config.limits.value_of(limit);
        if let Some(value) = value.or_else(|| self.mounts.value_of_limit(limit))
            && !rest.starts_with(" (")
        {
            text.insert_str(sentence.len() - rest.len(), &format!(" ({value})"));
        }
        if let Some(flag) = self.flag_of_limit.and_then(|flag_of| flag_of(limit)) {
            text += ". Raise it with ";
            text += &flag;
        }
        text
    }

    /// Counts and logs `error`, if it turns a request away. Returns it as its client should see it.
    pub(crate) fn note_refusal(&mut self, subject: &Subject, error: &RpcError) -> RpcError {
        let Some(refusal) = error.refusal() else { return error.clone() };
        self.tally(subject.mount).count_refusal(refusal.reason);
        // The bridge has logged it, with the child's pid.
        if refusal.reason == RpcError::CALL_TIMEOUT {
            return error.clone();
        }
        let message = self.explain_limit(refusal.reason, &error.message());
        let mut level =
            if matches!(refusal.status, 429 | 503) { Level::Warning } else { Level::Info };
        if let Some(servers) = self.linked.servers {
            if refusal.reason == RpcError::SERVER_DOWN {
                (servers.note_unavailable)(self, subject);
            }
            // The sessions of a server that keeps failing end with their children.
            if matches!(refusal.reason, RpcError::SERVER_DOWN | "unknown_session") {
                level = self.level_in_outage(subject, level);
            }
        }
        self.log_about(subject, level, "request refused", |_, record| {
            record.add("status", refusal.status.to_string());
            record.add("reason", refusal.reason);
            record.add("detail", &*message);
        });
        error.with_message(&message)
    }
}
