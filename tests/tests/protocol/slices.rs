//! What happens to many sessions at once is done in slices, and others are served in between.

use crate::rig::*;

const CROWD: usize = 700;
/// No turn may end more sessions, calls or connections than this.
const MOST: usize = 300;

fn crowd(rig: &mut Rig) -> Vec<Session> {
    (0..CROWD).map(|_| open(rig)).collect()
}

/// Forgets the events of the opening, which the rig would search for each new session.
fn open(rig: &mut Rig) -> Session {
    let session = rig.session(V2025_11);
    rig.events.retain(|event| !matches!(event, Event::Call(_) | Event::Notification(_)));
    session
}

fn hold_timers(rig: &mut Rig) {
    rig.server.endpoint_mut().hold_timers(rig.now);
}

fn counts(rig: &Rig) -> [usize; 3] {
    let usage = rig.usage();
    [usage.sessions, usage.calls, usage.connections]
}

/// Does `act`, and all that follows from it without a turn of the loop.
fn bounded(rig: &mut Rig, act: impl FnOnce(&mut Server)) {
    let before = counts(rig);
    act(&mut rig.server);
    rig.settle();
    rig.server.check_invariants();
    for (before, after) in before.into_iter().zip(counts(rig)) {
        assert!(before - after <= MOST, "from {before} to {after} at once");
    }
}

/// A turn of a host that holds its timers. False if none was due.
fn turn(rig: &mut Rig) -> bool {
    let now = rig.now + Duration::from_micros(1);
    let is_due = rig.server.next_deadline().is_some_and(|deadline| deadline <= now);
    rig.now = now;
    hold_timers(rig);
    bounded(rig, |server| server.handle_timeout(now));
    is_due
}

/// Takes the turns that are due, and then lets the timers go.
fn finish(rig: &mut Rig) {
    assert!((0..1000).any(|_| !turn(rig)), "it does not end");
    rig.server.endpoint_mut().hold_timers(rig.now + Duration::MAX);
}

fn ping(rig: &mut Rig, session: &Session) -> u16 {
    rig.ask(&session.post(rpc::ping(1))).status
}

#[test]
fn sessions_expire_in_slices_and_one_that_is_used_before_its_turn_goes_on() {
    let mut rig = Rig::new();
    let sessions = crowd(&mut rig);
    rig.now = rig.now + seconds(30 * 60);
    let now = rig.now;
    bounded(&mut rig, |server| server.handle_timeout(now));
    assert_eq!(rig.server.next_deadline(), Some(now));
    assert_eq!(ping(&mut rig, &sessions[0]), 404);
    assert_eq!(ping(&mut rig, &sessions[CROWD - 1]), 200);
    for _ in 0..2 {
        assert_eq!(rig.ask(&Request::delete(&sessions[CROWD - 2].id)).status, 200);
    }
    finish(&mut rig);
    assert_eq!((rig.closes().len(), rig.usage().sessions), (CROWD - 1, 1));
    assert_eq!(ping(&mut rig, &sessions[CROWD - 1]), 200);

    rig.now = rig.now + seconds(60);
    rig.server.handle_timeout(rig.now);
    assert!((CROWD - MOST..CROWD - 1).contains(&rig.usage().tombstones));
    finish(&mut rig);
    assert_eq!(rig.usage().tombstones, 0);
}

#[test]
fn sessions_expire_once_while_the_application_is_busy() {
    let mut rig = Rig::new();
    crowd(&mut rig);
    (rig.is_busy, rig.now) = (true, rig.now + seconds(30 * 60));
    hold_timers(&mut rig);
    for _ in 0..CROWD / 100 {
        rig.server.handle_timeout(rig.now);
        rig.server.check_invariants();
    }
    rig.is_busy = false;
    rig.settle();
    finish(&mut rig);
    assert_eq!(rig.closes(), [CloseReason::Expired; CROWD]);
}

#[test]
fn sessions_that_are_in_use_are_looked_at_in_slices_too() {
    let mut rig = Rig::new();
    let sessions = crowd(&mut rig);
    rig.wait(seconds(1));
    assert!(sessions.iter().all(|session| ping(&mut rig, session) == 200));
    rig.now = Time::ZERO + seconds(30 * 60);
    rig.server.handle_timeout(rig.now);
    assert_eq!(rig.server.next_deadline(), Some(rig.now));
    finish(&mut rig);
    assert_eq!(rig.closes(), []);
}

#[test]
fn idle_connections_time_out_in_slices() {
    let mut rig = Rig::with(|config| config.limits.connection_idle = seconds(1));
    for _ in 0..CROWD {
        rig.start(&Request::new("GET", "/healthz"));
    }
    rig.now = rig.now + seconds(1);
    finish(&mut rig);
    assert_eq!(rig.usage().connections, 0);
}

