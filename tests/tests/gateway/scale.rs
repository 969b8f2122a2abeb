//! What many servers, tools and clients cost, in requests to children and in bytes allocated.

use mcploop_core::Level;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::Caller;
use crate::rig::Rig;
use crate::tally::tally;
use crate::team::*;
use crate::verbs::*;

fn serving(case: Case, servers: usize, tools: usize) -> Rig {
    let members = (0..servers)
        .map(|n| server(&format!("s{n:03}")).tools((0..tools).map(|n| format!("t{n:03}"))));
    case.rig_with(members, |setup| {
        (setup.bridge.max_children, setup.log_level) = (300, Level::Error);
        setup.gateway.as_mut().unwrap().principals = rights(&["* * -*__secret"]);
    })
}

/// The bytes that one more list allocates, in multiples of its length. The client's copies count.
fn copies_per_list(rig: &mut Rig, caller: &Caller) -> usize {
    let (request, mut length) = (caller.request(bare("tools/list")), 0);
    let allocated = tally(|| {
        let connection = rig.send(&request);
        length = rig.response(connection).unwrap().body.len();
    });
    assert!(length > 50_000, "{length}");
    allocated.total / length
}

#[test]
fn a_list_of_a_thousand_tools_is_not_asked_for_or_rebuilt_at_each_request() {
    for case in cases_of([Client::Session, Client::Stateless, Client::Sessionless]).step_by(2) {
        let mut rig = serving(case, 10, 100);
        let caller = case.join(&mut rig);
        caller.ask(&mut rig, call("s000__t000"));
        assert_eq!(caller.tools(&mut rig).len(), 1000);
        let asked =
            |rig: &Rig| (0..10).map(|mount| rig.read_by(mount, "tools/list").len()).sum::<usize>();
        let before = asked(&rig);
        for _ in 0..20 {
            rig.advance(100);
            let copies = copies_per_list(&mut rig, &caller);
            assert!(copies <= 8, "{copies}");
        }
        assert_eq!(asked(&rig), before);
    }
}

#[test]
fn clients_that_see_the_same_tools_share_one_list() {
    let mut rig = serving(PLAIN, 10, 100);
    let mut list = || {
        let caller = PLAIN.join(&mut rig);
        let connection = rig.send(&caller.request(bare("tools/list")));
        let length = rig.response(connection).unwrap().body.len();
        rig.forget(connection);
        length
    };
    let length = list();

    let kept = tally(|| (0..20).for_each(|_| _ = list())).live.unsigned_abs() / 20;
    assert!(kept < length / 2, "{kept} a client, for a list of {length}");
}

#[test]
fn ten_thousand_tools_on_a_hundred_servers_cost_in_proportion_and_a_call_costs_the_same() {
    for client in [Client::Session, Client::Stateless] {
        let case = Case { client, ..PLAIN };
        let [few, many] = [10, 100].map(|servers| {
            let (mut rig, mut caller) = (serving(case, servers, 100), None);
            let first = tally(|| {
                assert_eq!(caller.insert(case.join(&mut rig)).tools(&mut rig).len(), servers * 100);
            });
            let (caller, lines) =
                (caller.unwrap(), rig.processes.iter().map(|it| it.lines.len()).sum());
            let mut one_call =
                || assert_eq!(caller.gist(&mut rig, call("s009__t099")), "s009 t099");
            one_call();
            // The least of several, since a table or the rig's own may grow during any one.
            let call = (0..5).map(|_| tally(&mut one_call).total).min().unwrap();
            ([first.total, first.peak.unsigned_abs(), first.live.unsigned_abs(), lines], call)
        });
        assert!(few.0.iter().zip(many.0).all(|(few, many)| many <= 12 * few), "{few:?} {many:?}");
        assert!(many.1 <= few.1 + few.1 / 10, "{few:?} {many:?}");
    }
}

