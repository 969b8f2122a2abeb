//! What a server has said of itself, for clients that have no child yet.
//!
//! All of it comes from *scouts*. A scout is a child that is told a client's version and
//! capabilities, and nothing else of any client. So what it says can be passed to all like them.

mod saved;
mod told;

use core::time::Duration;

pub(super) use self::told::{Digest, Told};
use super::pools::PoolId;
use crate::client::{Era, initialize_params};
use crate::mcp::translate::{OWN_INFO, is_fit_tool_list};
use crate::mcp::{Abilities, List, Version, greeting};
use crate::util::{Time, prelude::*};
use crate::wire::json::respell::canonical;
use crate::wire::{Json, RpcResult, json};

/// For each server. A team has a few kinds of client, but anyone can make up more.
const MOST_KINDS: usize = 16;
const LONGEST_CAPABILITIES: usize = 4096;
/// What is older is still used, and learned again meanwhile.
const LONGEST_AGE: Duration = Duration::from_secs(3600);
/// The least time between two scouts that doubt has sent, which doubles while they find nothing new.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(60);

/// All that a scout is told of a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ClientKind {
    version: Version,
    capabilities: Json,
}

impl ClientKind {
    /// `None` if the capabilities are too long to keep.
    pub(super) fn new(version: Version, capabilities: &Json) -> Option<Self> {
        (capabilities.len() <= LONGEST_CAPABILITIES)
            .then(|| Self { version, capabilities: canonical(capabilities) })
    }

    /// What a shared handshake-era child is told of clients with these abilities.
    pub(super) fn pooled(abilities: Abilities) -> Self {
        let capabilities = canonical(&abilities.to_capabilities());
        Self { version: Version::V2025_11_25, capabilities }
    }

    /// The kind that a probe can scout for, which was sent `opening` and has found `era`. `None`
    /// if that names a client.
    pub(super) fn greeted_with(opening: &Json, era: Era) -> Option<Self> {
        let member = |key| json::member(opening.as_str(), key);
        // Only what is sent for a common pool has `_meta`, and theirs is the newer era.
        let version = match member("_meta") {
            Some(_) if era != Era::Handshake => Version::V2026_07_28,
            _ => Version::parse(json::string(member("protocolVersion")?)?.as_bytes())?,
        };
        let kind = Self::new(version, &opening.get("capabilities")?);
        kind.filter(|_| member("clientInfo") == Some(OWN_INFO))
    }

    /// The abilities of the common pools whose children are greeted as a scout of this kind is.
    pub(super) fn pooled_abilities(&self) -> Option<Abilities> {
        if self.is_stateless() {
            return Some(Abilities::NONE);
        }
        let abilities = Abilities::of(self.capabilities());
        (*self == Self::pooled(abilities)).then_some(abilities)
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.version.is_stateless()
    }

    pub(super) fn capabilities(&self) -> &str {
        self.capabilities.as_str()
    }

    /// The `initialize` of a scout of the handshake era.
    pub(super) fn opening(&self) -> Json {
        initialize_params(self.version, self.capabilities())
    }
}

/// Least recently used first.
#[derive(Debug, Default)]
pub(super) struct Memory(Vec<Said>);

/// What a server says to one kind of client.
#[derive(Debug)]
pub(super) struct Said {
    pub(super) kind: ClientKind,
    pub(super) greeting: Option<Json>,
    /// It has refused a scout's greeting, so each client must try for itself.
    pub(super) is_refused: bool,
    /// A common pool has asked, and could use the scout afterwards.
    pub(super) is_for_pools: bool,
    lists: [Option<KeptList>; List::ALL.len()],
    /// The pool of its latest scout, which may have ended.
    scout: Option<PoolId>,
    /// How often that scout has been asked again, after it told of a change.
    refetches: u32,
    /// That scout stayed for long enough to see a list change.
    has_late_change: bool,
    /// By the wall clock, which goes on through a restart.
    learned_at: Time,
    is_doubted: bool,
    /// How old it must be for a doubt to count.
    patience: Duration,
}

