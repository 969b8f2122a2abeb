//! What is known of each configured server: its settings, its era, what it has said of itself, and
//! whether it can start.

use core::time::Duration;

use super::alarms::Alarms;
use super::ids::ServerId;
use super::memory::{ClientKind, Memory};
use super::mirrors::Mirrors;
use super::pools::PoolId;
use super::settings::ServerSettings;
use crate::client::{Era, RemoteServer};
use crate::endpoint::CallId;
use crate::mcp::translate::ServerProfile;
use crate::mcp::{Abilities, List, Topic, greeting};
use crate::util::{Arc, Map, Time, backoff, prelude::*};
use crate::wire::Json;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A try costs a remote server one request, and nobody a process.
const LONGEST_REMOTE_BACKOFF: Duration = Duration::from_secs(5);
/// Wrong credentials, tried often, may get their account locked.
const LONGEST_REBUFFED_BACKOFF: Duration = Duration::from_secs(300);
/// Calls have a remote server that turns us away tried again, but no more often than this.
const REMOTE_RETRY: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Servers {
    list: Vec<KnownServer>,
    /// When each may be probed again.
    probes: Alarms<ServerId>,
}

#[derive(Debug, Default)]
struct KnownServer {
    settings: ServerSettings,
    /// `None` for a command.
    remote: Option<Arc<RemoteServer>>,
    /// It is remote, and has asked something without saying for which call.
    is_vague: bool,
    is_removed: bool,
    era: Option<Era>,
    /// From an earlier run. It will do for answers from memory, but a start waits for a probe.
    remembered_era: Option<Era>,
    /// Only a death says that it has no handshake.
    is_era_a_guess: bool,
    memory: Memory,
    spare: Option<PoolId>,
    /// Which lists it has declared to any client.
    has_list: [bool; List::ALL.len()],
    /// A handshake-era server may shape its tools by its client's abilities, so it has a greeting
    /// for each set of them.
    greetings: Map<Abilities, Json>,
    /// From the latest greeting.
    profile: ServerProfile,
    /// Calls that wait for a probe or a scout, by arrival.
    queue: Map<u64, CallId>,
    mirrors: Mirrors,
    /// A process of it has exited over a newer version than this.
    newest_offer: Option<&'static str>,
    is_being_probed: bool,
    failed_probes: u32,
    /// Those of them that it has turned away. An outage must not lengthen the pause after these.
    rebuffed_probes: u32,
    failed_at: Time,
    /// The place of that failure among the arrivals of calls.
    failed_arrival: u64,
    /// It is remote, and has turned us away since its last probe began.
    has_rebuffed: bool,
    /// It is remote, and has not taken an `initialize`, which `server/discover` would not find out.
    is_handshake_in_doubt: bool,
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

    pub(super) fn set_settings(&mut self, id: ServerId, settings: ServerSettings) {
        self.get_mut(id).settings = settings.in_effect();
    }

    pub(super) fn remote(&self, id: ServerId) -> Option<&Arc<RemoteServer>> {
        self.get(id).remote.as_ref()
    }

    pub(super) fn is_remote(&self, id: ServerId) -> bool {
        self.remote(id).is_some()
    }

    pub(super) fn set_remote(&mut self, id: ServerId, remote: Option<RemoteServer>) {
        self.get_mut(id).remote = remote.map(Arc::new);
    }

    /// Whether it says which call each of its messages is about, so that none needs it alone.
    pub(super) fn names_calls(&self, id: ServerId) -> bool {
        self.is_remote(id) && !self.get(id).is_vague
    }

    pub(super) fn note_vague(&mut self, id: ServerId) {
        self.get_mut(id).is_vague = true;
    }

    /// The server of a mount that a host names, unless it has none.
    pub(super) fn served_at(&self, mount: usize) -> Option<ServerId> {
        self.list.get(mount).filter(|it| !it.is_removed).map(|_| ServerId::of_mount(mount))
    }

    pub(super) fn make_known(&mut self, id: ServerId) {
        if id.mount() >= self.list.len() {
            // The mounts in between are a gateway's.
            let absent = || KnownServer { is_removed: true, ..KnownServer::default() };
            self.list.resize_with(id.mount(), absent);
            self.list.push(KnownServer::default());
        }
    }

    /// Forgets all that a server's old command has shown. Calls on its old children still need
    /// the profile.
    pub(super) fn start_over(&mut self, id: ServerId, settings: ServerSettings) {
        self.probes.clear(id);
        let KnownServer { remote, queue, profile, .. } = core::mem::take(self.get_mut(id));
        let settings = settings.in_effect();
        *self.get_mut(id) =
            KnownServer { settings, remote, queue, profile, ..KnownServer::default() };
    }

    pub(super) fn remove(&mut self, id: ServerId) {
        self.start_over(id, self.settings(id).clone());
        self.get_mut(id).is_removed = true;
    }