#[test]
fn what_a_client_says_of_itself_is_not_copied_past_the_limits_for_its_many_servers() {
    for client in [Client::Session, Client::Stateless] {
        let case = Case { client, ..PLAIN };
        let members = (0..30).map(|n| server(&format!("s{n}")));
        let mut rig = case.rig_with(members, |setup| {
            (setup.config.limits.session_bytes, setup.config.limits.total_bytes) =
                (1 << 20, 4 << 20);
        });
        let capabilities = json!({"experimental": {"a": {"b": "c".repeat(500_000)}}});
        let request = match client {
            Client::Session => Request::post(rpc::initialize(case.version(), capabilities)),
            _ => Request::stateless(rpc::with_meta(
                bare("tools/list"),
                rpc::META_CAPABILITIES,
                capabilities,
            )),
        };
        let (request, mut connection) = (request.bearer("alice"), 0);
        let peak = tally(|| connection = rig.send(&request)).peak;
        assert!(peak < 4 << 20, "{peak}");
        let response = rig.finished(connection);
        assert_eq!(response.status, 413);
        assert!(response.messages()[0]["error"].to_string().contains("session_bytes"));
    }
}

#[test]
fn merged_sessions_expire_and_stop_in_slices_in_which_their_branches_count() {
    for is_stop in [false, true] {
        let mut rig = serving(PLAIN, 20, 1);
        for _ in 0..60 {
            PLAIN.join(&mut rig);
        }
        let (mut open, mut now) = (60, rig.now);
        assert_eq!(rig.server.endpoint().usage().sessions, open);
        if is_stop {
            rig.server.endpoint_mut().hold_timers(now);
            rig.server.endpoint_mut().shut_down();
        } else {
            now = now + rig.server.endpoint().config().limits.session_idle;
        }
        for _ in 0..100 {
            now = now + std::time::Duration::from_micros(1);
            rig.now = now;
            rig.server.endpoint_mut().hold_timers(now);
            rig.server.handle_timeout(now);
            rig.run();
            let left = rig.server.endpoint().usage().sessions;
            assert!(open - left <= 15, "from {open} to {left} at once");
            open = left;
        }
        assert_eq!(open, 0);
        rig.server.endpoint_mut().hold_timers(now + std::time::Duration::MAX);
    }
}

#[test]
fn a_session_does_not_keep_its_servers_instructions() {
    let wordy = |n| server(&format!("s{n}")).with("instructions", "Well. ".repeat(5000));
    let mut rig = PLAIN.rig_with((0..3).map(wordy), |setup| setup.log_level = Level::Error);
    let mut join = || {
        let connection =
            rig.send(&Request::post(rpc::initialize(PLAIN.version(), json!({}))).bearer("alice"));
        assert!(rig.finished(connection).body.len() > 90_000);
        rig.forget(connection);
    };
    join();
    let kept = tally(|| (0..20).for_each(|_| join())).live / 20;
    assert!(kept < 30_000, "{kept}");
}

#[test]
fn a_session_that_would_have_only_some_of_its_servers_is_refused() {
    let members = (0..300).map(|n| server(&format!("s{n}")).with("capabilities", json!({})));
    let mut rig = PLAIN.rig_with(members, |setup| {
        (setup.bridge.max_children, setup.log_level) = (700, Level::Error);
    });
    let first = PLAIN.join(&mut rig);
    let initialize = Request::post(rpc::initialize(PLAIN.version(), json!({}))).bearer("alice");
    for _ in 1..100_000 / 300 {
        let connection = rig.send(&initialize);
        assert_eq!(rig.response(connection).unwrap().status, 200);
        rig.forget(connection);
    }
    let refused = rig.exchange(&initialize);
    assert_eq!(refused.status, 503);
    assert!(refused.messages()[0]["error"].to_string().contains("sessions"));
    first.delete(&mut rig);
    assert_eq!(rig.exchange(&initialize).status, 200);
}
