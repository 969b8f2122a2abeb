//! Sessions, and every transition of one. `close` has the last steps, and `expiry` the timers.
//!
//! ```text
//! Unannounced --initialize--> Initializing --result--> Open
//!      |                           |                    |
//!      +------------- begin_close (any cause) ----------+
//!                                  v
//!                               Closing --remove--> gone
//! ```
//!
//! An HTTP+SSE or stdio channel has an entry from the start, to hold its stream and calls. It is
//! `Unannounced` until `initialize`, which over stdio may never come.

#[cfg(feature = "bridge")]
mod branches;
mod carry;
mod close;
mod expiry;
mod room;
mod tombstones;

use alloc::collections::{BTreeSet, VecDeque};

pub(crate) use self::carry::Returning;
use self::tombstones::Tombstones;
use super::{Audit, Holder, Ledger, StreamKey, Subscribers};
use crate::endpoint::secrets::Secret;
use crate::endpoint::{CallId, CloseReason, Config, Gone, Limits, NodeId, RequestId, SessionId};
use crate::mcp::{Level, Peer, Principal};
use crate::util::{Arc, Schedule, Set, Table, Time, TimerQueue, lend_for_reading, prelude::*};
use crate::wire::{RpcError, RpcResult};

/// The `last_active` of a restored session that no request has named yet. Its last use may lie
/// before this clock's zero, so its `idle_check` says when it expires.
const UNUSED_SINCE_RESTORE: Time = Time::NEVER;

named_enum! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Transport {
        Streamable = "streamable-http",
        Sse = "http+sse",
        Lines = "stdio",
        /// A gateway has opened it, for a session of the merged mount.
        Branch = "merged",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unannounced,
    Initializing,
    Open,
    /// Each of the three before has its own, since a field would make the session larger.
    ClosingUnannounced,
    ClosingUnopened,
    Closing,
    /// Closing, and in `SessionTable::put_off`.
    PutOff,
}

#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) transport: Transport,
    /// What its client has asked for, if it has.
    pub(crate) log_level: Option<Level>,
    pub(crate) peer: Arc<Peer>,
    pub(crate) holdings: Holdings,
    secret: Secret,
    mount: u32,
    phase: Phase,
    /// Stdin has ended, so the channel closes with its last call.
    saw_eof: bool,
    last_active: Time,
    /// The deadline of its entry in `SessionTable::idle_checks`.
    idle_check: Time,
    subscriptions: u32,
    /// The bytes of its peer and subscriptions.
    charged: usize,
}

/// A session's count of its calls, streams and requests. Each table keeps its own share of it.
#[derive(Debug, Default)]
pub(crate) struct Holdings {
    /// The head of a list that runs through the calls, so that it needs no allocation.
    pub(super) newest_call: Option<CallId>,
    pub(super) calls: u32,
    /// Streams that can be resumed or listened on, oldest first.
    pub(crate) streams: Vec<StreamKey>,
    /// Requests that the client has yet to answer.
    pub(crate) requests: Vec<RequestId>,
    pub(super) requests_sent: u32,
    /// The bytes of its calls and streams.
    bytes: usize,
}

impl Holdings {
    /// One of its calls or streams had `before` bytes, and has `bytes` now.
    pub(in crate::endpoint::state) fn recount(&mut self, before: usize, bytes: usize) {
        self.bytes = self.bytes - before + bytes;
    }
}

impl Session {
    fn new(transport: Transport, mount: u32, peer: Arc<Peer>, secret: Secret, used: Time) -> Self {
        Self {
            transport,
            log_level: None,
            peer,
            secret,
            mount,
            phase: Phase::Unannounced,
            saw_eof: false,
            last_active: used,
            idle_check: Time::NEVER,
            holdings: Holdings::default(),
            subscriptions: 0,
            charged: 0,
        }
    }

    /// Whether the application has been told of it.
    pub(crate) fn is_announced(&self) -> bool {
        !matches!(self.phase, Phase::Unannounced | Phase::ClosingUnannounced)
    }

    /// Whether its `initialize` was answered, and it is not closing.
    pub(crate) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub(crate) fn mount(&self) -> u32 {
        self.mount
    }

    pub(crate) fn is_closing(&self) -> bool {
        !matches!(self.phase, Phase::Unannounced | Phase::Initializing | Phase::Open)
    }

    /// Whether it is closing before its `initialize` has had a result.
    pub(crate) fn has_failed_to_open(&self) -> bool {
        self.phase == Phase::ClosingUnopened
    }