/// A list, and what would otherwise take a pass over it for each client.
#[derive(Clone, Debug)]
pub(super) struct KeptList {
    pub(super) answer: RpcResult<Json>,
    pub(super) digest: Digest,
    /// It is a list of tools that a client of the handshake era can take as it is.
    pub(super) is_fit: bool,
}

impl KeptList {
    fn new(list: List, answer: RpcResult<Json>) -> Self {
        let is_fit = list == List::Tools && answer.as_ref().is_ok_and(is_fit_tool_list);
        Self { digest: Digest::of(list, &answer), is_fit, answer }
    }
}

impl Said {
    fn new(kind: ClientKind) -> Self {
        Self {
            kind,
            greeting: None,
            is_refused: false,
            is_for_pools: false,
            lists: Default::default(),
            scout: None,
            refetches: 0,
            has_late_change: false,
            learned_at: Time::ZERO,
            is_doubted: false,
            patience: Duration::ZERO,
        }
    }

    /// A session goes by the version that the server agreed to, which need not be its offer.
    pub(super) fn is_for(&self, kind: &ClientKind) -> bool {
        let has_agreed = |said: &Json| {
            !self.kind.is_stateless() && greeting::handshake_version(said) == kind.version
        };
        self.kind.capabilities == kind.capabilities
            && (self.kind.version == kind.version || self.greeting.as_ref().is_some_and(has_agreed))
    }

    pub(super) fn list(&self, list: List) -> Option<&RpcResult<Json>> {
        Some(&self.kept_list(list)?.answer)
    }

    pub(super) fn kept_list(&self, list: List) -> Option<&KeptList> {
        self.lists[list as usize].as_ref()
    }

    pub(super) fn scout(&self) -> Option<PoolId> {
        self.scout
    }

    /// Whether no scout has got as far as an answer.
    pub(super) fn is_blank(&self) -> bool {
        self.greeting.is_none() && !self.is_refused
    }

    pub(super) fn needs_scout(&self, now: Time) -> bool {
        let longest = if self.is_doubted { self.patience } else { LONGEST_AGE };
        self.is_blank() || now.since(self.learned_at) >= longest
    }

    pub(super) fn send_scout(&mut self, scout: PoolId, now: Time) {
        if self.is_doubted {
            self.patience = (2 * self.patience).clamp(SHORTEST_PATIENCE, LONGEST_AGE);
        }
        (self.scout, self.refetches, self.has_late_change) = (Some(scout), 0, false);
        (self.learned_at, self.is_doubted) = (now, false);
    }

    /// A client's own child has said otherwise, which may be because of that client.
    pub(super) fn doubt(&mut self) {
        self.is_doubted = true;
    }

    /// A client has asked for what the last scout could not get, so the next should not come soon.
    pub(super) fn note_gap(&mut self) {
        self.patience = self.patience.max(SHORTEST_PATIENCE);
        self.is_doubted = true;
    }

    /// Whether its scout may be asked once more. One may tell of a change each time that it lists.
    pub(super) fn take_refetch(&mut self) -> bool {
        self.refetches += 1;
        self.refetches <= 16
    }
}

impl Memory {
    pub(super) fn get(&self, kind: &ClientKind) -> Option<&Said> {
        Some(&self.0[self.position(kind)?])
    }

    pub(super) fn get_mut(&mut self, kind: &ClientKind) -> Option<&mut Said> {
        self.position(kind).map(|at| &mut self.0[at])
    }

    /// Makes an entry if there is none, in place of one that no scout is at work on.
    pub(super) fn touch(
        &mut self,
        kind: &ClientKind,
        is_at_work: &dyn Fn(PoolId) -> bool,
    ) -> Option<&mut Said> {
        let said = match self.position(kind) {
            Some(at) => self.0.remove(at),
            None => {
                if self.0.len() == MOST_KINDS {
                    let unused = self.0.iter().position(|it| !it.scout.is_some_and(is_at_work))?;
                    self.0.remove(unused);
                }
                Said::new(kind.clone())
            }
        };
        self.0.push(said);
        self.0.last_mut()
    }

    pub(super) fn scouted_by(&mut self, scout: PoolId) -> Option<&mut Said> {
        self.0.iter_mut().find(|said| said.scout == Some(scout))
    }

