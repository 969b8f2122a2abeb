//! The upstreams that are in service. Each is a client session over a link.
//!
//! An upstream leaves this table the moment that it is stopped. So nothing that its process
//! writes afterwards can reach a client.

use core::time::Duration;

use super::alarms::{AlarmName, Alarms, Untyped};
use super::ids::{AnyUpstream, ServerId, UpstreamId, UpstreamSession};
use super::silence::{Stopwatch, Suspicion, TokenWait};
use super::stdio::{Attribution, Reader};
use crate::util::{SideTable, Time, lend_for_reading};

/// The length of each alarm that follows no setting.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Upstream {
    pub(super) server: ServerId,
    pub(super) session: UpstreamSession,
    pub(super) reader: Reader,
    pub(super) attribution: Attribution,
    pub(super) stopwatch: Stopwatch,
    pub(super) token_wait: TokenWait,
    /// While it has a ping to answer.
    pub(super) suspicion: Option<Suspicion>,
    pub(super) is_reported_hung: bool,
    /// It has been sent more than lists.
    pub(super) may_hold_state: bool,
    /// A `resources/subscribe` of the bridge's own has failed on its way.
    pub(super) lacks_subscriptions: bool,
    /// The id of the bridge's own `logging/setLevel`, and whether that has failed on its way.
    pub(super) level_request: Option<u64>,
    pub(super) lacks_level: bool,
}

named_enum! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) enum UpstreamAlarm {
        /// The client for which it is stalled may have left, which raises no event.
        Stalled = "stalled",
        /// An overlong line has not ended.
        LongLine = "long_line",
        /// What looked like a response behind other text was not followed by a real one.
        Garbled = "garbled",
        /// A probe is still unanswered.
        Probe = "probe",
        /// The server has had time to answer a notification, if it is one that does.
        Check = "check",
        /// The server ended or refused a `subscriptions/listen` that it was sent.
        ListenAgain = "listen_again",
        /// A ping is still unanswered.
        Ping = "ping",
        /// A remote session has been starting, listing or idle for long enough. A process has a
        /// timer of its own for that, which goes on to stop it.
        Timer = "timer",
    }
}

impl AlarmName for (UpstreamAlarm, UpstreamId) {
    fn untyped(self) -> Untyped {
        (self.0 as usize, Some(self.1.to_foreign()))
    }

    fn typed(name: Untyped) -> Option<Self> {
        Some((*UpstreamAlarm::ALL.get(name.0)?, UpstreamId::typed(name)?))
    }
}

#[derive(Debug)]
pub(super) struct Upstreams {
    table: SideTable<AnyUpstream, Upstream>,
    alarms: Alarms<(UpstreamAlarm, UpstreamId)>,
    long_line_timeout: Duration,
}
lend_for_reading!(Upstreams => SideTable<AnyUpstream, Upstream>);

impl Upstreams {
    pub(super) fn new(long_line_timeout: Duration) -> Self {
        Self { table: SideTable::default(), alarms: Alarms::default(), long_line_timeout }
    }

    pub(super) fn insert(
        &mut self,
        id: UpstreamId,
        server: ServerId,
        session: UpstreamSession,
        attribution: Attribution,
    ) {
        let upstream = Upstream {
            server,
            session,
            reader: Reader::default(),
            attribution,
            stopwatch: Stopwatch::default(),
            token_wait: TokenWait::Never,
            suspicion: None,
            is_reported_hung: false,
            may_hold_state: false,
            lacks_subscriptions: false,
            level_request: None,
            lacks_level: false,
        };
        self.table.insert(id, upstream);
    }

    pub(super) fn is_stalled_in(&self, id: UpstreamId, source: Option<u64>) -> bool {
        self.table.get(id).is_some_and(|upstream| upstream.reader.is_stalled_in(source))
    }

    pub(super) fn get_mut(&mut self, id: UpstreamId) -> Option<&mut Upstream> {
        self.table.get_mut(id)
    }

    pub(super) fn remove(&mut self, id: UpstreamId) -> Option<Upstream> {
        for &alarm in UpstreamAlarm::ALL.iter() {
            self.clear_alarm(id, alarm);
        }
        self.table.remove(id)
    }

    pub(super) fn set_alarm(&mut self, id: UpstreamId, alarm: UpstreamAlarm, now: Time) {
        let length =
            if alarm == UpstreamAlarm::LongLine { self.long_line_timeout } else { PATIENCE };
        self.set_alarm_in(id, alarm, now, length);
    }

    pub(super) fn set_alarm_in(
        &mut self,
        id: UpstreamId,
        alarm: UpstreamAlarm,
        now: Time,
        length: Duration,
    ) {
        self.alarms.set((alarm, id), now, length);
    }

    /// Starts a remote upstream's [`UpstreamAlarm::Timer`] over.
    pub(super) fn set_timer(&mut self, id: UpstreamId, now: Time, length: Duration) {
        match self.table.get_mut(id).map(|it| &mut it.token_wait) {
            Some(TokenWait::Waiting(left)) => *left = Some(length),
            _ => self.set_alarm_in(id, UpstreamAlarm::Timer, now, length),
        }
    }

    /// That timer stands still while a person may be logging in.
    pub(super) fn set_waiting_for_token(&mut self, id: UpstreamId, now: Time, is_waiting: bool) {
        let Some(upstream) = self.table.get_mut(id) else { return };
        let timer = (UpstreamAlarm::Timer, id);
        match (upstream.token_wait, is_waiting) {
            (TokenWait::Waiting(left), false) => {
                upstream.token_wait = TokenWait::Ended(now);
                if let Some(left) = left {
                    self.alarms.set(timer, now, left);
                }
            }
            (TokenWait::Never | TokenWait::Ended(_), true) => {
                let left = self.alarms.deadline(timer).map(|deadline| deadline.since(now));
                upstream.token_wait = TokenWait::Waiting(left);
                self.alarms.clear(timer);
            }
            _ => {}
        }
    }

    /// A server that has refused is asked again less soon, and further refusals do not put that off.
    pub(super) fn note_refused_listen(&mut self, id: UpstreamId, now: Time) {
        let alarm = (UpstreamAlarm::ListenAgain, id);
        if !self.alarms.is_set(alarm) {
            self.alarms.set(alarm, now, 10 * PATIENCE);
        }
    }

    pub(super) fn clear_alarm(&mut self, id: UpstreamId, alarm: UpstreamAlarm) {
        self.alarms.clear((alarm, id));
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.alarms.next_deadline()
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<(UpstreamAlarm, UpstreamId)> {
        self.alarms.pop_due(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::ids::upstream;

    #[test]
    fn an_upstream_takes_its_alarms_with_it() {
        let mut upstreams = Upstreams::new(Duration::from_secs(30));
        for id in [upstream(0), upstream(1)] {
            upstreams.insert(
                id,
                ServerId::of_mount(0),
                UpstreamSession::new(),
                Attribution::default(),
            );
            upstreams.set_alarm(id, UpstreamAlarm::LongLine, Time::ZERO);
        }
        upstreams.set_alarm(upstream(0), UpstreamAlarm::Garbled, Time::ZERO);
        assert_eq!(upstreams.next_deadline().map(Time::seconds), Some(1));
        upstreams.remove(upstream(0));
        let due = upstreams.next_deadline().unwrap();
        assert_eq!(due.seconds(), 30);
        assert_eq!(upstreams.pop_due(due), Some((UpstreamAlarm::LongLine, upstream(1))));
        assert_eq!(upstreams.next_deadline(), None);
    }
}