    /// Whether its client can still send anything.
    pub(crate) fn takes_input(&self) -> bool {
        !self.saw_eof && !self.is_closing()
    }

    pub(crate) fn saw_eof(&self) -> bool {
        self.saw_eof
    }

    /// Whether its input has ended, and its last call too.
    pub(crate) fn has_run_dry(&self) -> bool {
        self.saw_eof && self.holdings.calls == 0
    }

    /// When it was last used, unless it has a call or is closing.
    pub(crate) fn unused_since(&self) -> Option<Time> {
        let used = if self.is_unused_since_restore() { Time::ZERO } else { self.last_active };
        (self.holdings.calls == 0 && !self.is_closing()).then_some(used)
    }

    fn is_unused_since_restore(&self) -> bool {
        self.last_active == UNUSED_SINCE_RESTORE
    }

    /// The first digits of its id: enough for a log, and useless to a thief.
    pub(crate) fn label(&self) -> String {
        self.secret.label()
    }
}

#[derive(Debug)]
pub(crate) struct SessionTable {
    table: Table<Session, SessionId>,
    /// When to look at each session next. A request only stamps `last_active`, so it touches no
    /// memory but its own session's, however many there are.
    idle_checks: Schedule<SessionId>,
    eof_timers: TimerQueue<Session, SessionId>,
    /// Sessions that have had a stream to listen on. They hear of every list.
    listening: Set<SessionId>,
    tombstones: Tombstones,
    /// Sessions that are closing, and have yet to get their tombstone and their place among the events.
    put_off: VecDeque<(SessionId, CloseReason)>,
    /// Those that came from the last process, in order.
    restored: Vec<SessionId>,
    /// A stop has saved sessions for the next process.
    has_handed_over: bool,
    #[cfg(feature = "bridge")]
    branches: branches::Branches,
    limits: Limits,
    node: Option<NodeId>,
}
lend_for_reading!(SessionTable => Table<Session, SessionId>);

