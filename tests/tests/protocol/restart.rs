//! Sessions that a stop saves, and the next process serves.

use crate::rig::*;

const URI: &str = "file:///a";
const UPDATED: &str = "notifications/resources/updated";

fn stop(rig: &mut Rig) -> Vec<u8> {
    rig.app(Endpoint::save_sessions_at_stop);
    rig.app(Endpoint::shut_down);
    rig.app(Endpoint::take_saved_sessions).expect("a stop with no call is over at once")
}

fn restore(rig: &mut Rig, saved: &[u8]) -> Result<(usize, usize), RestoreError> {
    let now = rig.now;
    let restored = rig.app(|endpoint| endpoint.restore_sessions(now, saved))?;
    rig.server.endpoint().check_invariants();
    Ok((restored.sessions, restored.skipped))
}

/// The next process, which has the same settings and a clock of its own.
fn restart(rig: &mut Rig) -> Rig {
    let config = rig.server.endpoint().config().clone();
    let mut next = Rig::seeded(2, |new| *new = config);
    restore(&mut next, &stop(rig)).unwrap();
    next
}

fn opened(rig: &Rig) -> Vec<SessionId> {
    rig.pick(|event| if let Event::SessionOpened(id) = event { Some(*id) } else { None })
}

fn ping(rig: &mut Rig, session: &Session) -> u16 {
    rig.ask(&session.post(rpc::ping(1))).status
}

fn subscribe(rig: &mut Rig, session: &Session, uri: &str) {
    let request = session.post(rpc::request(1, "resources/subscribe", json!({"uri": uri})));
    assert_eq!(rig.ask(&request).reply()["result"], json!({}));
}

fn set_tokens(rig: &mut Rig, names: &[&str]) {
    let tokens = names.iter().map(|name| Token::new(name, *name)).collect();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Tokens(tokens)));
}

/// Logs `level`'s name at each of these levels.
fn log_at(rig: &mut Rig, session: SessionId, levels: &[&str]) {
    for level in levels {
        let log = json!({"level": level, "data": level}).into();
        rig.app(|endpoint| endpoint.notify(session, "notifications/message", Some(&log))).unwrap();
    }
}

#[test]
fn a_session_goes_on_with_all_that_its_client_set_up() {
    let mut old = Rig::new();
    set_tokens(&mut old, &["ann", "bob"]);
    old.token = Some("ann");
    let session = old.session_with(V2025_06, json!({"roots": {"listChanged": true}}));
    let info = old.last_call().peer().info();
    subscribe(&mut old, &session, URI);
    old.ask(&session.post(rpc::request(2, "logging/setLevel", json!({"level": "error"}))));
    let saved = stop(&mut old);
    assert_eq!(old.closes(), [CloseReason::Saved]);
    assert_eq!(old.app(Endpoint::take_saved_sessions), None);

    let mut new = Rig::seeded(2, |_| {});
    set_tokens(&mut new, &["bob", "ann"]);
    assert_eq!(restore(&mut new, &saved), Ok((1, 0)));
    let [handle] = opened(&new)[..] else { panic!("{:?}", new.events) };
    assert!(new.calls().is_empty() && new.server.endpoint().is_restored(handle));
    assert_eq!(new.ask(&session.post(echo(1, "hi")).bearer("bob")).status, 404);
    new.token = Some("ann");
    assert_eq!(text_of(&new.ask(&session.post(echo(1, "hi"))).reply()), "hi");
    let call = new.last_call();
    assert_eq!((call.session(), call.peer().principal()), (Some(handle), Some("ann")));
    assert_eq!((call.peer().version(), call.peer().info()), (Version::V2025_06_18, info));
    assert!(call.peer().supports(&["roots", "listChanged"]));

    let get = new.start(&Request::listen(&session.id));
    log_at(&mut new, handle, &["warning", "error"]);
    for uri in [URI, "file:///b"] {
        new.app(|endpoint| endpoint.publish(&Topic::Resource(uri.into())));
    }
    assert_eq!(said(new.drain(get)), ["error", UPDATED]);
    let fresh = new.session(V2025_11);
    assert!(!new.server.endpoint().is_restored(fresh.handle));
}

