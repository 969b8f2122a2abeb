//! Who may see and use the app.

use std::sync::mpsc;

use mcploop_mio::Topic;
use mcploop_tests::client::PATIENCE;

use super::{Beside, ROUTES, Text, call};
use crate::gateway::{admit, allowing, entry, supervisor};
use crate::server::*;

#[test]
fn what_it_publishes_reaches_nobody_who_does_not_see_it() {
    let rights = allowing(&[("ann", "*"), ("bob", "child__*")]);
    let beside = Beside::with(supervisor().authenticator(admit).gateway(rights), |app| app);
    for (mount, token) in [("/servers/child", "ann"), ("", "bob")] {
        let user = beside.serving.session(mount, token);
        user.tools("");
        let session = user.session.as_deref().unwrap();
        let mut stream = user.start(Request::listen(session));
        stream.head();
        let (done, published) = mpsc::channel();
        beside.remote.run(move |scope| {
            scope.publish(&Topic::Tools);
            done.send(()).unwrap();
        });
        published.recv_timeout(PATIENCE).unwrap();
        user.start(Request::delete(session)).response();
        assert_eq!(stream.response().messages(), [Value::Null; 0], "{token} at {mount:?}");
    }
}

#[test]
fn its_authenticator_guards_the_child_too_and_its_permits_see_the_grant() {
    let beside = Beside::with(supervisor(), |app| {
        app.authenticator(|scope, applicant| scope.run_blocking(|| admit(applicant)))
            .permit(|_, call, item| item.name() != "tick" || call.has_scope("clock"))
    });
    for target in ["/mcp", "/servers/local/mcp", "/servers/child/mcp"] {
        let request = Request::stateless(call("", "echo")).target(target);
        assert_eq!(beside.serving.send(&request).response().status, 401, "{target}");
    }
    for (mount, prefix) in ROUTES {
        let tick = format!("{prefix}tick");
        for ann in beside.serving.users(mount, "ann.clock") {
            assert_eq!((ann.tools("tick"), ann.text(&tick)), (vec![tick.clone()], "hi".into()));
        }
        for lesser in beside.serving.users(mount, "ann") {
            assert_eq!(lesser.call(&tick)["error"]["code"], -32602);
            assert_eq!(lesser.tools("tick"), [""; 0]);
        }
        assert_eq!(beside.serving.stateless(mount, "ann.clock").text(&tick), "hi");
    }
}

#[test]
fn a_missing_scope_is_a_challenge() {
    let beside = Beside::with(supervisor().authenticator(admit), |app| {
        app.tool("write", "", |cx, _: Text| Ok(cx.require_scope("write")?))
    });
    for (user, prefix) in beside.users() {
        let refused = user.send(call(prefix, "write")).response();
        assert_eq!(refused.status, 403);
        assert!(refused.header("www-authenticate").unwrap().contains(r#"scope="write""#));
    }
}

#[test]
fn rights_cover_it_on_both_routes_also_after_a_reload() {
    let rights = |bob| allowing(&[("ann", "local__echo"), ("bob", bob)]);
    let supervisor = supervisor().authenticator(admit).gateway(rights("child__*"));
    let handle = supervisor.handle();
    let beside = Beside::with(supervisor, |app| app);
    for (ann, prefix) in beside.users() {
        assert_eq!(ann.tools(""), [format!("{prefix}echo")]);
        assert_eq!(ann.text(&format!("{prefix}echo")), "hi");
        assert_eq!(ann.call(&format!("{prefix}tick"))["error"]["code"], -32602);
        assert!(ann.ask("resources/read", json!({"uri": "own://note"}))["error"].is_object());
    }
    let bob = beside.serving.session("", "bob");
    assert_eq!(bob.tools("echo"), ["child__echo"]);
    assert_eq!(beside.serving.stateless("/servers/local", "bob").status(), 404);

    handle.set_servers_and_gateway([entry("new")], rights("*")).unwrap();
    assert_eq!(bob.tools("echo"), ["local__echo", "new__echo"]);
    assert_eq!([bob.text("local__count"), bob.text("new__echo")], ["1", "hi"]);
    handle.set_servers([]).unwrap();
    assert_eq!(
        (bob.tools("echo"), bob.text("local__count")),
        (vec!["local__echo".into()], "2".into())
    );
}
