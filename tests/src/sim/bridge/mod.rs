//! The bridge as the server's side: its host, and processes that misbehave.

mod child;
mod merge;
mod operate;
mod remote;

use std::time::Duration;

use mcploop_core::{Bridge, BridgeConfig, ChildIo, Event, Share, Time};

use self::child::Child;
use self::merge::Merger;
use self::remote::Remotes;
use super::app::tag_of;
use super::fact::Fact;
use super::history::{RequestNo, choose};
use super::net::{Excerpt, next_piece};
use super::script::{Ask, Bridged, Change, Handover, Merging, Mishap, Pick, Trouble, Work};
use super::servers::{Spawned, Taken};
use super::world::{Backend, World};
use crate::sim::settings::Settings;

/// Waits, each twice as long as the last, that outlast the longest backoff and the longest queue.
const PATIENCE: usize = 22;
/// How long a remote session's calls may wait for its subscriptions and log level to be confirmed.
const SETUP_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Host {
    bridge: Bridge,
    merger: Option<Merger>,
    config: BridgeConfig,
    children: Vec<Child>,
    remotes: Remotes,
    is_paused: bool,
    failing_spawns: u8,
    /// Some child has misbehaved, so a call may have to wait for a restart.
    had_trouble: bool,
    /// How many requests had their answer when the healing last looked.
    answered: usize,
    /// It has done all that the last reload called for.
    is_settled: bool,
    /// How many deadlines have been waited out since everything was healed.
    healed_for: Option<usize>,
}

impl Backend for Host {
    fn turn(&mut self, world: &mut World) -> bool {
        let mut has_worked = !self.is_paused && world.server.endpoint().has_events();
        while has_worked && let Some(event) = world.server.endpoint_mut().poll_event() {
            if let Event::SessionClosed(..) | Event::Cancelled(_) = event {
                world.log(format_args!("bridge takes {event:?}"));
            }
            if self.merger.as_mut().is_none_or(|merger| merger.is_from_client(&event)) {
                self.show(world, &event);
            }
            let endpoint = world.server.endpoint_mut();
            match &mut self.merger {
                Some(merger) => _ = merger.gateway.handle_event(endpoint, &mut self.bridge, event),
                None => self.bridge.handle_event(endpoint, event),
            }
        }
        has_worked |= self.turn_remotes(world);
        while let Some(io) = self.bridge.poll_io(world.server.endpoint_mut()) {
            self.obey(world, io);
            has_worked = true;
        }
        for no in 0..self.children.len() {
            has_worked |= self.move_bytes(world, no);
        }
        has_worked |= self.turn_remotes(world);
        // The last `poll_io` may have shed or stopped something, with nothing for a child to do.
        has_worked |= world.do_io() || (!self.is_paused && world.server.endpoint().has_events());
        if !has_worked {
            self.take_stock(world);
        }
        has_worked
    }

    fn work(&mut self, world: &mut World, work: Work) {
        let calls = self
            .children
            .iter()
            .enumerate()
            .flat_map(|(no, child)| (0..child.calls.len()).map(move |at| (no, at)));
        let running = |pick| {
            choose((0..self.children.len()).filter(|&no| self.children[no].is_running), pick)
        };
        match work {
            Work::Answer(pick, _)
            | Work::Fail(pick)
            | Work::NotifyCall(pick, ..)
            | Work::NotifySession(pick, ..)
            | Work::Question(pick, _)
            | Work::RequestOnCall(pick)
            | Work::CancelRequest(pick)
                if let Some((no, at)) = choose(calls.clone(), pick) =>
            {
                self.children[no].work_on(world, at, work);
            }
            Work::UseStale(pick) if let Some(no) = running(pick) => {
                self.children[no].answer_again()
            }
            Work::Publish(resource, count) => {
                for _ in 0..count {
                    let resource = super::history::resource(resource);
                    self.children.iter_mut().for_each(|child| child.announce(world, resource));
                    if self.merger.is_none()
                        && self.is_calm(world)
                        && self.is_settled
                        && self
                            .children
                            .iter()
                            .all(|child| child.is_flowing() && child.is_heard(&world.history))
                    {
                        world.observe(Fact::Published(resource));
                    }
                }
            }
            Work::Pause => self.is_paused = true,
            Work::Continue => self.is_paused = false,
            _ => {}
        }
    }

