//! A session's own child knows what the session has set up, before its first call. A `stateful`
//! server's session has one child for life.

use std::collections::BTreeMap;
use std::ptr;

use mcploop_core::Event;

use super::{Checker, Verdict, ensure};
use crate::sim::app::tag_of;
use crate::sim::fact::{Fact, Setup};
use crate::sim::history::{History, LEVELS, RESOURCES, Request, RequestNo, SessionNo, named_in};
use crate::sim::script::{Ask, Era};
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct Setups {
    /// The last child that each session has called.
    last_called: BTreeMap<SessionNo, ChildNo>,
    /// The session that each child was first called by.
    callers: BTreeMap<ChildNo, SessionNo>,
    /// Each session's last `logging/setLevel`.
    levels: BTreeMap<SessionNo, RequestNo>,
}

impl Checker for Setups {
    fn name(&self) -> &'static str {
        "setup"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Event(Event::Call(call)) if call.method() == "logging/setLevel" => {
                let request = tag_of(call.params());
                self.levels.insert(history.requests[request].session, request);
            }
            Fact::Greeted { child, params } => {
                let name = params["clientInfo"]["name"].as_str();
                let Some(session) = name.and_then(named_in) else { return Ok(()) };
                let profile = history.profile_of(session);
                ensure!(
                    !history.spawned[child].server.is_shared()
                        && history.mount_of(session) == history.spawned[child].mount,
                    "child {child} is not one session's, and was told {name:?}"
                );
                let is_own_version = params["protocolVersion"] == profile.version.as_str();
                ensure!(
                    is_own_version
                        && params["capabilities"].get("elicitation").is_some()
                            == profile.is_capable,
                    "child {child} of {profile:?} was greeted with {params}"
                );
            }
            Fact::Called { child, request, setup } => {
                let Request { session, taken, .. } = history.requests[request];
                if taken.is_some_and(|taken| taken.has_session) && history.is_initialized(session) {
                    self.check_call(child, request, setup, history)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Setups {
    fn check_call(
        &mut self,
        child: ChildNo,
        call: RequestNo,
        setup: &Setup,
        history: &History,
    ) -> Verdict {
        let (record, session) = (&history.spawned[child], history.requests[call].session);
        if record.is_sessionless() {
            return Ok(());
        }
        // An old child that was asleep may read its calls last.
        let is_late = record.retired_at.is_some();
        if !is_late && let Some(last) = self.last_called.insert(session, child) {
            let was_stateful = history.spawned[last].server.settings.stateful;
            ensure!(
                last == child || !was_stateful,
                "stateful session {session} went from child {last} to child {child}"
            );
            history.reach(match (last == child, was_stateful) {
                (true, true) => "stateful child called again",
                (true, false) => "child called again",
                (false, _) => "session moved to another child",
            });
        }
        if record.server.is_shared() {
            return Ok(());
        }
        if let Some(first) = self.callers.insert(child, session) {
            ensure!(first == session, "child {child} of session {first} serves session {session}");
            return Ok(());
        }
        ensure!(
            record.owner == Some(session)
                || (setup.is_stateless && record.server.program.era != Era::Handshake),
            "child {child} serves session {session} without its initialize"
        );
        let requests = history.sessions[session].requests.iter().map(|&no| &history.requests[no]);
        // The clients here never send it, so a child has it only from the bridge.
        let has_own_opening =
            requests.clone().any(|it| it.ask == Ask::Initialize && it.child == Some(child));
        ensure!(
            setup.has_heard_initialized || has_own_opening || setup.is_stateless,
            "child {child} is called before notifications/initialized"
        );
        if let Some(set) = self.levels.get(&session).map(|&no| &history.requests[no])
            && let (Ask::SetLevel(level), true) = (set.ask, set.has_result)
        {
            let level = LEVELS[usize::from(level)];
            ensure!(
                // An outage may put it off, and a call waits only a second for it.
                setup.level.as_deref() == Some(level) || history.is_harmed(child),
                "child {child} has the log level {:?}, and its session set {level}",
                setup.level
            );
            if set.child != Some(child) {
                history.reach("log level set again");
            }
        }
        for resource in 0..RESOURCES as u8 {
            let mut subscribes = requests.clone().filter(|it| it.ask == Ask::Subscribe(resource));
            let is_watched = setup.watched.contains(&format!("res:{resource}"));
            ensure!(
                !is_watched || subscribes.clone().next().is_some(),
                "child {child} watches resource {resource}, which its session never asked for"
            );
            if let Some(granted) = subscribes.find(|it| it.has_result)
                && requests.clone().all(|it| it.ask != Ask::Unsubscribe(resource))
            {
                // An outage may put it off. One from before the session was open is not its own.
                let mut later = requests.clone().skip_while(|it| !ptr::eq(*it, granted));
                let is_early = later.any(|it| it.ask == Ask::Initialize && it.has_result);
                // A child that was asleep reads a call before the subscription that followed it.
                let is_behind_call = history.requests[call..].iter().any(|it| ptr::eq(it, granted));
                ensure!(
                    is_watched || is_early || is_behind_call || history.is_harmed(child),
                    "child {child} was not told to watch resource {resource}"
                );
                if granted.child.is_some_and(|other| other != child) {
                    history.reach("subscription made again");
                }
            }
        }
        Ok(())
    }
}