    /// Returns whether that changes what clients were told.
    pub(super) fn keep_list(
        &mut self,
        scout: PoolId,
        list: List,
        answer: Option<RpcResult<Json>>,
    ) -> bool {
        // Most servers list the same for every kind of client, and one copy will do.
        let kept = answer.map(|answer| {
            let mut known = self.0.iter().filter_map(|said| said.kept_list(list));
            let same = known.find(|other| other.answer == answer).cloned();
            same.unwrap_or_else(|| KeptList::new(list, answer))
        });
        let Some(said) = self.scouted_by(scout) else { return false };
        let digest = |kept: Option<&KeptList>| kept.map(|it| it.digest);
        let has_changed = digest(said.kept_list(list)) != digest(kept.as_ref());
        if has_changed {
            said.patience = said.patience.min(SHORTEST_PATIENCE);
        }
        said.lists[list as usize] = kept;
        has_changed
    }

    /// A scout has seen a list change after its first answer. Doubts each kind whose own scout saw
    /// no such thing, and returns the one that was used last.
    pub(super) fn note_late_change(&mut self, scout: PoolId) -> Option<ClientKind> {
        self.scouted_by(scout)?.has_late_change = true;
        let mut last = None;
        for said in self.0.iter_mut().filter(|said| !said.has_late_change) {
            said.doubt();
            last = Some(said.kind.clone());
        }
        last
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Said> {
        self.0.iter()
    }

    fn position(&self, kind: &ClientKind) -> Option<usize> {
        (self.0.iter().position(|said| said.kind == *kind))
            .or_else(|| self.0.iter().position(|said| said.is_for(kind)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(version: Version, capabilities: &str) -> ClientKind {
        ClientKind::new(version, &capabilities.parse().unwrap()).unwrap()
    }

    fn scout() -> PoolId {
        PoolId::from_bits(1 << 32).unwrap()
    }

    #[test]
    fn a_kind_is_the_same_in_any_spelling_and_in_the_version_that_was_agreed() {
        let mut memory = Memory::default();
        let offered = kind(Version::V2025_11_25, r#"{"sampling":{},"elicitation":{}}"#);
        let greeting = Json::from_static(r#"{"protocolVersion":"2025-03-26"}"#);
        memory.touch(&offered, &|_| false).unwrap().greeting = Some(greeting);
        let respelt = r#"{ "elicitation": {}, "sampling": {} }"#;
        assert!(memory.get(&kind(Version::V2025_11_25, respelt)).is_some());
        assert!(memory.get(&kind(Version::V2025_03_26, respelt)).is_some());
        assert!(memory.get(&kind(Version::V2025_06_18, respelt)).is_none());
        assert!(memory.get(&kind(Version::V2025_11_25, "{}")).is_none());
    }

    #[test]
    fn made_up_kinds_push_out_the_oldest_that_has_no_scout() {
        let mut memory = Memory::default();
        let numbered = |number| kind(Version::V2025_11_25, &format!(r#"{{"n":{number}}}"#));
        memory.touch(&numbered(0), &|_| true).unwrap().send_scout(scout(), Time::ZERO);
        for number in 1..100 {
            memory.touch(&numbered(number), &|_| true).unwrap();
        }
        let kept = |number| memory.get(&numbered(number)).is_some();
        assert_eq!((memory.iter().count(), kept(0), kept(84), kept(85)), (16, true, false, true));
    }

    #[test]
    fn doubts_that_find_nothing_new_count_less_and_less() {
        let (mut said, mut now) = (Said::new(kind(Version::V2025_11_25, "{}")), Time::ZERO);
        said.send_scout(scout(), now);
        said.greeting = Some(Json::empty());
        assert!(!said.needs_scout(now + Duration::from_secs(3599)));
        for seconds in [0, 60, 120, 240, 480, 960, 1920, 3600, 3600] {
            said.doubt();
            assert!(seconds == 0 || !said.needs_scout(now + Duration::from_secs(seconds - 1)));
            now = now + Duration::from_secs(seconds);
            assert!(said.needs_scout(now));
            said.send_scout(scout(), now);
        }
    }
}
