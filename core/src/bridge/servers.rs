//! What is known of each configured server: its era, its greetings, and whether it can start.

use alloc::collections::BTreeMap;
use core::time::Duration;

use super::alarms::{Alarms, backoff};
use super::ids::ServerId;
use super::mirrors::Mirrors;
use super::settings::ServerSettings;
use crate::client::Era;
use crate::endpoint::CallId;
use crate::mcp::Abilities;
use crate::mcp::translate::ServerProfile;
use crate::util::{Time, prelude::*};
use crate::wire::Json;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Servers {
    list: Vec<KnownServer>,
    /// When each may be probed again.
    probes: Alarms<ServerId>,
}

#[derive(Debug, Default)]
struct KnownServer {
    settings: ServerSettings,
    era: Option<Era>,
    /// A handshake-era server may shape its tools by its client's abilities, so it has a greeting
    /// for each set of them.
    greetings: BTreeMap<Abilities, Json>,
    /// From the latest greeting.
    profile: ServerProfile,
    /// Calls that came before the era was known, by arrival.
    queue: BTreeMap<u64, CallId>,
    mirrors: Mirrors,
    /// A process of it has exited over a newer version than this.
    newest_offer: Option<&'static str>,
    is_being_probed: bool,
    failed_probes: u32,
    /// Why the last probe failed.
    fault: Option<String>,
    /// The operator has been told of `stateful`.
    has_state_warning: bool,
}

impl Servers {
    pub(super) fn new(settings: impl IntoIterator<Item = ServerSettings>) -> Self {
        let server = |settings: ServerSettings| KnownServer {
            settings: settings.in_effect(),
            ..KnownServer::default()
        };
        Self { list: settings.into_iter().map(server).collect(), probes: Alarms::default() }
    }

    pub(super) fn settings(&self, id: ServerId) -> &ServerSettings {
        &self.get(id).settings
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ServerId> + use<> {
        (0..self.list.len()).map(ServerId::of_mount)
    }

    pub(super) fn era(&self, id: ServerId) -> Option<Era> {
        self.get(id).era
    }

    /// Whether `initialize` may be a method that the server does not have.
    pub(super) fn may_lack_handshake(&self, id: ServerId) -> bool {
        matches!(self.era(id), Some(Era::StatelessOrDual | Era::Stateless))
    }

    pub(super) fn note_no_handshake(&mut self, id: ServerId) {
        self.get_mut(id).era = Some(Era::Stateless);
    }

    pub(super) fn note_handshake(&mut self, id: ServerId) {
        if self.era(id) == Some(Era::StatelessOrDual) {
            self.get_mut(id).era = Some(Era::Dual);
        }
    }

    pub(super) fn newest_offer(&self, id: ServerId) -> Option<&'static str> {
        self.get(id).newest_offer
    }

    pub(super) fn limit_offer(&mut self, id: ServerId, newest: &'static str) {
        self.get_mut(id).newest_offer = Some(newest);
    }

    pub(super) fn greeting(&self, id: ServerId, abilities: Abilities) -> Option<&Json> {
        self.get(id).greetings.get(&abilities)
    }

    pub(super) fn keep_greeting(&mut self, id: ServerId, abilities: Abilities, greeting: &Json) {
        self.get_mut(id).greetings.insert(abilities, greeting.detached());
        self.get_mut(id).profile = ServerProfile::of(greeting);
    }

    pub(super) fn profile(&self, id: ServerId) -> &ServerProfile {
        &self.get(id).profile
    }

    pub(super) fn mirrors(&mut self, id: ServerId) -> &mut Mirrors {
        &mut self.get_mut(id).mirrors
    }

    /// True once.
    pub(super) fn take_state_warning(&mut self, id: ServerId) -> bool {
        !core::mem::replace(&mut self.get_mut(id).has_state_warning, true)
    }

    // Calls that wait for the era.

    pub(super) fn enqueue(&mut self, id: ServerId, arrival: u64, call: CallId) {
        self.get_mut(id).queue.insert(arrival, call);
    }

    pub(super) fn dequeue(&mut self, id: ServerId, arrival: u64) {
        self.get_mut(id).queue.remove(&arrival);
    }

    pub(super) fn queued(&self, id: ServerId) -> impl Iterator<Item = CallId> {
        self.get(id).queue.values().copied()
    }

    pub(super) fn take_queue(&mut self, id: ServerId) -> impl Iterator<Item = CallId> + use<> {
        core::mem::take(&mut self.get_mut(id).queue).into_values()
    }

    // Health.

    pub(super) fn is_any_healthy(&self) -> bool {
        self.list.iter().any(|server| server.fault.is_none())
    }