#[test]
fn a_version_that_is_unknown_here_is_still_accepted() {
    let mut old = Rig::new();
    old.holds_initialize = true;
    let (post, call) = old.hold(&initialize(V2025_11));
    old.app(|it| it.respond(call, Ok(json!({"protocolVersion": "2024-10-07"}).into()))).unwrap();
    let id = old.take(post).header("mcp-session-id").unwrap().to_owned();
    let mut new = restart(&mut old);
    for (version, status) in [("2024-10-07", 200), ("2024-10-08", 400)] {
        let ping = Request::post(rpc::ping(1)).session(&id).header("MCP-Protocol-Version", version);
        assert_eq!(new.ask(&ping).status, status);
    }
}

#[test]
fn only_sessions_that_are_open_over_streamable_http_at_the_end_are_saved() {
    let mut old = Rig::new();
    set_tokens(&mut old, &["ann", "bob"]);
    old.token = Some("bob");
    old.session(V2025_11);
    old.token = Some("ann");
    let [kept, deleted, deleted_late] = [(); 3].map(|()| old.session(V2025_11));
    old.ask(&Request::delete(&deleted.id));
    old.sse_session(V2024_11, json!({}));
    let stdio = old.connect_stdio();
    old.send_line(stdio, rpc::initialize(V2025_11, json!({})));
    old.holds_initialize = true;
    old.hold(&initialize(V2025_11));
    old.app(Endpoint::save_sessions_at_stop);
    old.app(Endpoint::shut_down);
    assert_eq!(old.ask(&Request::delete(&deleted_late.id)).status, 200);
    set_tokens(&mut old, &["ann"]);
    assert_eq!(old.app(Endpoint::take_saved_sessions), None);
    old.app(Endpoint::shut_down_now);
    let reasons: Vec<_> = old.closes().into_iter().map(CloseReason::as_str).collect();
    let expected = ["deleted", "deleted", "revoked", "shutdown", "shutdown", "shutdown", "saved"];
    assert_eq!(reasons, expected);

    let mut new = Rig::seeded(2, |_| {});
    set_tokens(&mut new, &["ann", "bob"]);
    new.token = Some("ann");
    assert_eq!(restore(&mut new, &old.app(Endpoint::take_saved_sessions).unwrap()), Ok((1, 0)));
    assert_eq!([&kept, &deleted, &deleted_late].map(|it| ping(&mut new, it)), [200, 404, 404]);
}

#[test]
fn an_application_cannot_say_that_it_saved_a_session() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    rig.app(|endpoint| endpoint.close_session(session.handle, CloseReason::Saved)).unwrap();
    assert_eq!(rig.closes(), [CloseReason::Application]);
}

#[test]
fn the_process_that_saved_a_session_says_neither_that_it_is_gone_nor_that_it_is_deleted() {
    let mut old = Rig::new();
    let [saved, deleted] = [(); 2].map(|()| old.session(V2025_11));
    old.ask(&Request::delete(&deleted.id));
    let mut new = restart(&mut old);
    // A host with an HTTP stack of its own may pass on requests for as long as it likes.
    for (method, session, status) in [
        ("GET", &saved, 503),
        ("DELETE", &saved, 503),
        ("GET", &deleted, 404),
        ("DELETE", &deleted, 200),
    ] {
        let mut head = RequestHead::new(method, "/mcp");
        head.push_header("Mcp-Session-Id", session.id.as_bytes());
        let endpoint = old.server.endpoint_mut();
        let exchange = endpoint.open(old.now, head);
        let Ok(Some(Part::Whole(head, _))) = endpoint.poll_part(exchange) else { panic!() };
        assert_eq!(head.status(), status, "{method}");
    }
    assert_eq!(ping(&mut new, &saved), 200);
}

