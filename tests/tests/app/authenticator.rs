//! The hook that decides on credentials.

use std::sync::{Arc, mpsc};
use std::task::Wake;

use mcploop_core::{Endpoint, RequestHead, Time};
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

#[test]
fn only_a_verdict_that_comes_after_the_hook_wakes_the_host() {
    struct Host(mpsc::Sender<()>);
    impl Wake for Host {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let mut app = App::<Vec<Applicant>>::new("a", "1").authenticator(|scope, applicant| {
        match applicant.credential().token() {
            Some(_) => scope.state.push(applicant),
            None => applicant.decide(Verdict::Deny),
        }
    });
    let (host, wakes) = mpsc::channel();
    app.set_waker(Arc::new(Host(host)).into());
    let (mut endpoint, mut held) = (Endpoint::new(Config::default(), [0; 32]), Vec::new());
    assert!(app.step(&mut endpoint, &mut held).is_none());
    for credential in ["Bearer later", "none"] {
        let mut head = RequestHead::new("GET", "/metrics");
        head.push_header("Host", b"localhost");
        head.push_header("Authorization", credential.as_bytes());
        let exchange = endpoint.open(Time::ZERO, head);
        while app.step(&mut endpoint, &mut held).is_some() {}
        assert_eq!(endpoint.poll_part(exchange).unwrap().is_some(), credential == "none");
    }
    assert_eq!(wakes.try_iter().count(), 0);
    held.remove(0).decide(Verdict::Deny);
    assert_eq!(wakes.try_iter().count(), 1);
}