    /// Why the server cannot start, unless a probe is finding out whether it can now.
    pub(super) fn outage(&self, id: ServerId) -> Option<&str> {
        let server = self.get(id);
        if server.is_being_probed { None } else { server.fault.as_deref() }
    }

    /// Whether the probe that has just ended was the first sign of an outage.
    pub(super) fn has_just_failed(&self, id: ServerId) -> bool {
        self.get(id).failed_probes == 1 && !self.get(id).is_being_probed
    }

    pub(super) fn begin_probe(&mut self, id: ServerId) {
        self.get_mut(id).is_being_probed = true;
    }

    /// Returns whether the server has changed from one era to the other.
    pub(super) fn finish_probe(&mut self, id: ServerId, era: Era, greeting: Option<&Json>) -> bool {
        let server = self.get_mut(id);
        (server.is_being_probed, server.newest_offer) = (false, None);
        let has_changed =
            server.era.is_some_and(|old| (old == Era::Handshake) != (era == Era::Handshake));
        // A second probe must not forget what a session found out.
        if era != Era::StatelessOrDual || server.era != Some(Era::Stateless) {
            server.era = Some(era);
        }
        if has_changed {
            server.greetings.clear();
        }
        if let Some(greeting) = greeting {
            self.keep_greeting(id, Abilities::NONE, greeting);
        }
        has_changed
    }

    /// Returns whether the server was healthy until now.
    pub(super) fn fail_probe(&mut self, id: ServerId, cause: &str) -> bool {
        let server = self.get_mut(id);
        server.is_being_probed = false;
        server.failed_probes = server.failed_probes.saturating_add(1);
        server.fault.replace(cause.into()).is_none()
    }

    pub(super) fn probe_after_backoff(&mut self, id: ServerId, now: Time) {
        let wait = backoff(self.get(id).failed_probes.saturating_add(2), LONGEST_BACKOFF);
        self.probes.set(id, now, wait);
    }

    /// An upstream failed to start. A client may be to blame, so only a probe can tell.
    pub(super) fn probe_soon(&mut self, id: ServerId, now: Time) {
        if !self.get(id).is_being_probed && !self.probes.is_set(id) {
            self.probes.set(id, now, backoff(1, LONGEST_BACKOFF));
        }
    }

    /// An upstream has started and answered. Returns whether that ends an outage.
    pub(super) fn note_working(&mut self, id: ServerId) -> bool {
        self.probes.clear(id);
        let server = self.get_mut(id);
        server.failed_probes = 0;
        server.fault.take().is_some()
    }

    pub(super) fn cancel_probes(&mut self) {
        self.probes = Alarms::default();
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.probes.next_deadline()
    }

    /// A server that is due to be probed.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<ServerId> {
        self.probes.pop_due(now)
    }

    fn get(&self, id: ServerId) -> &KnownServer {
        &self.list[id.mount()]
    }

    fn get_mut(&mut self, id: ServerId) -> &mut KnownServer {
        &mut self.list[id.mount()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_probes_back_off_until_one_succeeds() {
        let (mut servers, id) = (Servers::new([ServerSettings::default()]), ServerId::of_mount(0));
        for (is_news, wait_ms) in [(true, 400), (false, 800), (false, 1600)] {
            servers.begin_probe(id);
            assert_eq!(servers.outage(id), None, "a call may wait for the probe");
            assert_eq!(servers.fail_probe(id, "ended"), is_news);
            servers.probe_after_backoff(id, Time::ZERO);
            assert_eq!(servers.next_deadline(), Some(Time::from_micros(wait_ms * 1000)));
            assert_eq!((servers.outage(id), servers.is_any_healthy()), (Some("ended"), false));
        }
        assert!(servers.note_working(id));
        assert_eq!((servers.next_deadline(), servers.is_any_healthy()), (None, true));
    }

    #[test]
    fn a_second_probe_keeps_what_a_session_found_unless_the_era_has_changed() {
        let (mut servers, id) = (Servers::new([ServerSettings::default()]), ServerId::of_mount(0));
        assert!(!servers.finish_probe(id, Era::StatelessOrDual, Some(&Json::empty())));
        servers.note_no_handshake(id);
        assert!(!servers.finish_probe(id, Era::StatelessOrDual, None));
        assert_eq!(servers.era(id), Some(Era::Stateless));
        assert!(servers.greeting(id, Abilities::NONE).is_some());
        assert!(servers.finish_probe(id, Era::Handshake, None));
        assert!(servers.greeting(id, Abilities::NONE).is_none());
    }
}
