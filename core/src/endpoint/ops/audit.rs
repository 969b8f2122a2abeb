//! A record of each call: who called what, and how it ended. The host writes them.

use alloc::borrow::Cow;
use alloc::collections::VecDeque;
use core::time::Duration;

use super::Subject;
use crate::endpoint::state::Conclusion;
use crate::endpoint::{Call, Endpoint};
use crate::mcp::{Level, Method, Peer};
use crate::util::prelude::*;
use crate::wire::{Field, Json, Kind, Message, Object, Payload, RpcError, excerpt, json};

/// What the audit log adds to the other flows. See [`Linked`](crate::endpoint::flows::Linked).
#[derive(Debug)]
pub(in crate::endpoint) struct AuditFlows {
    pub(super) note_call: fn(&mut Endpoint, &Call, &Conclusion, Duration),
    /// For a request that never became a call, with its outcome. The peer is its session's.
    pub(in crate::endpoint) note_request:
        fn(&mut Endpoint, &Subject, Option<&Peer>, &Message, &'static str),
    /// For all the requests of a body or a line.
    pub(in crate::endpoint) note_refused: fn(&mut Endpoint, &Subject, &Payload),
}

const FLOWS: AuditFlows = AuditFlows {
    note_call: |endpoint, call, conclusion, duration| {
        let (subject, outcome) = (Subject::of_call(call), outcome_of(call, conclusion));
        endpoint.audit(&subject, Some(call.peer()), call.message(), outcome, duration);
    },
    note_request: |endpoint, subject, peer, request, outcome| {
        endpoint.audit(subject, peer, request, outcome, Duration::ZERO);
    },
    note_refused: Endpoint::audit_refused,
};

#[derive(Debug, Default)]
pub(in crate::endpoint) struct AuditQueue {
    records: VecDeque<Json>,
    bytes: usize,
    /// Some were dropped since the queue was last empty, and the log has said so.
    has_overflowed: bool,
}

impl Endpoint {
    /// Turns the audit log on or off. It starts off.
    pub fn set_audit(&mut self, is_on: bool) {
        self.linked.audit = is_on.then_some(&FLOWS);
    }

    /// The next record of the audit log: an object on one line, with `time`, `principal`, `client`,
    /// `server`, `method`, `name`, `outcome` and `ms`. There is one for each request that has
    /// ended or was refused, and it holds no argument.
    ///
    /// Take them in each turn. Past an eighth of [`Limits::total_bytes`](crate::Limits) new ones
    /// are dropped, which is logged and counted.
    pub fn poll_audit(&mut self) -> Option<Json> {
        let queue = self.audit_queue.as_mut()?;
        let record = queue.records.pop_front()?;
        queue.bytes -= record.len();
        queue.has_overflowed &= queue.bytes > 0;
        Some(record)
    }

    fn audit_refused(&mut self, subject: &Subject, payload: &Payload) {
        let mut note = |message: &Message| {
            if message.kind() == Kind::Request {
                self.audit(subject, None, message, "refused", Duration::ZERO);
            }
        };
        match payload {
            Payload::Single(message) => note(message),
            Payload::Batch(elements) => {
                for message in elements.iter().flat_map(|element| &element.message) {
                    note(message);
                }
            }
        }
    }

