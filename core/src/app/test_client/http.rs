//! Carries the test client's link to its endpoint, in memory and with no connection.

use serde_json::{Value, json};

use super::TestClient;
use crate::client::RemoteTransport;
use crate::client::http::{
    Content, HttpEvent, HttpFailure, HttpHead, HttpLink, HttpRequest, LinkEvent, LinkIo,
    LinkSettings, TransferId,
};
use crate::endpoint::{ExchangeId, Part};
use crate::mcp::Version;
use crate::wire::{Kind, Message, RequestHead, ResponseHead, RpcError, json};

/// A test should see what its server says, so this link neither mends nor limits anything.
pub(super) fn new_link(version: Version) -> HttpLink {
    let settings = LinkSettings {
        recovers: false,
        doubts_sessions: false,
        message_bytes: usize::MAX,
        json_depth: usize::MAX,
        batch_messages: usize::MAX,
        timeout: core::time::Duration::MAX,
    };
    let mut link = HttpLink::new(RemoteTransport::StreamableHttp, settings);
    if version.is_stateless() {
        link.speak_stateless(version.as_str());
    }
    link
}

impl<S: 'static> TestClient<S> {
    /// Returns the error for a message that is not JSON-RPC.
    pub(super) fn send(&mut self, message: &Value) -> Result<(), RpcError> {
        self.settle();
        self.link.send(self.endpoint.now(), message.clone().into())?;
        self.settle();
        Ok(())
    }

    /// Does all that can be done without time passing.
    pub(super) fn settle(&mut self) {
        loop {
            if self.exchange() || self.app.step(&mut self.endpoint, &mut self.state).is_some() {
                continue;
            }
            let Some(job) = self.app.poll_job() else { return };
            // Nothing reads while the job has the thread, so its notices pile up unrefused.
            job.waiting_with(|_| {}).run();
        }
    }

    /// Reads every response, and makes the next request. False if there is none.
    fn exchange(&mut self) -> bool {
        let now = self.endpoint.now();
        while let Some(exchange) = self.endpoint.poll_ready() {
            while let Ok(Some(part)) = self.endpoint.poll_part(exchange) {
                self.take_part(exchange, part);
            }
        }
        self.link.handle_timeout(now, now);
        while let Some(event) = self.link.poll_event() {
            self.take_event(event);
        }
        let tools = &self.app.runtime.catalog.tools.entries;
        match self.link.poll_io(now, &|name| Some(&tools.get(name)?.details.mirrors), None) {
            Some(LinkIo::Send(transfer, request)) => self.open(transfer, request),
            Some(LinkIo::Abort(transfer) | LinkIo::Finish(transfer)) => {
                if let Some(at) = self.exchanges.iter().position(|it| it.1 == transfer) {
                    self.endpoint.disconnect(now, self.exchanges.remove(at).0);
                }
            }
            None => return false,
        }
        true
    }

    fn open(&mut self, transfer: TransferId, request: HttpRequest) {
        let mut head = RequestHead::new(request.method, "/mcp");
        for (name, value) in &self.headers {
            head.push_header(name, value.as_bytes());
        }
        for (name, value) in request.headers.lines().filter_map(|line| line.split_once(": ")) {
            if !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
                head.push_header(name, value.as_bytes());
            }
        }
        let now = self.endpoint.now();
        let exchange = self.endpoint.open(now, head);
        self.exchanges.push((exchange, transfer));
        self.endpoint.receive_body(now, exchange, request.body.concat().into());
    }

    fn take_part(&mut self, exchange: ExchangeId, part: Part) {
        let Some(at) = self.exchanges.iter().position(|it| it.0 == exchange) else { return };
        let (now, transfer) = (self.endpoint.now(), self.exchanges[at].1);
        if matches!(part, Part::Whole(..) | Part::End(_) | Part::Abort) {
            self.exchanges.remove(at);
        }
        let events = match part {
            Part::WantBody => vec![],
            Part::Whole(head, body) => vec![read(&head), HttpEvent::Data(body), HttpEvent::End],
            Part::Start(head) => vec![read(&head)],
            Part::Chunk(data) => vec![HttpEvent::Data(data)],
            Part::End(data) => vec![HttpEvent::Data(data), HttpEvent::End],
            Part::Abort => {
                let why = "it has closed the connection".into();
                vec![HttpEvent::Failed(HttpFailure { why, may_have_run: true })]
            }
        };
        for event in events {
            self.link.receive(now, transfer, event);
        }
    }

    fn take_event(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Message(message, _) => self.take_message(&message),
            LinkEvent::Failed(Some(request), failure) => {
                let own = || RpcError::internal(&["The server ", &failure.explanation()].concat());
                self.responses.insert(request, Err(failure.error.clone().unwrap_or_else(own)));
            }
            _ => {}
        }
    }

    fn take_message(&mut self, message: &Message) {
        let Ok(mut value) = message.text().decode::<Value>() else { return };
        match message.kind() {
            Kind::Response => {
                let outcome = message.outcome().map(|_| value["result"].take());
                self.responses.extend(json::own_id(message.id()).map(|id| (id, outcome)));
            }
            Kind::Request => {
                let reply =
                    json!({ "jsonrpc": "2.0", "id": value["id"], "result": self.answer(&value) });
                expected!(self.link.send(self.endpoint.now(), reply.into()).ok());
            }
            Kind::Notification => self.notifications.push(value),
        }
    }

    pub(super) fn answer(&mut self, question: &Value) -> Value {
        let method = question["method"].as_str().unwrap_or_default();
        self.answerer.as_mut().map_or(json!({}), |answer| answer(method, &question["params"]))
    }
}

fn read(head: &ResponseHead) -> HttpEvent {
    let value = |name: &str| Some(head.headers().find(|it| it.0.eq_ignore_ascii_case(name))?.1);
    let is_stream = value("Content-Type").is_some_and(|it| it.starts_with("text/event-stream"));
    HttpEvent::Head(HttpHead {
        challenge: Default::default(),
        status: head.status(),
        content: if is_stream { Content::Events } else { Content::Json },
        session: value("Mcp-Session-Id").map(Into::into),
    })
}
