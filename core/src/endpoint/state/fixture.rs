//! The tables without an endpoint, for their unit tests.

use super::{
    Audit, CallTable, Destination, ExchangeTable, Ledger, SessionTable, Sink, StreamKey,
    StreamTable, Subscribers, Transport, lend,
};
use crate::endpoint::event::Received;
use crate::endpoint::secrets::Secrets;
use crate::endpoint::{Call, CallId, Config, EventQueue, ExchangeId, Limits, SessionId};
use crate::mcp::{Method, Peer, Principal, Version};
use crate::util::{Arc, Time, prelude::*};
use crate::wire::{Accept, Json, Message};

pub(super) fn at(seconds: u64) -> Time {
    Time::from_micros(seconds * 1_000_000)
}

pub(super) fn call(id: CallId, principal: Principal) -> Call {
    let text = Json::from_static(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#);
    let received = Received {
        is_merged: false,
        message: Message::parse(text).unwrap(),
        method: Method::CallTool,
        peer: Arc::new(Peer::unknown(Version::V2025_11_25, principal)),
        head: None,
        session: None,
        mount: 0,
        log_level: None,
    };
    Call::new(id, received)
}

pub(super) struct Tables {
    pub(super) now: Time,
    pub(super) exchanges: ExchangeTable,
    pub(super) streams: StreamTable,
    pub(super) calls: CallTable,
    pub(super) sessions: SessionTable,
    pub(super) subscribers: Subscribers,
    pub(super) ledger: Ledger,
    pub(super) events: EventQueue,
    secrets: Secrets,
}

impl Tables {
    pub(super) fn new(adjust: impl FnOnce(&mut Limits)) -> Self {
        let mut config = Config::default();
        adjust(&mut config.limits);
        Self {
            now: at(0),
            exchanges: ExchangeTable::new(&config),
            streams: StreamTable::new(&config),
            calls: CallTable::default(),
            sessions: SessionTable::new(&config),
            subscribers: Subscribers::default(),
            ledger: Ledger::default(),
            events: EventQueue::default(),
            secrets: Secrets::new([0; 32]),
        }
    }

    pub(super) fn open_session(&mut self) -> SessionId {
        let peer = Arc::new(Peer::unknown(Version::V2025_11_25, None));
        let id = self
            .sessions
            .insert(Transport::Streamable, 0, peer.clone(), at(0), &mut || self.secrets.issue())
            .unwrap();
        self.sessions.watch_idle(id, at(0));
        self.sessions.begin_initialize(id, peer, &mut self.ledger).unwrap();
        self.sessions.finish_initialize(id, None);
        id
    }

    pub(super) fn open_reply(&mut self, session: SessionId) -> (StreamKey, ExchangeId) {
        let id = self.exchanges.open(None, Vec::new());
        let to = Destination::Post(id, Accept::BOTH);
        (self.streams.open_reply(to, Some(session), None, &mut self.exchanges), id)
    }

    pub(super) fn begin_call(&mut self, session: SessionId) -> CallId {
        let (id, (stream, _)) = (self.calls.next_key(), self.open_reply(session));
        self.calls.insert(call(id, None), Some(session), Sink::Stream(stream), lend!(self));
        self.streams.bind_call(stream, id, lend!(self));
        id
    }

    pub(super) fn check(&self) {
        let audit = &mut Audit::default();
        self.exchanges.check_invariants(audit);
        self.streams.check_invariants(&self.exchanges, &self.sessions, audit);
        self.calls.check_invariants(&self.sessions, &self.streams, &self.subscribers, audit);
        self.sessions.check_invariants(&self.subscribers, audit);
        self.ledger.check_invariants(audit);
    }
}