    fn audit(
        &mut self,
        subject: &Subject,
        peer: Option<&Peer>,
        request: &Message,
        outcome: &str,
        duration: Duration,
    ) {
        let info = peer.and_then(Peer::info);
        let info = info.as_ref().map(Json::as_str).or_else(|| own_info(request));
        let client = info.and_then(|info| json::string_member(info, "name"));
        let record = Object::with_capacity(256)
            .text("time", &self.wall_time().to_rfc3339())
            .text_or_null("principal", subject.principal.as_deref())
            .text_or_null("client", client.as_deref().map(excerpt))
            .text_or_null("server", self.server_of(subject))
            .text("method", excerpt(request.method()))
            .text_or_null("name", name_of(request).as_deref().map(excerpt))
            .text("outcome", outcome)
            .integer("ms", duration.as_millis() as u64)
            .finish();
        let record = on_one_line(record);
        let queue = self.audit_queue.get_or_insert_default();
        if queue.bytes < self.config.limits.audit_bytes() {
            queue.bytes += record.len();
            return queue.records.push_back(record);
        }
        if !core::mem::replace(&mut queue.has_overflowed, true) {
            let title = "audit records are dropped, because the host does not take them";
            self.log(Level::Error, title, |_, _| {});
        }
        self.record_dropped_audit_lines(1);
    }
}

fn outcome_of(call: &Call, conclusion: &Conclusion) -> &'static str {
    match conclusion {
        None => "cancelled",
        Some(Ok(result)) => {
            let is_of_a_tool = matches!(call.method(), "tools/call" | "tasks/result");
            match result.pick(["isError", "resultType"]) {
                [Some(flag), _] if is_of_a_tool && flag.as_str() == "true" => "tool_error",
                [_, Some(kind)] if kind.is_string("input_required") => "input_required",
                _ => "ok",
            }
        }
        Some(Err(error)) => match error.refusal() {
            Some(refusal) if refusal.reason == RpcError::CALL_TIMEOUT => "timeout",
            // A withdrawn token and the byte budget cut short a call that may have begun.
            Some(refusal) if !matches!(refusal.status, 401 | 500) => "refused",
            _ => "error",
        },
    }
}

/// What a request says of its client, if it says anything.
fn own_info(request: &Message) -> Option<&str> {
    match request.method() {
        "initialize" => json::member(request.present(Field::Params)?, "clientInfo"),
        _ => request.present(Field::ClientInfo),
    }
}

fn name_of(request: &Message) -> Option<Cow<'_, str>> {
    match Method::named(request.method())?.subject()? {
        Field::Name => request.string(Field::Name),
        Field::Uri => Some(without_secrets(&request.string(Field::Uri)?).into()),
        // A task's id is a secret.
        _ => None,
    }
}

/// A URI with no user, password, query or fragment. A `data:` URI is all content.
fn without_secrets(uri: &str) -> String {
    let up_to = |text: &str, ends: &[u8]| {
        text.bytes().position(|byte| ends.contains(&byte)).unwrap_or(text.len())
    };
    let (scheme, rest) = uri.split_at(up_to(uri, b":/?#"));
    if scheme.trim_ascii().eq_ignore_ascii_case("data") {
        return "data:".into();
    }
    let Some(mut rest) = rest.strip_prefix("://") else { return uri[..up_to(uri, b"?#")].into() };
    let authority = &rest[..up_to(rest, b"/?#")];
    // A password that was not escaped may hold what ends an authority, and then looks like a port.
    let host = authority.rsplit('@').next().unwrap_or_default();
    let is_cut_short = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err());
    if let Some(at) = if is_cut_short { rest } else { authority }.rfind('@') {
        rest = &rest[at + 1..];
    }
    [scheme, "://", &rest[..up_to(rest, b"?#")]].concat()
}

/// Escapes what JSON lets pass, but some readers take for a line's end or a terminal's command.
fn on_one_line(record: Json) -> Json {
    if record.as_str().is_ascii() {
        return record;
    }
    let mut text = String::new();
    for character in record.as_str().chars() {
        match character {
            '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    Json::trusted(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_keeps_only_its_scheme_host_and_path() {
        for (uri, kept) in [
            ("file:///srv/a@b.txt", "file:///srv/a@b.txt"),
            ("https://ann:secret@db.example:8443/a?key=secret#secret", "https://db.example:8443/a"),
            ("https://db.example?to=secret@b", "https://db.example"),
            ("https://[::1]/@scope/a", "https://[::1]/@scope/a"),
            ("postgres://ann:s@cret@db/a", "postgres://db/a"),
            ("postgres://ann:se/cr?et@db/a?x", "postgres://db/a"),
            ("notes:today?secret=https://a", "notes:today"),
            ("DATA:text/plain,secret", "data:"),
            ("é?secret", "é"),
            ("", ""),
        ] {
            assert_eq!(without_secrets(uri), kept);
        }
    }
}
