//! The hook that decides on credentials.

use std::sync::mpsc;

use mcploop_mio::{App, Applicant, Config, NoArguments, Verdict};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::support::{ERAS, Served, client, receive};

fn whoami() -> App {
    App::new("a", "1")
        .tool("whoami", "", |cx, NoArguments| Ok(format!("{:?}", cx.peer().principal())))
}

fn call() -> Request {
    Request::stateless(rpc::call(1, "whoami", json!({})))
}

#[test]
fn each_verdict_has_its_status() {
    let served = Served::start(|| {
        whoami().authenticator(|scope, applicant| match applicant.credential().token() {
            Some("good") => {
                scope.run_blocking(|| applicant.decide(Verdict::Allow("reader".into())))
            }
            Some("narrow") => applicant.decide(Verdict::NeedsScope("write".into())),
            Some("dropped") => drop(applicant),
            Some("panic") => panic!("on purpose"),
            _ => applicant.decide(Verdict::Deny),
        })
    });
    let exchange = |request| served.connect().exchange(&request);
    assert_eq!(exchange(call()).status, 401);
    assert_eq!(exchange(Request::sse()).status, 401);
    for (token, status) in [("bad", 401), ("narrow", 403), ("dropped", 503), ("panic", 503)] {
        assert_eq!(exchange(call().bearer(token)).status, status, "{token}");
    }
    let challenge =
        exchange(call().bearer("narrow")).header("www-authenticate").unwrap().to_owned();
    assert!(challenge.contains(r#"scope="write""#), "{challenge}");
    assert_eq!(rpc::text_of(&exchange(call().bearer("good")).reply()), r#"Some("reader")"#);
}

#[test]
fn a_slow_verdict_holds_up_no_other_request() {
    let (hand_over, applicants) = mpsc::channel();
    let served = Served::start(move || {
        whoami().authenticator(move |_, applicant| hand_over.send(applicant).unwrap())
    });
    let waiting = ["first", "second"]
        .map(|name| (name, served.begin(&call().bearer(name)), receive(&applicants)));
    for (name, mut client, applicant) in waiting.into_iter().rev() {
        assert_eq!(applicant.credential().token(), Some(name));
        applicant.decide(Verdict::Allow(name.into()));
        assert_eq!(rpc::text_of(&client.response().reply()), format!("Some({name:?})"));
    }
}

#[test]
fn undecided_applicants_are_bounded_even_after_their_requests_have_ended() {
    let mut config = Config::default();
    config.limits.calls = 2;
    let app = App::<Vec<Applicant>>::new("a", "1")
        .authenticator(|scope, applicant| scope.state.push(applicant));
    let mut client = client(app, ERAS[1]).config(config);
    for _ in 0..2 {
        for held in [1, 2, 2] {
            assert_eq!(client.introduction().unwrap_err().code(), -32603);
            assert_eq!(client.state.len(), held);
        }
        client.state.clear();
    }
}