    fn befall(&mut self, world: &mut World, pick: Pick, mishap: Mishap) {
        let is_fit = |&no: &usize| {
            let child = &self.children[no];
            child.is_running && child.id.is_some() && (mishap != Mishap::Wake || child.is_deaf)
        };
        let Some(no) = choose((0..self.children.len()).filter(is_fit), pick) else { return };
        world.log(format_args!("child {no}: {mishap:?}"));
        let child = &mut self.children[no];
        let id = child.id.expect("it is a process");
        let is_read_now =
            matches!(mishap, Mishap::Crash | Mishap::CloseStdout | Mishap::CloseStdin);
        let output = String::from_utf8_lossy(&child.stdout);
        if is_read_now && (output.contains("/updated") || output.contains("/list_changed")) {
            // The host has a turn between this child's changes and those of the others.
            world.observe(Fact::Burst);
        }
        let record = &mut world.history.spawned[no];
        record.is_broken |= is_read_now;
        world.history.servers[record.mount].is_troubled |=
            !matches!(mishap, Mishap::Wake | Mishap::Junk | Mishap::LongLine | Mishap::Stderr);
        match mishap {
            Mishap::Wake => return child.is_deaf = false,
            Mishap::Junk => return child.say(format_args!("{{\"a banner\n[]\n\u{1}")),
            Mishap::LongLine => return child.say(format_args!("{}", "x".repeat(700))),
            Mishap::Stderr => {
                return self.bridge.receive_stderr(
                    world.server.endpoint_mut(),
                    id,
                    b"a line\nand half",
                );
            }
            Mishap::Sleep => child.is_deaf = true,
            Mishap::IgnoreSignals => child.is_stubborn = true,
            Mishap::Fork => child.has_descendants = true,
            Mishap::FailSpawns(count) => self.failing_spawns = count,
            Mishap::Crash => {
                child.stdout.extend_from_slice(br#"{"jsonrpc":"2.0","met"#);
                self.exit(world, no);
                self.merger.iter().for_each(|merger| merger.notice_crash(world));
            }
            Mishap::CloseStdout => self.close_stdout(world, no),
            Mishap::CloseStdin => {
                self.flush(world, no);
                let child = &mut self.children[no];
                child.give_up(world);
                self.bridge.write_failed(world.server.endpoint_mut(), world.history.now, id);
            }
        }
        self.had_trouble = true;
    }

    fn trouble(&mut self, world: &mut World, pick: Pick, trouble: Trouble) {
        self.upset(world, pick, trouble);
    }

    fn mend(&mut self) {
        self.recover_sites();
    }

    fn republish(&mut self, world: &mut World) {
        self.republish_remotely(world);
    }

    fn reload(&mut self, world: &mut World, mount: usize, change: Change) {
        self.change(world, mount, change);
    }

    fn adopt(&mut self, world: &mut World, plan: usize) {
        self.adopt_plan(world, plan);
    }

    fn restart(&mut self, world: &mut World, handover: Handover) {
        self.begin_again(world, handover);
    }

    fn heal(&mut self, world: &mut World) -> bool {
        let is_first = self.healed_for.is_none();
        // A long queue that moves is not stuck.
        let answered = world.history.requests.iter().filter(|it| it.is_answered).count();
        if std::mem::replace(&mut self.answered, answered) < answered {
            self.healed_for = None;
        }
        let waited = *self.healed_for.get_or_insert(0);
        self.failing_spawns = 0;
        self.recover_sites();
        if self
            .children
            .iter_mut()
            .fold(is_first, |has_worked, child| child.heal(world) | has_worked)
        {
            return true;
        }
        // Whoever is still excused must be served, or refused, once the bridge's timers have run.
        let requests = &world.history.requests;
        let is_waiting = |no: RequestNo| {
            let request = &requests[no];
            let is_owed =
                !(request.is_answered || request.is_cancelled || request.ask == Ask::Notification);
            is_owed
                && world.history.is_healthy(world.history.reply_stream(no))
                && !self.is_in_hand(world, no)
        };
        if waited == PATIENCE || !(0..requests.len()).any(is_waiting) {
            return false;
        }
        self.healed_for = Some(waited + 1);
        if let Some(deadline) = self.next_deadline() {
            world.wake_at(
                deadline.max(world.history.now + Duration::from_millis(1 << waited)),
                self,
            );
        }
        true
    }

    fn recover(&mut self) {
        (self.failing_spawns, self.healed_for) = (0, Some(0));
        self.recover_sites();
        self.children.iter_mut().for_each(|child| _ = child.recover());
    }

    fn is_paused(&self) -> bool {
        self.is_paused
    }

    fn next_deadline(&self) -> Option<Time> {
        let gateway = self.merger.as_ref().and_then(|merger| merger.gateway.next_deadline());
        self.bridge
            .next_deadline()
            .into_iter()
            .chain(gateway)
            .chain(self.remotes.http.next_deadline())
            .min()
    }

    fn handle_timeout(&mut self, world: &mut World) {
        self.remotes.http.handle_timeout(world.history.now);
        self.bridge.handle_timeout(world.server.endpoint_mut(), world.history.now);
        // One timer may give away the last place, and the next refuse a call, before any spawn.
        world.history.most_children = world.history.most_children.max(self.bridge.children());
        if let Some(merger) = &mut self.merger {
            merger.handle_timeout(world);
        }
    }

    fn check_invariants(&self, world: &World) {
        self.bridge.check_invariants(world.server.endpoint());
        self.remotes.http.check_invariants();
        if let Some(merger) = &self.merger {
            merger.gateway.check_invariants(world.server.endpoint());
        }
    }

    fn is_finished(&self) -> bool {
        self.bridge.is_finished()
    }
}

impl Host {
    pub fn new(setup: &Bridged, merging: Option<&Merging>, world: &mut World) -> Self {
        world.history.bridge = Some(setup.config.clone());
        let share = if setup.config.shared { Share::Principal } else { Share::Session };
        let unlisted = Settings { share, ..Settings::default() };
        for (mount, &program) in setup.servers.iter().enumerate() {
            let settings = setup.config.servers.get(mount).map_or(unlisted, Settings::from);
            operate::install(&mut world.history, mount, program, settings);
        }
        let (merger, bridge) = match merging.map(|it| Merger::start(it, &setup.config, world)) {
            Some((merger, bridge)) => (Some(merger), bridge),
            None => (None, operate::new_bridge(setup.config.clone(), world)),
        };
        Self {
            bridge,
            merger,
            config: setup.config.clone(),
            children: Vec::new(),
            remotes: Remotes::new(&world.history.config.limits),
            is_paused: false,
            failing_spawns: 0,
            had_trouble: false,
            answered: 0,
            is_settled: true,
            healed_for: None,
        }
    }

