//! The records of the audit log.

use crate::rig::*;

fn audited(configure: impl FnOnce(&mut Config)) -> Rig {
    let mut rig = Rig::with(configure);
    rig.app(|endpoint| endpoint.set_audit(true));
    rig
}

fn records(rig: &mut Rig) -> Vec<Value> {
    let lines = std::iter::from_fn(|| rig.server.endpoint_mut().poll_audit());
    lines.map(|line| serde_json::from_str(line.as_str()).unwrap()).collect()
}

/// Each record's method, name and outcome.
fn gists(rig: &mut Rig) -> Vec<String> {
    let gist = |record: Value| {
        ["method", "name", "outcome"].map(|key| record[key].as_str().unwrap_or("-")).join(" ")
    };
    records(rig).into_iter().map(gist).collect()
}

#[test]
fn a_record_says_who_called_what_and_nothing_is_kept_while_the_log_is_off() {
    let mut rig = Rig::new();
    rig.app(|it| it.set_authentication(Authentication::Tokens(vec![Token::new("ann", "secret")])));
    rig.token = Some("secret");
    let session = rig.session(V2025_11);
    rig.app(|endpoint| endpoint.set_audit(true));
    let (_, call) = rig.hold(&session.post(rpc::call(1, "pay", json!({"card": "secret"}))));
    rig.wait(millis(1250));
    rig.finish(call, "secret");
    rig.app(|endpoint| endpoint.set_audit(false));
    rig.ask(&session.post(echo(2, "")));
    let expected = json!({
        "time": "1970-01-01T00:00:01.250Z", "principal": "ann", "client": "test", "server": null,
        "method": "tools/call", "name": "pay", "outcome": "ok", "ms": 1250,
    });
    assert_eq!(records(&mut rig), [expected]);
}

#[test]
fn each_way_for_a_call_to_end_has_its_outcome() {
    let mut rig = audited(|_| {});
    let done = |result: Value| Outcome::Done(result.into());
    for (outcome, expected) in [
        (done(json!({"content": [], "isError": true})), "tool_error"),
        (done(json!({"isError": false, "structuredContent": {"isError": true}})), "ok"),
        (Outcome::Failed(RpcError::invalid_params("no")), "error"),
        (Outcome::Failed(RpcError::overloaded("seats")), "refused"),
        (Outcome::Failed(RpcError::insufficient_scope("write")), "refused"),
        (Outcome::NeedsInput(Questions::new()), "input_required"),
    ] {
        let (_, call) = rig.hold(&Request::stateless(rpc::call(1, "it", json!({}))));
        rig.app(|endpoint| endpoint.respond(call, outcome)).unwrap();
        assert_eq!(gists(&mut rig), [format!("tools/call it {expected}")]);
    }
    let (connection, _) = rig.hold(&Request::stateless(rpc::call(1, "it", json!({}))));
    rig.disconnect(connection);
    assert_eq!(gists(&mut rig), ["tools/call it cancelled"]);
}

#[test]
fn every_transport_and_each_request_of_a_batch_is_recorded() {
    let mut rig = audited(|_| {});
    let session = rig.session(V2025_03);
    rig.ask(&session.post(json!([rpc::ping(1), rpc::initialized(), echo(2, "")])));
    let (_, url) = rig.sse_session(V2024_11, json!({}));
    rig.ask(&Request::sse_post(&url, echo(1, "")));
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::stateless(echo(1, "")));
    let (initialize, echo) = ("initialize - ok", "tools/call echo ok");
    assert_eq!(gists(&mut rig), [initialize, "ping - ok", echo, initialize, echo, echo]);
}

#[test]
fn a_request_that_never_becomes_a_call_is_recorded_as_refused() {
    let mut rig = audited(|config| (config.limits.sessions, config.limits.calls) = (1, 1));
    let session = rig.session(V2025_11);
    records(&mut rig);
    rig.ask(&initialize(V2025_11));
    rig.hold(&session.post(slow(1)));
    rig.ask(&session.post(echo(2, "")));
    let clients =
        records(&mut rig).into_iter().map(|it| (it["client"].clone(), it["outcome"].clone()));
    assert_eq!(clients.collect::<Vec<_>>(), vec![(json!("test"), json!("refused")); 2]);

    rig.ask(&Request::post(echo(3, "")).session("unknown"));
    // This revision has no batches.
    rig.ask(&session.post(json!([echo(4, ""), rpc::initialized(), rpc::ping(5)])));
    let echo = "tools/call echo refused";
    assert_eq!(gists(&mut rig), [echo, echo, "ping - refused"]);
}

#[test]
fn a_name_is_short_stays_on_its_line_and_holds_no_secret() {
    let mut rig = audited(|_| {});
    let session = rig.session(V2025_11);
    records(&mut rig);
    let uri = json!({"uri": "https://ann:secret@db.example/a?key=secret"});
    rig.ask(&session.post(rpc::request(1, "resources/subscribe", uri)));
    rig.ask(&session.post(rpc::request(2, "tasks/get", json!({"taskId": "secret"}))));
    let expected = ["resources/subscribe https://db.example/a ok", "tasks/get - error"];
    assert_eq!(gists(&mut rig), expected);

    let name = "\"\n\u{85}\u{2028}\u{1b}[2J".to_owned() + &"x".repeat(MIB);
    let (_, call) = rig.hold(&session.post(rpc::call(3, &name, json!({}))));
    rig.finish(call, "");
    let line = rig.app(Endpoint::poll_audit).unwrap();
    assert!(line.as_str().chars().all(|it| matches!(it, ' '..='~')), "{line}");
    assert_eq!(line.get("name").unwrap().decode::<String>().unwrap(), name[..200]);
}

#[test]
fn records_that_nobody_takes_are_bounded_and_their_loss_is_logged_and_counted() {
    let mut rig = audited(|config| config.limits.total_bytes = 80 * KIB);
    rig.app(|endpoint| endpoint.set_log_level(Some(Level::Error)));
    for _ in 0..200 {
        rig.ask(&Request::stateless(echo(1, "")));
    }
    let kept = records(&mut rig).len();
    assert!((50..100).contains(&kept), "{kept} records in 10 KiB");
    let page = rig.ask(&Request::new("GET", "/metrics"));
    assert!(page.text().contains(&format!("audit_lines_dropped_total {}\n", 200 - kept)));
    assert!(
        rig.app(Endpoint::poll_log).unwrap().message().starts_with("audit records are dropped")
    );
    assert!(rig.app(Endpoint::poll_log).is_none());
}