#[test]
fn a_stop_ends_streams_sessions_calls_and_connections_in_slices() {
    let mut rig = Rig::new();
    let sessions = crowd(&mut rig);
    let (mut streams, mut posts) = (Vec::new(), Vec::new());
    for session in &sessions {
        streams.push(rig.start(&Request::listen(&session.id)));
        streams.push(rig.start(&Request::stateless(listen("s", json!({})))));
        posts.push(rig.start(&Request::stateless(slow(1))));
        posts.push(rig.start(&session.post(slow(1))));
        rig.start(&Request::new("GET", "/healthz"));
    }
    hold_timers(&mut rig);
    bounded(&mut rig, |server| server.endpoint_mut().shut_down());
    finish(&mut rig);
    assert!(streams.iter().all(|&stream| rig.seen(stream).complete));
    assert_eq!(rig.closes(), []);

    hold_timers(&mut rig);
    bounded(&mut rig, |server| server.endpoint_mut().shut_down_now());
    assert!(!rig.server.endpoint().is_drained());
    assert_eq!(rig.ask(&Request::new("GET", "/healthz")).status, 503);
    for session in [&sessions[0], &sessions[CROWD - 1]] {
        assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    }
    finish(&mut rig);
    for post in posts {
        assert!(message_of(&rig.take(post).reply()).contains("cut this call short"));
    }
    assert_eq!(rig.closes().len(), CROWD);
    assert!(rig.server.is_finished());
}

#[test]
fn a_host_that_only_drains_the_events_sees_a_whole_stop() {
    for stop in [Endpoint::shut_down, Endpoint::shut_down_now] {
        let mut rig = Rig::new();
        crowd(&mut rig);
        rig.app(stop);
        assert_eq!(rig.closes(), [CloseReason::Shutdown; CROWD]);
        assert!(rig.server.is_finished());
    }
}

#[test]
fn sessions_are_saved_in_slices_and_all_are_there_whenever_the_host_asks() {
    for takes_turns in [true, false] {
        let mut old = Rig::new();
        let sessions = crowd(&mut old);
        old.app(Endpoint::save_sessions_at_stop);
        hold_timers(&mut old);
        bounded(&mut old, |server| server.endpoint_mut().shut_down_now());
        while takes_turns && old.closes().is_empty() {
            assert!(turn(&mut old));
        }
        assert_eq!(old.ask(&Request::delete(&sessions[CROWD - 1].id)).status, 200);
        if takes_turns {
            assert_eq!(ping(&mut old, &sessions[0]), 503);
            finish(&mut old);
        }
        let saved = old.app(Endpoint::take_saved_sessions).unwrap();
        finish(&mut old);

        let mut new = Rig::seeded(2, |_| {});
        let restored = new.app(|endpoint| endpoint.restore_sessions(Time::ZERO, &saved));
        assert_eq!(restored.unwrap().sessions, CROWD - 1);
        assert!(sessions[..CROWD - 1].iter().all(|session| ping(&mut new, session) == 200));
        assert_eq!(ping(&mut new, &sessions[CROWD - 1]), 404);
        assert_eq!(new.ask(&Request::delete(&sessions[CROWD - 1].id)).status, 200);
    }
}

#[test]
fn revoked_sessions_are_unusable_at_once_and_closed_in_slices() {
    let only = |name| Authentication::Tokens(vec![Token::new(name, name)]);
    for holds_timers in [true, false] {
        let mut rig = Rig::new();
        rig.app(|endpoint| endpoint.set_authentication(only("ann")));
        rig.token = Some("ann");
        let sessions = crowd(&mut rig);
        let stream = rig.start(&Request::listen(&sessions[CROWD - 1].id));
        if holds_timers {
            hold_timers(&mut rig);
        }
        rig.app(|endpoint| endpoint.set_authentication(only("bob")));
        assert!(rig.seen(stream).complete);
        assert!(if holds_timers { rig.closes().len() <= MOST } else { rig.usage().sessions == 0 });

        // Not even its own token brings one back.
        rig.app(|endpoint| endpoint.set_authentication(only("ann")));
        let late = &sessions[CROWD - 2];
        assert_eq!(ping(&mut rig, late), 404);
        assert_eq!(rig.ask(&Request::delete(&late.id)).status, 200);
        finish(&mut rig);
        assert_eq!(rig.ask(&Request::delete(&late.id)).status, 200);
        assert_eq!(rig.closes(), [CloseReason::Revoked; CROWD]);
    }
}