    /// What the history calls a mount.
    fn place_of(&self, mount: usize) -> usize {
        self.merger.as_ref().map_or(mount, |merger| merger.place_of(mount))
    }

    fn show(&self, world: &mut World, event: &Event) {
        if let Event::Call(call) = event {
            let mount = self.place_of(call.mount());
            world.history.requests[tag_of(call.params())].taken = Some(Taken {
                call: call.id(),
                at: world.history.now,
                has_session: call.session().is_some(),
                mount,
                server: world.history.servers[mount],
            });
        }
        world.observe(Fact::Event(event));
    }

    fn obey(&mut self, world: &mut World, io: ChildIo) {
        use ChildIo::*;
        let now = world.history.now;
        // Children that wait for their turn to start count too, and may be gone before the next look.
        world.history.most_children = world.history.most_children.max(self.bridge.children());
        let id = match io {
            Spawn(id, mount) if self.failing_spawns > 0 => {
                world.history.servers[self.place_of(mount)].is_troubled = true;
                self.failing_spawns -= 1;
                return self.bridge.spawn_failed(
                    world.server.endpoint_mut(),
                    now,
                    id,
                    "no such file",
                );
            }
            Spawn(id, mount) => {
                let mount = self.place_of(mount);
                self.children.push(Child::spawn(world, id, mount, self.healed_for.is_some()));
                if world.history.is_operated || self.had_trouble {
                    // Its lists may be news, if only because a lost probe has changed its era.
                    world.observe(Fact::Burst);
                }
                self.bridge.spawned(world.server.endpoint_mut(), now, id, 1);
                id
            }
            Write(id) | PauseRead(id) | ResumeRead(id) | CloseStdin(id) | Terminate(id)
            | Kill(id) | Release(id) => id,
        };
        let Some(no) = self.children.iter().rposition(|child| child.id == Some(id)) else {
            return world.fail("children", format!("{io:?} names no process"));
        };
        if !matches!(io, Write(_)) {
            world.log(format_args!("child {no}: {io:?}"));
        }
        let child = &mut self.children[no];
        world.observe(Fact::ChildIo { child: no, io, is_running: child.is_running });
        match io {
            Spawn(..) => {}
            Write(_) => child.is_being_written = true,
            PauseRead(_) => (child.is_paused, world.history.spawned[no].has_waited) = (true, true),
            ResumeRead(_) => child.is_paused = false,
            CloseStdin(_) => {
                world.history.spawned[no].is_stopped = true;
                child.give_up(world);
                if !child.is_stubborn && !child.is_deaf {
                    self.exit(world, no);
                }
            }
            Terminate(_) if child.is_stubborn => {}
            Terminate(_) | Kill(_) | Release(_) => {
                child.has_descendants = false;
                self.exit(world, no);
            }
        }
    }