impl SessionTable {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            table: Table::default(),
            idle_checks: Schedule::default(),
            eof_timers: TimerQueue::new(config.limits.eof_timeout()),
            listening: Set::default(),
            tombstones: Tombstones::default(),
            put_off: VecDeque::new(),
            restored: Vec::new(),
            has_handed_over: false,
            #[cfg(feature = "bridge")]
            branches: Default::default(),
            limits: config.limits.clone(),
            node: config.node_id.clone(),
        }
    }

    /// The sessions that are not branches.
    pub(crate) fn client_count(&self) -> usize {
        #[cfg(feature = "bridge")]
        return self.len() - self.branch_count();
        #[cfg(not(feature = "bridge"))]
        self.len()
    }

    #[cfg(not(feature = "bridge"))]
    pub(crate) fn trunk_of(&self, id: SessionId) -> SessionId {
        id
    }

    pub(crate) fn tombstone_count(&self) -> usize {
        self.tombstones.len()
    }

    pub(crate) fn listening(&self) -> impl Iterator<Item = SessionId> {
        self.listening.iter().copied()
    }

    /// The id that the client holds.
    pub(crate) fn secret_text(&self, id: SessionId) -> String {
        let Some(session) = expected!(self.get(id)) else { return String::new() };
        session.secret.to_text(self.node.as_ref(), id.0.index())
    }

    pub(crate) fn insert(
        &mut self,
        transport: Transport,
        mount: u32,
        peer: Arc<Peer>,
        now: Time,
        issue: &mut dyn FnMut() -> Secret,
    ) -> RpcResult<SessionId> {
        if self.client_count() >= self.limits.sessions {
            return Err(RpcError::overloaded("sessions"));
        }
        Ok(self.table.insert(Session::new(transport, mount, peer, issue(), now)))
    }

    pub(crate) fn begin_initialize(
        &mut self,
        id: SessionId,
        peer: Arc<Peer>,
        ledger: &mut Ledger,
    ) -> Result<(), Gone> {
        let session =
            expected!(self.table.get_mut(id)).filter(|it| !it.is_closing()).ok_or(Gone)?;
        ledger.charge(Holder::Session(id), &mut session.charged, peer.len());
        (session.phase, session.peer) = (Phase::Initializing, peer);
        Ok(())
    }

    /// `named` is the version in the result. The session may have closed meanwhile.
    pub(crate) fn finish_initialize(&mut self, id: SessionId, named: Option<&str>) {
        let Some(session) = self.table.get_mut(id) else { return };
        if session.phase != Phase::Initializing {
            return;
        }
        session.phase = Phase::Open;
        if let Some(name) = named.filter(|&name| name != session.peer.version.as_str()) {
            Arc::make_mut(&mut session.peer).settle_version(name);
        }
        if session.transport != Transport::Streamable {
            self.listening.insert(id);
        }
    }

    /// Finds the session that a request names, and notes that it was used. One of another
    /// transport, principal or mount is as good as unknown.
    pub(crate) fn find(
        &mut self,
        text: &[u8],
        transport: Transport,
        principal: &Principal,
        mount: u32,
        now: Time,
    ) -> RpcResult<SessionId> {
        if let Some((secret, slot)) = Secret::parse(text, self.node.as_ref())
            && let Some(id) = self.key_at(slot)
            && let Some(session) = self.table.get_mut(id)
            && session.secret.matches(&secret)
            && (session.transport, session.mount) == (transport, mount)
            && session.peer.principal == *principal
            && !session.is_closing()
        {
            session.last_active = now;
            return Ok(id);
        }
        // No client tries again after a 404, and this may be a session that was saved.
        if self.has_handed_over
            && transport == Transport::Streamable
            && !self.has_tombstone(text, principal, mount)
        {
            return Err(RpcError::refuse(503, "draining", "The server is restarting"));
        }
        let message = "Session not found. Send initialize for a new one";
        Err(RpcError::refuse(404, "unknown_session", message))
    }

    /// The mount of the session that a request names, whoever sent it.
    pub(crate) fn mount_of(&self, text: &[u8]) -> Option<u32> {
        Some(self.named(text)?.mount)
    }

    /// Whether the session that a request names may have been told this unknown version. One that
    /// has ended may have, and its client must hear that it has ended.
    pub(crate) fn may_have_version(&self, text: &[u8], version: &[u8]) -> bool {
        let session = self.named(text);
        session.is_none_or(|it| it.peer.was_told_version(version))
    }

    fn named(&self, text: &[u8]) -> Option<&Session> {
        let (secret, slot) = Secret::parse(text, self.node.as_ref())?;
        let session = self.table.get(self.key_at(slot)?)?;
        let has_id = matches!(session.transport, Transport::Streamable | Transport::Sse);
        (has_id && session.secret.matches(&secret)).then_some(session)
    }

    /// Whether this principal has this session on this mount, or had it a short while ago.
    pub(crate) fn is_or_was(&self, text: &[u8], principal: &Principal, mount: u32) -> bool {
        self.named(text).is_some_and(|it| (it.mount, &it.peer.principal) == (mount, principal))
            || self.has_tombstone(text, principal, mount)
    }

    /// Whether this principal had this session on this mount, a short while ago.
    pub(crate) fn has_tombstone(&self, text: &[u8], principal: &Principal, mount: u32) -> bool {
        let is_theirs = |it: &Session| (it.mount, &it.peer.principal) == (mount, principal);
        self.named(text).is_some_and(|it| it.phase == Phase::PutOff && is_theirs(it))
            || Secret::parse(text, self.node.as_ref())
                .is_some_and(|(secret, _)| self.tombstones.contains(&secret, principal, mount))
    }

    pub(super) fn holdings(&mut self, id: SessionId) -> Option<&mut Holdings> {
        Some(&mut self.table.get_mut(id)?.holdings)
    }

    /// Notes that a session was in use until now, and returns its holdings.
    pub(super) fn touch(&mut self, id: SessionId, now: Time) -> Option<&mut Holdings> {
        let session = self.table.get_mut(id)?;
        session.last_active = now;
        Some(&mut session.holdings)
    }

    pub(super) fn start_listening(&mut self, id: SessionId) {
        self.listening.insert(id);
    }

    pub(crate) fn set_log_level(&mut self, id: SessionId, level: Level) {
        let Some(session) = expected!(self.table.get_mut(id)) else { return };
        session.log_level = Some(level);
    }

    /// Notes that stdin has ended. False if that was known.
    pub(crate) fn end_input(&mut self, id: SessionId, now: Time) -> bool {
        let Some(session) = expected!(self.table.get_mut(id)) else { return false };
        let is_news = !core::mem::replace(&mut session.saw_eof, true);
        if is_news {
            self.eof_timers.set(id, now);
        }
        is_news
    }

    /// Run this once the calls and streams are in `audit`.
    pub(crate) fn check_invariants(&self, subscribers: &Subscribers, audit: &mut Audit) {
        let mut idle_checks = BTreeSet::new();
        for (id, session) in self.iter() {
            let buffered = audit.buffered.get(&Some(id)).copied().unwrap_or(0);
            assert_eq!(session.holdings.bytes, buffered, "the buffered bytes of {id:?}");
            let topics = || subscribers.topics_of(id.into());
            let count = if session.is_closing() { 0 } else { session.subscriptions as usize };
            assert_eq!(count, topics().count(), "the subscriptions of {id:?}");
            let mut bytes = topics().map(Subscribers::cost_of).sum();
            if matches!(session.phase, Phase::Initializing | Phase::Open) {
                bytes += session.peer.len();
            }
            audit.count(Holder::Session(id), session.charged, bytes);
            if session.idle_check != Time::NEVER {
                idle_checks.insert((session.idle_check, id));
            }
        }
        let scheduled = self.idle_checks.iter().map(|(deadline, &id, ())| (deadline, id));
        assert!(scheduled.eq(idle_checks), "the idle checks are not those of the sessions");
        assert!(self.listening().all(|id| self.table.contains(id)), "a closed session listens");
        self.eof_timers
            .check_invariants(&self.table, |session| session.saw_eof && !session.is_closing());
        self.tombstones.check_invariants();
        let put_off = self.iter().filter(|(_, it)| it.phase == Phase::PutOff);
        assert_eq!(put_off.count(), self.put_off.len(), "the closes that are put off");
        #[cfg(feature = "bridge")]
        self.check_branches();
    }
}