#[test]
fn a_delete_can_be_repeated_across_a_restart_for_the_rest_of_its_minute() {
    let mut old = Rig::new();
    let session = old.session(V2025_11);
    old.ask(&Request::delete(&session.id));
    old.wait(seconds(40));
    let mut new = restart(&mut old);
    new.wait(seconds(19));
    assert_eq!(new.ask(&Request::delete(&session.id)).status, 200);
    new.wait(seconds(1));
    assert_eq!(new.ask(&Request::delete(&session.id)).status, 404);
    assert_eq!(opened(&new), []);
}

#[test]
fn idle_time_adds_up_over_restarts() {
    let mut rig = Rig::with(|config| config.limits.session_idle = seconds(100));
    let [idle, used, listening] = [(); 3].map(|()| rig.session(V2025_11));
    rig.start(&Request::listen(&listening.id));
    for _ in 0..3 {
        rig.wait(seconds(30));
        rig = restart(&mut rig);
    }
    assert_eq!(ping(&mut rig, &used), 200);
    rig.wait(millis(9999));
    assert_eq!(rig.closes(), []);
    rig.wait(millis(1));
    assert_eq!((rig.closes(), ping(&mut rig, &idle)), (vec![CloseReason::Expired], 404));
    // It listened until the first stop.
    for (wait, closed) in [(29, 1), (1, 2), (59, 2), (1, 3)] {
        rig.wait(seconds(wait));
        assert_eq!(rig.closes().len(), closed);
    }
}

#[test]
fn no_event_id_of_an_earlier_process_finds_a_stream() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let mut old_ids: Vec<String> = Vec::new();
    for _ in 0..4 {
        let get = rig.start(&Request::listen(&session.id));
        rig.note(opened(&rig)[0], "note");
        let (post, call) = rig.hold(&session.post(slow(1)));
        rig.note(call, "note");
        for id in &old_ids {
            assert_eq!(rig.ask(&Request::resume(&session.id, id)).status, 400, "{id}");
        }
        rig.finish(call, "result");
        for connection in [get, post] {
            old_ids.extend(rig.seen(connection).events.into_iter().filter_map(|event| event.id));
        }
        rig = restart(&mut rig);
    }
    assert_eq!(old_ids.len(), 4 * 5);
}

#[test]
fn a_late_answer_to_an_earlier_process_answers_nothing() {
    let ask = |rig: &mut Rig, session: &Session| {
        let (get, handle) = (rig.start(&Request::listen(&session.id)), opened(rig)[0]);
        rig.app(|endpoint| endpoint.request(handle, "ping", None)).unwrap();
        rig.drain(get)[0]["id"].clone()
    };
    let mut old = Rig::new();
    let session = old.session(V2025_11);
    let old_id = ask(&mut old, &session);
    let mut new = restart(&mut old);
    let new_id = ask(&mut new, &session);
    for (id, answers) in [(old_id, 0), (new_id, 1)] {
        assert_eq!(new.ask(&session.post(rpc::result(id, json!({})))).status, 202);
        assert_eq!(new.pick(|it| matches!(it, Event::Answer(..)).then_some(())).len(), answers);
    }
}

#[test]
fn a_listener_hears_to_the_last_and_is_told_how_to_come_back() {
    let mut old = Rig::new();
    let (session, older) = (old.session(V2025_11), old.session(V2025_06));
    subscribe(&mut old, &session, URI);
    let [get, older_get] = [&session, &older].map(|it| old.start(&Request::listen(&it.id)));
    assert_eq!(old.ask(&Request::resume(&session.id, "restart")).status, 400);
    let (_, call) = old.hold(&session.post(slow(1)));
    old.app(Endpoint::save_sessions_at_stop);
    old.app(Endpoint::shut_down);
    old.note(session.handle, "during the drain");
    old.finish(call, "result");
    let stream = old.take(get);
    assert_eq!(said(stream.messages()), ["during the drain"]);
    let last = stream.events.last().unwrap();
    assert_eq!((last.id.as_deref(), last.retry), (Some("restart"), Some(5000)));
    // Before 2025-11-25 a client fails on an event with no data.
    assert_eq!(old.take(older_get).events.len(), 0);

    let mut new = Rig::seeded(2, |_| {});
    restore(&mut new, &old.app(Endpoint::take_saved_sessions).unwrap()).unwrap();
    new.app(|endpoint| endpoint.publish(&Topic::Tools));
    let get = new.start(&Request::resume(&session.id, "restart"));
    assert_ne!(new.seen(get).last_event_id(), Some("restart"));
    assert_eq!(said(new.drain(get)), ["notifications/tools/list_changed", UPDATED]);
}