    /// False if no byte moved.
    fn move_bytes(&mut self, world: &mut World, no: usize) -> bool {
        let child = &mut self.children[no];
        let Some(id) = child.id else { return false };
        let mut stdin = Vec::new();
        while child.is_being_written && child.is_running && !child.is_deaf {
            let input = self.bridge.input(id);
            if input.is_empty() {
                child.is_being_written = false;
                break;
            }
            let count = next_piece(&mut world.splits, input.len());
            stdin.extend_from_slice(&input[..count]);
            self.bridge.written(world.server.endpoint_mut(), id, count);
        }
        if !stdin.is_empty() {
            world.log(format_args!("child {no} < {}", Excerpt(&stdin)));
            if !child.read(world, &stdin) {
                world.history.spawned[no].is_broken = true;
                self.exit(world, no);
            }
        }
        let has_output = !self.children[no].stdout.is_empty() && !self.children[no].is_paused;
        if has_output {
            self.flush(world, no);
        }
        has_output || !stdin.is_empty()
    }

    fn flush(&mut self, world: &mut World, no: usize) {
        let child = &mut self.children[no];
        let output = std::mem::take(&mut child.stdout);
        let mut rest = if child.is_stdout_open { &output[..] } else { &[] };
        if !rest.is_empty() {
            world.log(format_args!("child {no} > {}", Excerpt(rest)));
            world.observe(Fact::Spoke { child: no });
        }
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(next_piece(&mut world.splits, rest.len()));
            self.bridge.receive_stdout(
                world.server.endpoint_mut(),
                world.history.now,
                child.id.expect("it is a process"),
                piece,
            );
        }
    }

    fn close_stdout(&mut self, world: &mut World, no: usize) {
        self.flush(world, no);
        let child = &mut self.children[no];
        child.give_up(world);
        if std::mem::take(&mut child.is_stdout_open) {
            self.bridge.receive_stdout_eof(
                world.server.endpoint_mut(),
                world.history.now,
                child.id.expect("it is a process"),
            );
        }
    }

    /// The host may learn of the exit before the end of the output, or after.
    fn exit(&mut self, world: &mut World, no: usize) {
        let has_descendants = self.children[no].has_descendants;
        self.flush(world, no);
        if !has_descendants && no.is_multiple_of(2) {
            self.close_stdout(world, no);
        }
        let child = &mut self.children[no];
        child.give_up(world);
        if std::mem::take(&mut child.is_running) {
            self.bridge.exited(
                world.server.endpoint_mut(),
                world.history.now,
                child.id.expect("it is a process"),
                "status 1",
            );
        }
        if !has_descendants {
            self.close_stdout(world, no);
        }
    }

    /// Whether a call can have no reason to wait for a child.
    fn is_calm(&self, world: &World) -> bool {
        let config = &self.config;
        let asks_alone = |child: &&Child| !child.calls.is_empty() || child.has_asked;
        !self.had_trouble
            && world.history.servers.iter().all(|server| !server.is_troubled)
            && self.bridge.children() < config.max_children
            && self.children.iter().filter(asks_alone).count() < config.pool_size
            && world.history.never_sheds()
    }

    /// Whether a child or the bridge has a call, and is rightly not answering it yet.
    fn is_in_hand(&self, world: &World, no: RequestNo) -> bool {
        let request = &world.history.requests[no];
        matches!(request.ask, Ask::Listen(_))
            || request.awaits_answers
            || self
                .children
                .iter()
                .flat_map(|child| &child.calls)
                .any(|call| call.origin == request.origin)
    }

