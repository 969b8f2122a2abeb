//! From a response's head and body to the server's messages.

use super::session::Phase;
use super::streams::SHORT_LIFE;
use super::transfers::{Purpose, Stage, TransferId};
use super::{Content, Failure, FailureKind, HttpEvent, HttpHead, HttpLink, LinkEvent, LinkIo};
use crate::util::Time;
use crate::wire::http::{EventKind, ServerEvent};
use crate::wire::{Field, Gathered, Kind, Message, Payload, RpcError, json};

/// No more is read of a refusal, which may be a whole web page.
const LONGEST_REFUSAL: usize = 256 * 1024;
const LONGEST_ENDPOINT: usize = 8 * 1024;

impl HttpLink {
    /// Takes what has become of a transfer's request. A stale id is ignored.
    pub(crate) fn receive(&mut self, now: Time, id: TransferId, event: HttpEvent) {
        let Some(stage) = self.transfers.get(id).map(|it| it.stage) else { return };
        if stage == Stage::Events && matches!(event, HttpEvent::End | HttpEvent::Failed(_)) {
            self.holds.note_stream_end();
        }
        match (event, stage) {
            (HttpEvent::Head(head), Stage::Sent) if self.hold_denied(id, &head) => {}
            (HttpEvent::Head(head), Stage::Sent) => self.take_head(now, id, head),
            (HttpEvent::Data(data), Stage::Body(status)) => self.take_body(now, id, status, &data),
            (HttpEvent::Data(data), Stage::Events) => self.take_events(now, id, &data),
            (HttpEvent::End, Stage::Body(status)) => self.end_body(now, id, status),
            // The status says enough.
            (HttpEvent::Failed(_), Stage::Body(status @ 300..)) => self.end_body(now, id, status),
            (HttpEvent::End, Stage::Events) => {
                self.transfers.update(id, |it| it.stage = Stage::Ended);
                self.take_cut(now, id, None);
            }
            (HttpEvent::Failed(failure), _) if stage.is_connected() => {
                self.transfers.update(id, |it| it.stage = Stage::Ended);
                self.take_cut(now, id, Some(Failure::of_connection(&failure)));
            }
            _ => {}
        }
    }

