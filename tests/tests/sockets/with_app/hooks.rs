//! The app's hooks and sessions are its own, though a client has one session for all servers.

use std::time::Duration;

use mcploop_mio::{CloseReason, Context, Handler, NoArguments};

use super::{Beside, ROUTES, Test, Text};
use crate::gateway::{admit, supervisor};
use crate::server::*;

#[test]
fn a_session_opens_once_keeps_its_own_state_and_closes_once() {
    let beside = Beside::with(supervisor(), |app| {
        let open = Handler::inline(|cx: &mut Context<Test>, NoArguments| {
            let name = cx.peer().principal().unwrap_or_default().into();
            Ok(cx.state.send(Seen::Notified(name))?)
        });
        app.authenticator(|_, applicant| admit(applicant))
            .on_open(open)
            .on_close(|scope, closed| drop(scope.state.send(Seen::Closing(closed))))
    });
    let of_child = beside.serving.session("/servers/child", "eve");
    of_child.start(Request::delete(of_child.session.as_deref().unwrap())).response();
    for (mount, prefix) in ROUTES {
        let [ann, bob] = ["ann", "bob"].map(|name| beside.serving.session(mount, name));
        let counts = [&ann, &ann, &bob, &ann].map(|user| user.text(&format!("{prefix}count")));
        assert_eq!(counts, ["1", "2", "1", "3"]);
        assert_eq!([beside.next_note(), beside.next_note()], ["ann", "bob"]);
        for user in [ann, bob] {
            user.start(Request::delete(user.session.as_deref().unwrap())).response();
            let Seen::Closing(closed) = beside.next_seen() else { panic!("expected a close") };
            assert_eq!(closed.reason().as_str(), "deleted");
        }
    }
    drop(beside.serving);
    assert!(beside.seen.recv().is_err(), "a hook has run for a session that was not the app's");
}

#[test]
fn its_hooks_see_its_own_calls_by_its_own_names_with_the_clients_headers() {
    let beside = Beside::with(supervisor(), |app| {
        app.before_call(|_, call| match call.name().as_deref() {
            Some("tick") => Err("Not now".into()),
            _ => Ok(()),
        })
        .after_call(|scope, call, end| {
            if let Some(name) = call.name() {
                let by = call.header("authorization").unwrap_or_default();
                scope.state.send(Seen::Notified(format!("{name} {end} {by}"))).unwrap();
            }
        })
    });
    for (user, prefix) in beside.users() {
        beside.serving.stateless("", "bob").text("child__echo");
        assert_eq!(user.text(&format!("{prefix}tick")), "Not now");
        user.text(&format!("{prefix}echo"));
        let notes = [beside.next_note(), beside.next_note()];
        assert_eq!(notes, ["tick error Bearer ann", "echo ok Bearer ann"]);
    }
}

#[test]
fn a_clients_notification_reaches_it() {
    let changed = "notifications/roots/list_changed";
    let beside = Beside::with(supervisor(), |app| {
        app.on_notification(|scope, it| drop(scope.state.send(Seen::Notified(it.method().into()))))
    });
    for (mount, _) in ROUTES {
        beside.serving.session(mount, "ann").send(rpc::notification(changed, json!({}))).response();
        assert_eq!(
            [beside.next_note(), beside.next_note()],
            ["notifications/initialized", changed]
        );
    }
}

#[test]
fn outside_a_call_it_asks_a_session_and_closes_it() {
    let beside = Beside::with(supervisor(), |app| {
        app.tool("later", "", |cx, _: Text| {
            let session = cx.session().ok_or("No session")?;
            cx.scope().after(Duration::ZERO, move |scope| {
                scope.endpoint().request(session, "ping", None).unwrap();
            });
            Ok(())
        })
        .tool("leave", "", |cx, _: Text| {
            let session = cx.session().ok_or("No session")?;
            cx.scope().after(Duration::ZERO, move |scope| {
                scope.endpoint().close_session(session, CloseReason::Application).unwrap();
                scope.state.send(Seen::Notified("closed".into())).unwrap();
            });
            Ok(())
        })
        .on_answer(|scope, _, answer| {
            scope.state.send(Seen::Notified(answer.unwrap().as_str().into())).unwrap();
        })
    });
    for (mount, prefix) in ROUTES {
        let user = beside.serving.session(mount, "ann");
        let mut stream = user.start(Request::listen(user.session.as_deref().unwrap()));
        stream.head();
        user.call(&format!("{prefix}later"));
        user.send(rpc::result(stream.message()["id"].clone(), json!({"said": 1}))).response();
        assert_eq!(beside.next_note(), r#"{"said":1}"#);

        assert_eq!(user.text(&format!("{prefix}count")), "1");
        user.call(&format!("{prefix}leave"));
        assert_eq!(beside.next_note(), "closed");
        match mount {
            "" => assert_eq!(user.text("local__count"), "1", "only its own part has ended"),
            _ => assert_eq!(user.status(), 404),
        }
    }
}

#[test]
fn a_session_that_it_refuses_still_has_the_child() {
    let beside = Beside::with(supervisor(), |app| {
        app.on_open(Handler::inline(|_, NoArguments| Err("Not today".into())))
    });
    let user = beside.serving.session("", "ann");
    assert_eq!(user.tools("echo"), ["child__echo"]);
    let refused = user.call("local__echo");
    assert!(refused["error"]["message"].as_str().unwrap().contains("Not today"), "{refused}");
}