    pub(super) fn is_removed(&self, id: ServerId) -> bool {
        self.get(id).is_removed
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ServerId> + use<> {
        (0..self.list.len()).map(ServerId::of_mount)
    }

    pub(super) fn era(&self, id: ServerId) -> Option<Era> {
        self.get(id).era
    }

    pub(super) fn likely_era(&self, id: ServerId) -> Option<Era> {
        self.era(id).or(self.get(id).remembered_era)
    }

    /// Whether `initialize` may be a method that the server does not have.
    pub(super) fn may_lack_handshake(&self, id: ServerId) -> bool {
        matches!(self.era(id), Some(Era::StatelessOrDual | Era::Stateless))
    }

    /// It has said that it has none.
    pub(super) fn note_no_handshake(&mut self, id: ServerId) {
        let server = self.get_mut(id);
        (server.era, server.is_era_a_guess) = (Some(Era::Stateless), false);
    }

    /// It has died of `initialize`, which may have been one bad start.
    pub(super) fn guess_no_handshake(&mut self, id: ServerId) {
        let server = self.get_mut(id);
        server.is_era_a_guess |= server.era.replace(Era::Stateless) != Some(Era::Stateless);
    }

    /// What the next run may rely on.
    pub(super) fn lasting_era(&self, id: ServerId) -> Option<Era> {
        match self.likely_era(id) {
            Some(Era::Stateless) if self.get(id).is_era_a_guess => Some(Era::StatelessOrDual),
            era => era,
        }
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
        self.note_lists(id, greeting);
    }

    /// Takes what a scout was told. It is a common pool's greeting too, if theirs are asked alike.
    pub(super) fn share_greeting(&mut self, id: ServerId, kind: &ClientKind, greeting: &Json) {
        match kind.pooled_abilities() {
            Some(abilities) => self.keep_greeting(id, abilities, greeting),
            None => self.note_lists(id, greeting),
        }
    }

    pub(super) fn note_lists(&mut self, id: ServerId, greeting: &Json) {
        for list in List::ALL {
            self.get_mut(id).has_list[list as usize] |=
                greeting::declares(greeting, &[list.capability()]);
        }
    }

    /// The topics of the lists that its clients may hold.
    pub(super) fn list_topics(&self, id: ServerId) -> Vec<Topic> {
        let lists = [List::Tools, List::Prompts, List::Resources].into_iter();
        lists.filter(|&list| self.get(id).has_list[list as usize]).map(List::topic).collect()
    }

    pub(super) fn memory(&self, id: ServerId) -> &Memory {
        &self.get(id).memory
    }

    pub(super) fn memory_mut(&mut self, id: ServerId) -> &mut Memory {
        &mut self.get_mut(id).memory
    }

    /// Takes what an earlier run has learned, in place of a probe.
    pub(super) fn remember(&mut self, id: ServerId, era: Era, memory: Memory) {
        self.start_over(id, self.settings(id).clone());
        for said in memory.iter() {
            if let Some(greeting) = &said.greeting {
                self.share_greeting(id, &said.kind, greeting);
            }
        }
        let server = self.get_mut(id);
        (server.remembered_era, server.memory) = (Some(era), memory);
    }

    /// Whether it had a spare when last asked. That may have ended since.
    pub(super) fn has_spare(&self, id: ServerId) -> bool {
        self.get(id).spare.is_some()
    }

    pub(super) fn replace_spare(&mut self, id: ServerId, spare: Option<PoolId>) -> Option<PoolId> {
        core::mem::replace(&mut self.get_mut(id).spare, spare)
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

    // Calls that wait for a probe or a scout.

    pub(super) fn enqueue(&mut self, id: ServerId, arrival: u64, call: CallId) {
        self.get_mut(id).queue.insert(arrival, call);
    }

    pub(super) fn dequeue(&mut self, id: ServerId, arrival: u64) {
        self.get_mut(id).queue.remove(&arrival);
    }

    pub(super) fn is_queued(&self, id: ServerId, arrival: u64) -> bool {
        self.get(id).queue.contains_key(&arrival)
    }

    pub(super) fn queued(&self, id: ServerId) -> impl Iterator<Item = CallId> {
        self.get(id).queue.values().copied()
    }

    pub(super) fn take_queue(&mut self, id: ServerId) -> impl Iterator<Item = CallId> + use<> {
        let mut queue = core::mem::take(&mut self.get_mut(id).queue);
        core::iter::from_fn(move || Some(queue.pop_first()?.1))
    }

    // Health.

    pub(super) fn is_any_healthy(&self) -> bool {
        self.list.iter().any(|server| server.fault.is_none() && !server.is_removed)
    }

    pub(super) fn is_failing(&self, id: ServerId) -> bool {
        self.get(id).fault.is_some()
    }

    pub(super) fn is_probe_put_off(&self, id: ServerId) -> bool {
        let server = self.get(id);
        server.era.is_none()
            && !server.is_being_probed
            && server.fault.is_none()
            && !server.is_removed
    }

    /// Whether nothing is known of a server, since it waits for its first client.
    pub(super) fn is_untried(&self, id: ServerId) -> bool {
        self.settings(id).waits_for_client
            && self.is_probe_put_off(id)
            && self.likely_era(id).is_none()
    }

    /// An untried server, if some have failed and only untried ones are left.
    pub(super) fn last_hope(&self) -> Option<ServerId> {
        let mut left = self.ids().filter(|&id| !self.is_failing(id) && !self.is_removed(id));
        let first = left.next().filter(|&id| self.is_untried(id))?;
        let has_failure = self.ids().any(|id| self.is_failing(id));
        (has_failure && left.all(|id| self.is_untried(id))).then_some(first)
    }

    /// Why the server cannot start, unless a probe is finding out whether it can now.
    pub(super) fn outage(&self, id: ServerId) -> Option<&str> {
        let server = self.get(id);
        if server.is_being_probed { None } else { server.fault.as_deref() }
    }

    /// Whether a call should not be refused for an outage that may be over by now. One that has
    /// waited for the failed probe has had its try.
    pub(super) fn is_worth_a_try(&self, id: ServerId, arrival: u64, now: Time) -> bool {
        let server = self.get(id);
        let is_new = arrival > server.failed_arrival && !server.has_rebuffed;
        self.is_remote(id)
            && self.outage(id).is_some()
            && (is_new || now.since(server.failed_at) >= REMOTE_RETRY)
    }

    /// Whether the probe that has just ended was the first sign of an outage.
    pub(super) fn has_just_failed(&self, id: ServerId) -> bool {
        self.get(id).failed_probes == 1 && !self.get(id).is_being_probed
    }

    pub(super) fn begin_probe(&mut self, id: ServerId) {
        if self.is_remote(id) {
            self.probes.clear(id);
        }
        let server = self.get_mut(id);
        (server.is_being_probed, server.has_rebuffed) = (true, false);
    }

    pub(super) fn note_rebuff(&mut self, id: ServerId) {
        self.get_mut(id).has_rebuffed = true;
    }

    pub(super) fn set_handshake_in_doubt(&mut self, id: ServerId, is_in_doubt: bool) {
        let server = self.get_mut(id);
        server.is_handshake_in_doubt = is_in_doubt && server.era == Some(Era::Handshake);
    }

    pub(super) fn is_handshake_in_doubt(&self, id: ServerId) -> bool {
        self.get(id).is_handshake_in_doubt
    }

    /// Returns whether the server has changed from one era to the other.
    pub(super) fn finish_probe(&mut self, id: ServerId, era: Era, greeting: Option<&Json>) -> bool {
        let server = self.get_mut(id);
        (server.is_being_probed, server.newest_offer) = (false, None);
        let old = server.era.or(server.remembered_era.take());
        let has_changed = old.is_some_and(|old| (old == Era::Handshake) != (era == Era::Handshake));
        // A second probe must not forget what a session found out.
        let is_known_better = era == Era::StatelessOrDual && old == Some(Era::Stateless);
        server.era = if is_known_better { old } else { Some(era) };
        if has_changed {
            server.greetings.clear();
            server.memory = Memory::default();
        }
        if let Some(greeting) = greeting {
            self.keep_greeting(id, Abilities::NONE, greeting);
        }
        has_changed
    }

    /// Returns whether the server was healthy until now.
    pub(super) fn fail_probe(&mut self, id: ServerId, cause: &str, arrival: u64) -> bool {
        let server = self.get_mut(id);
        (server.is_being_probed, server.failed_arrival) = (false, arrival);
        server.failed_probes = server.failed_probes.saturating_add(1);
        server.rebuffed_probes = server.rebuffed_probes.saturating_add(server.has_rebuffed.into());
        server.fault.replace(cause.into()).is_none()
    }

    pub(super) fn probe_after_backoff(&mut self, id: ServerId, now: Time) {
        let (failures, longest) = match self.get(id) {
            server if server.has_rebuffed => (server.rebuffed_probes, LONGEST_REBUFFED_BACKOFF),
            server if server.remote.is_some() => (server.failed_probes, LONGEST_REMOTE_BACKOFF),
            server => (server.failed_probes, LONGEST_BACKOFF),
        };
        let wait = backoff(failures.saturating_add(2), longest);
        self.get_mut(id).failed_at = now;
        self.probes.set(id, now, wait);
    }

    /// Goes on with a probe in a moment. Calls wait meanwhile.
    pub(super) fn probe_again(&mut self, id: ServerId, now: Time) {
        self.probes.set(id, now, Duration::from_secs(1));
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
        (server.failed_probes, server.rebuffed_probes) = (0, 0);
        server.is_handshake_in_doubt = false;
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
            assert_eq!(servers.fail_probe(id, "ended", 0), is_news);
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