#[cfg(test)]
mod tests {
    use core::time::Duration;

    use super::*;
    use crate::endpoint::secrets::Secrets;
    use crate::endpoint::state::fixture::{Tables, at};
    use crate::mcp::Version;

    #[test]
    fn an_id_serves_only_its_own_transport_principal_and_mount() {
        let mut tables = Tables::new(|_| {});
        let id = tables.open_session();
        let (text, stranger) = (tables.sessions.secret_text(id), Some("stranger".into()));
        let mut find = |transport, principal, mount| {
            tables.sessions.find(text.as_bytes(), transport, principal, mount, at(0)).ok()
        };
        assert_eq!(find(Transport::Streamable, &None, 0), Some(id));
        assert_eq!(find(Transport::Sse, &None, 0), None);
        assert_eq!(find(Transport::Streamable, &stranger, 0), None);
        assert_eq!(find(Transport::Streamable, &None, 1), None);
    }

    #[test]
    fn a_close_begins_once_and_leaves_a_tombstone_for_a_minute() {
        let mut tables = Tables::new(|_| {});
        let id = tables.open_session();
        let Tables { sessions, subscribers, ledger, .. } = &mut tables;
        let text = sessions.secret_text(id).into_bytes();
        assert!(sessions.begin_close(id, subscribers, ledger));
        sessions.retire_id(id, at(1));
        assert!(!sessions.begin_close(id, subscribers, ledger));
        assert!(sessions.find(&text, Transport::Streamable, &None, 0, at(2)).is_err());
        assert!(
            sessions.has_tombstone(&text, &None, 0) && !sessions.has_tombstone(&text, &None, 1)
        );
        assert_eq!((ledger.total(), sessions.next_deadline()), (0, Some(at(61))));
        sessions.expire_tombstones(at(61));
        assert_eq!(sessions.pop_idle_check(at(61)), None);
        assert_eq!((sessions.tombstone_count(), sessions.next_deadline()), (0, None));
        tables.check();
    }

    #[test]
    fn a_session_expires_one_idle_period_after_its_last_use() {
        let mut tables = Tables::new(|limits| limits.session_idle = Duration::from_secs(10));
        let id = tables.open_session();
        let has_expired = |sessions: &mut SessionTable, now| {
            assert_eq!(sessions.pop_idle_check(now), Some(id));
            sessions.check_idle(id, sessions.get(id).unwrap().unused_since(), now)
        };
        tables.sessions.touch(id, at(4));
        assert!(!has_expired(&mut tables.sessions, at(10)));
        assert_eq!(tables.sessions.next_deadline(), Some(at(14)));
        assert!(has_expired(&mut tables.sessions, at(14)));
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn an_idle_session_is_small() {
        assert_eq!(size_of::<Session>(), 136);
    }

    #[test]
    fn the_label_of_a_line_channel_is_no_id() {
        let mut sessions = SessionTable::new(&Config::default());
        let peer = Arc::new(Peer::unknown(Version::V2025_11_25, None));
        let issue = &mut || Secrets::new([0; 32]).issue_label();
        let id = sessions.insert(Transport::Lines, 0, peer, at(0), issue).unwrap();
        assert_eq!(sessions.get(id).map(Session::label).as_deref(), Some("00000001"));
        assert_eq!(sessions.mount_of(sessions.secret_text(id).as_bytes()), None);
    }
}