    fn take_head(&mut self, now: Time, id: TransferId, head: HttpHead) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        if self.asks_about_sessions(transfer) {
            return self.take_word_on_sessions(now, id, head.status);
        }
        let (purpose, is_request) = (transfer.purpose, transfer.request.is_some());
        let deadline = transfer.deadline();
        let wants_events = purpose == Purpose::Stream || transfer.has_streamed;
        let has_worked = purpose == Purpose::Stream && transfer.has_streamed;
        let (is_current, is_ok) = (transfer.epoch == self.session.epoch, head.status / 100 == 2);
        let asker = transfer.answered().and_then(|question| self.transfers.asker_of(question));
        self.outbox.note_taken(id);
        if transfer.is_opening_post() && is_ok && !self.is_sse() {
            self.session.id = head.session;
        }
        if self.session.phase == Phase::Closed {
            self.remove(now, id, LinkIo::Finish);
            if purpose == Purpose::Opening {
                self.delete_session(deadline.unwrap_or(now));
            }
            return;
        }
        if !is_ok {
            self.transfers.update(id, |it| it.stage = Stage::Body(head.status));
            return self.transfers.set_deadline(id, Some(now + self.settings.timeout));
        }
        if purpose == Purpose::Call {
            self.listen_again();
        }
        if let Some(asker) = asker {
            self.transfers.set_question(asker, None);
        }
        match head.content {
            Content::Events if wants_events => self.begin_events(now, id),
            // A proxy's page may stand in for the server for a while.
            _ if has_worked && !self.is_sse() => {
                self.hang_up(id, LinkIo::Abort);
                self.take_cut(now, id, Some(Failure::broken("sent no event stream")));
            }
            _ if wants_events => self.fail(now, id, Failure::broken("sent no event stream")),
            _ if !is_request => drop(self.remove(now, id, LinkIo::Finish)),
            _ if self.is_sse() && is_current => self.hang_up(id, LinkIo::Finish),
            _ if self.is_sse() => self.fail(now, id, Failure::cut("its stream has ended")),
            Content::Events => self.begin_events(now, id),
            // Some servers give JSON another type, or none.
            Content::Json | Content::Other => {
                self.transfers.update(id, |it| it.stage = Stage::Body(head.status));
            }
        }
    }

    fn take_body(&mut self, now: Time, id: TransferId, status: u16, data: &[u8]) {
        let Some(held) = expected!(self.transfers.get(id)).map(|it| it.body.len()) else { return };
        // A server may send white space while it works, for as long as it likes.
        let data = if held == 0 { data.trim_ascii_start() } else { data };
        let most = self.settings.message_bytes;
        if status >= 300 && held + data.len() > most.min(LONGEST_REFUSAL) {
            self.hang_up(id, LinkIo::Abort);
            self.end_body(now, id, status);
        } else if held + data.len() > most {
            self.fail(now, id, Failure::too_long(most));
        } else if !data.is_empty() {
            self.transfers.update(id, |it| it.body.push(data, most - held - data.len()));
            self.transfers.set_deadline(id, Some(now + self.settings.timeout));
        }
    }

    pub(super) fn end_body(&mut self, now: Time, id: TransferId, status: u16) {
        self.transfers.set_deadline(id, None);
        let body = self.transfers.update(id, |transfer| {
            transfer.stage = Stage::Ended;
            core::mem::take(&mut transfer.body).finish()
        });
        let Some(body) = expected!(body) else { return };
        if status >= 300 {
            return self.take_refusal(now, id, status, body.bytes());
        }
        let is_empty = body.bytes().is_empty();
        let cause = match self.take_payload(now, id, body) {
            _ if self.transfers.get(id).is_none_or(|it| it.stage != Stage::Ended) => return,
            Err(_) if !is_empty => "sent something other than JSON-RPC".into(),
            _ => format!("answered HTTP {status} with no response to the request"),
        };
        self.fail(now, id, Failure::broken(cause));
    }

    fn take_events(&mut self, now: Time, id: TransferId, mut data: &[u8]) {
        let most = self.settings.message_bytes;
        while self.transfers.get(id).is_some_and(|it| it.stage == Stage::Events)
            && let Some(Some(event)) =
                self.transfers.update(id, |it| it.events.next(&mut data, most))
        {
            match event {
                Ok(event) => self.take_event(now, id, event),
                Err(_) => self.take_long_event(now, id),
            }
        }
    }

    fn take_event(&mut self, now: Time, id: TransferId, event: ServerEvent) {
        match event.kind {
            EventKind::Message if !event.data.bytes().trim_ascii_start().is_empty() => {
                // Any other stream may bring the same greeting each time, and end.
                self.transfers.update(id, |it| {
                    if it.is_polled() {
                        it.vain_rounds = 0;
                    }
                });
                if let Err(error) = self.take_payload(now, id, event.data) {
                    self.emit(LinkEvent::Skipped(error.message()));
                }
            }
            EventKind::Endpoint if self.is_sse() && self.session.endpoint.is_none() => {
                let endpoint = str::from_utf8(event.data.bytes().trim_ascii()).ok();
                self.session.endpoint =
                    endpoint.filter(|it| it.len() <= LONGEST_ENDPOINT).map(Into::into);
                self.first_failure = None;
                self.transfers.set_deadline(id, None);
                if self.session.endpoint.is_none() {
                    let failure = Failure::new(FailureKind::Broken, "named no usable endpoint");
                    self.fail(now, id, failure);
                }
            }
            _ => {}
        }
    }

    fn take_payload(&mut self, now: Time, id: TransferId, text: Gathered) -> Result<(), RpcError> {
        let (depth, batch) = (self.settings.json_depth, self.settings.batch_messages);
        match text.parse(depth, batch).map_err(|malformed| malformed.error)? {
            Payload::Single(message) => self.take_message(now, id, message),
            Payload::Batch(elements) => {
                for element in elements {
                    match element.message {
                        Ok(message) => self.take_message(now, id, message),
                        Err(malformed) => self.emit(LinkEvent::Skipped(malformed.error.message())),
                    }
                }
            }
        }
        Ok(())
    }

    fn take_message(&mut self, now: Time, id: TransferId, message: Message) {
        // The rest of a batch, behind its response.
        let Some(transfer) = self.transfers.get(id) else { return };
        let own_request = transfer.request;
        match message.kind() {
            Kind::Response => {}
            Kind::Request => return self.take_question(now, id, message),
            Kind::Notification => return self.emit(LinkEvent::Message(message, own_request)),
        }
        let named = json::own_id(message.id());
        match own_request {
            Some(_) if named == own_request => self.conclude(now, id, message),
            // Where it came says what an error is about, whatever its id.
            Some(request) if let Err(error) = message.outcome() => {
                if let Some(response) = expected!(Message::error(request, &error).ok()) {
                    self.conclude(now, id, response);
                }
            }
            Some(_) => self.emit(LinkEvent::Skipped("It answers another request".into())),
            None => match named.and_then(|request| self.transfers.of_request(request)) {
                Some(answered) if self.was_sent(answered) => self.conclude(now, answered, message),
                Some(_) => self.emit(LinkEvent::Skipped("It answers an unsent request".into())),
                None => self.emit(LinkEvent::Message(message, None)),
            },
        }
    }

    fn take_question(&mut self, now: Time, id: TransferId, question: Message) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        let (own_request, is_needed) = (transfer.request, question.method() != "ping");
        if transfer.epoch != self.session.epoch {
            // Its answer could only be taken for that to another question.
            if is_needed {
                self.fail(now, id, Failure::cut("it has lost its session"));
            }
            return;
        }
        if is_needed && own_request.is_some() {
            self.transfers.set_question(id, Some(question.id()));
        }
        self.emit(LinkEvent::Message(question, own_request));
    }

    fn was_sent(&self, id: TransferId) -> bool {
        self.transfers.get(id).is_some_and(|it| !it.is_unsent())
    }

    /// A transfer's request has its response.
    fn conclude(&mut self, now: Time, id: TransferId, response: Message) {
        if self.transfers.get(id).is_some_and(|it| it.listing.is_some()) {
            return self.take_listing(id, response.outcome().ok());
        }
        let Some(transfer) = expected!(self.remove(now, id, LinkIo::Finish)) else { return };
        if transfer.carries_notices() && transfer.has_streamed {
            self.holds.note_stream_end();
            // Nothing is replayed to the next listen. If each ends at once, there is no end to gaps.
            self.gaps.is_open |=
                transfer.streaming_since.is_some_and(|it| now.since(it) >= SHORT_LIFE);
        }
        let Some(request) = expected!(transfer.message) else { return };
        let is_granted = !response.has(Field::Error);
        match transfer.purpose {
            Purpose::Opening => self.end_opening(now, request, &response),
            Purpose::Chore if is_granted && !transfer.is_own => self.session.note_setting(&request),
            Purpose::Chore if !is_granted && transfer.is_own => {
                let cause = format!("refused {} in its new session", request.method());
                self.emit(LinkEvent::Failed(None, Failure::new(FailureKind::Refused, cause)));
            }
            _ => {}
        }
        if !transfer.is_own {
            self.emit(LinkEvent::Message(response, transfer.request));
        }
    }
}