#[test]
fn new_sessions_take_the_free_slots_and_new_ids_even_from_the_same_seed() {
    let mut old = Rig::new();
    let sessions = [(); 5].map(|()| old.session(V2025_11));
    for at in [0, 2, 4] {
        old.ask(&Request::delete(&sessions[at].id));
    }
    let mut new = Rig::with(|config| config.limits.sessions = 5);
    assert_eq!(restore(&mut new, &stop(&mut old)), Ok((2, 0)));
    let fresh = [(); 3].map(|()| new.session(V2025_11));
    assert_limit(&new.ask(&initialize(V2025_11)), 503, "sessions");
    assert_eq!(sessions.each_ref().map(|it| ping(&mut new, it)), [404, 200, 404, 200, 404]);
    assert_eq!(fresh.each_ref().map(|it| ping(&mut new, it)), [200; 3]);
}

#[test]
fn a_session_that_no_longer_fits_is_counted_and_the_log_says_why() {
    let mut old = Rig::new();
    set_tokens(&mut old, &["ann"]);
    old.token = Some("ann");
    let [deleted, session] = [(); 2].map(|()| old.session(V2025_11));
    old.ask(&Request::delete(&deleted.id));
    subscribe(&mut old, &session, URI);
    old.wait(seconds(10));
    let saved = stop(&mut old);

    type Change = fn(&mut Config);
    let cases: [(Change, &str, &str); 8] = [
        (|it| it.mounts = vec!["/other".into()], "ann", "their path is no longer served"),
        (|it| it.node_id = "b".parse().ok(), "ann", "the node id has changed"),
        (|it| it.sessions = Sessions::Never, "ann", "no sessions are kept now"),
        (|_| {}, "bob", "their principal has no token"),
        (|it| it.limits.session_idle = seconds(10), "ann", "they are past `session_idle`"),
        (|it| it.limits.sessions = 0, "ann", "they are past `sessions`"),
        (|it| it.limits.subscriptions = 0, "ann", "they are past `subscriptions`"),
        (|it| it.limits.total_bytes = 600, "ann", "they are past a limit on bytes"),
    ];
    for (configure, holder, cause) in cases {
        let mut new = Rig::seeded(2, configure);
        set_tokens(&mut new, &[holder]);
        new.app(|endpoint| endpoint.set_log_level(Some(Level::Info)));
        assert_eq!(restore(&mut new, &saved), Ok((0, 1)), "{cause}");
        let [_, sum, own] = [(); 3].map(|()| new.app(Endpoint::poll_log).unwrap());
        assert_eq!(sum.level(), Level::Warning);
        assert_eq!(sum.fields().collect::<Vec<_>>(), [("sessions", "1"), ("cause", cause)]);
        let fields = [("path", "/mcp"), ("cause", cause), ("principal", "ann")];
        assert_eq!(own.fields().collect::<Vec<_>>(), fields);
    }
}

#[test]
fn a_lowered_limit_keeps_as_many_sessions_as_it_allows_whenever_they_were_opened() {
    let mut old = Rig::new();
    let sessions = [(); 6].map(|()| old.session(V2025_11));
    for early in &sessions[..3] {
        old.ask(&Request::delete(&early.id));
    }
    let mut new = Rig::seeded(2, |config| config.limits.sessions = 2);
    assert_eq!(restore(&mut new, &stop(&mut old)), Ok((2, 1)));
    assert_eq!([3, 4, 5].map(|at| ping(&mut new, &sessions[at])), [200, 200, 404]);
    assert_limit(&new.ask(&initialize(V2025_11)), 503, "sessions");
}