    /// Says which requests may go unanswered for now.
    fn take_stock(&mut self, world: &mut World) {
        let history = &mut world.history;
        history.children = self.bridge.children();
        history.most_children = history.most_children.max(history.children);
        history.is_setting_up = false;
        for (record, child) in history.spawned.iter_mut().zip(&self.children) {
            record.is_deaf = child.is_deaf;
            let is_new = child.set_up_at.is_some_and(|at| history.now < at + SETUP_PATIENCE);
            history.is_setting_up |=
                is_new && record.is_remote_session() && !child.calls.is_empty();
        }
        // A session that has no child may have asked for one.
        self.is_settled = !(self.is_paused && history.is_operated);
        let (is_calm, has_excuses) = (self.is_calm(world), self.healed_for != Some(PATIENCE));
        for no in 0..world.history.requests.len() {
            let request = &world.history.requests[no];
            if request.is_answered {
                world.history.requests[no].is_being_served = false;
                continue;
            }
            let history = &world.history;
            // A call that came before its session was open is not that session's child's.
            let opens_later = |&other: &RequestNo| {
                let record = &history.requests[other];
                other > no && record.ask == Ask::Initialize && record.has_result
            };
            let is_early = history.sessions[request.session].requests.iter().any(opens_later);
            let is_own = |&no: &usize| {
                let (child, record) = (&self.children[no], &history.spawned[no]);
                let may_be_replaced = history.servers[record.mount].may_have_rested
                    && (child.has_given_up || record.retired_at.is_some());
                // On stdio a client may try again, when the answer of its first child was unreadable.
                let has_failed = history.sessions[request.session].requests.iter().any(|&other| {
                    let opening = &history.requests[other];
                    (opening.ask, opening.child) == (Ask::Initialize, Some(no))
                        && opening.is_answered
                        && !opening.has_result
                });
                record.owner == Some(request.session)
                    && !has_failed
                    && (child.is_ready || !child.calls.is_empty())
                    && (!may_be_replaced
                        || request.child == Some(no) && request.ask != Ask::Initialize)
            };
            let is_setting = |no: RequestNo| {
                matches!(
                    history.requests[no].ask,
                    Ask::Subscribe(_) | Ask::Unsubscribe(_) | Ask::SetLevel(_)
                )
            };
            // One setting must not overtake another.
            let follows_setting = |child: &Child| {
                child.id.is_none()
                    && is_setting(no)
                    && child.calls.iter().any(|call| is_setting(call.origin))
            };
            // What was sent to an old child that does not read stays with it.
            let is_left_unread = |(child, record): (&Child, &Spawned)| {
                let generation = request.taken.map(|taken| taken.server.generation);
                record.retired_at.is_some()
                    && (!child.is_flowing()
                        || record.owner == Some(request.session) && follows_setting(child))
                    && generation.is_some_and(|it| it <= record.server.generation)
            };
            let is_behind = self.children.iter().zip(&history.spawned).any(is_left_unread);
            let own = (0..self.children.len()).find(is_own).filter(|_| !is_early);
            let own = own.map(|no| &self.children[no]);
            let is_upset = |mount: usize| {
                history.servers[mount].is_troubled
                    && history.sites.iter().any(|site| site.mount == mount)
            };
            let is_excused = match own {
                _ if history.requests[request.origin].may_be_parked => true,
                // The `ends` checker says when a remote server's trouble is no excuse.
                _ if self.merger.is_none()
                    && request.taken.is_some_and(|taken| is_upset(taken.mount)) =>
                {
                    true
                }
                _ if history.is_setting_up => true,
                Some(child) if follows_setting(child) => true,
                // The `waits` checker says for how long, and `supply` for which server.
                _ if self.merger.is_some() => {
                    !is_calm || self.children.iter().any(|child| !child.is_flowing())
                }
                // Nothing but its own child may hold a session up.
                Some(child) => !child.is_flowing() || !child.is_ready,
                _ => {
                    // A child that dies of `initialize` is replaced.
                    (!request.was_dispatched || request.ask == Ask::Initialize) && !is_calm
                        || self
                            .children
                            .iter()
                            .any(|child| child.is_paused && child.has_served(request.session))
                }
            };
            world.history.requests[no].is_being_served =
                self.is_in_hand(world, no) || ((is_excused || is_behind) && has_excuses);
        }
    }
}