#[test]
fn an_anonymous_session_is_not_restored_where_credentials_are_needed_now() {
    let mut old = Rig::new();
    old.session(V2025_11);
    let saved = stop(&mut old);
    for needed in [Authentication::Host, Authentication::Tokens(vec![Token::new("ann", "a")])] {
        let mut new = Rig::seeded(2, |_| {});
        new.app(|endpoint| endpoint.set_authentication(needed));
        assert_eq!(restore(&mut new, &saved), Ok((0, 1)));
    }
}

#[test]
fn any_damage_is_noticed_and_changes_nothing() {
    let mut old = Rig::new();
    old.session(V2025_11);
    let saved = stop(&mut old);
    let mut new = Rig::seeded(2, |_| {});
    // The last byte is a line break.
    for at in 0..saved.len() - 1 {
        assert_eq!(restore(&mut new, &saved[..at]), Err(RestoreError::Damaged), "cut at {at}");
        let mut changed = saved.clone();
        changed[at] ^= 1;
        assert_eq!(restore(&mut new, &changed), Err(RestoreError::Damaged), "changed at {at}");
    }
    let newer = br#"{"format":"mcploop-sessions","version":2}"#;
    assert_eq!(restore(&mut new, newer), Err(RestoreError::NewerFormat));
    assert_eq!(new.usage(), Usage::default());
    assert_eq!(restore(&mut new, &saved), Ok((1, 0)));
    assert_eq!(restore(&mut new, &saved), Err(RestoreError::TooLate));
    assert_eq!(restore(&mut old, &saved), Err(RestoreError::TooLate));
}

/// The file must never change: it stands for those that users have.
#[test]
fn version_1_of_the_format_is_read() {
    let id = "09af1b8e00000001000000a0ffffffff1234567809af1b8c";
    let deleted = "111111112222222233333333444444445555555511111111";
    let mut rig = Rig::with(|config| config.mounts = vec!["".into(), "/servers/git".into()]);
    set_tokens(&mut rig, &["ann"]);
    rig.token = Some("ann");
    assert_eq!(restore(&mut rig, include_bytes!("sessions-v1.json")), Ok((1, 0)));
    let handle = opened(&rig)[0];
    let peer = rig.server.endpoint().peer(handle).unwrap();
    assert_eq!((peer.version(), peer.principal()), (Version::V2025_06_18, Some("ann")));
    assert_eq!(peer.info().unwrap().as_str(), r#"{"name":"editor","version":"1"}"#);
    assert_eq!(rig.server.next_deadline(), Some(rig.now + seconds(15)));
    assert_eq!(rig.ask(&Request::delete(deleted).target("/servers/git/mcp")).status, 200);
    assert_eq!(rig.ask(&Request::listen(id)).status, 404);
    rig.wait(seconds(15));
    assert_eq!(rig.server.next_deadline(), Some(Time::ZERO + seconds(20 * 60)));

    log_at(&mut rig, handle, &["warning", "error"]);
    for topic in [Topic::Tools, Topic::Resource(URI.into())] {
        rig.app(|endpoint| endpoint.publish(&topic));
    }
    let get = rig.start(&Request::listen(id).target("/servers/git/mcp"));
    rig.app(|endpoint| endpoint.request(handle, "roots/list", None)).unwrap();
    let stream = rig.seen(get);
    assert_eq!(
        said(stream.messages())[..3],
        ["error", "notifications/tools/list_changed", UPDATED]
    );
    assert_eq!((stream.last_event_id(), &stream.messages()[3]["id"]), (Some("42-4"), &json!(8)));
}

#[test]
fn nothing_in_version_1_is_lost_by_reading_it() {
    let sample = include_bytes!("sessions-v1.json");
    let mut rig = Rig::with(|config| config.mounts = vec!["".into(), "/servers/git".into()]);
    set_tokens(&mut rig, &["ann"]);
    assert_eq!(restore(&mut rig, sample), Ok((1, 0)));
    let state = |file: &[u8]| serde_json::from_slice::<Value>(file).unwrap()["state"].take();
    assert_eq!(state(&stop(&mut rig)), state(sample));
}
