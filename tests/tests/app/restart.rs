//! What an app's hooks and handlers see of a session that outlives a restart.

use std::sync::mpsc;
use std::thread;

use mcploop_mio::{App, Config, Context, Handler, NoArguments, Runner, Verdict};
use mcploop_tests::client::Client;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::support::receive;

type Hooks = Vec<String>;
type MakeApp = fn() -> App<Hooks>;

/// Its tool returns the session's number, which `on_open` sets.
fn app() -> App<Hooks> {
    App::<Hooks>::new("a", "1")
        .authenticator(|_, applicant| applicant.decide(Verdict::Allow("ann".into())))
        .tool("number", "", |cx, NoArguments| Ok(format!("{:?}", cx.session_state::<u32>())))
        .on_close(|scope, closed| scope.state.push(closed.reason().as_str().into()))
}

fn with_on_open() -> App<Hooks> {
    app().on_open(Handler::inline(|cx: &mut Context<'_, Hooks>, NoArguments| {
        cx.state.push("open".into());
        *cx.session_state::<u32>().unwrap() = 1;
        Ok(())
    }))
}

/// Serves from start to stop. Returns what `visit` does, the hooks that ran, and what was saved.
fn serve<T>(
    app: MakeApp,
    saved: Option<&[u8]>,
    visit: impl FnOnce(Client) -> T,
) -> (T, Hooks, Vec<u8>) {
    let ((started, starts), saved) = (mpsc::channel(), saved.map(Vec::from));
    let server = thread::spawn(move || {
        let (mut runner, mut hooks) = (Runner::new(app(), Config::default()).unwrap(), Vec::new());
        let endpoint = runner.endpoint();
        endpoint.save_sessions_at_stop();
        if let Some(saved) = saved {
            endpoint.restore_sessions(endpoint.now(), &saved).unwrap();
        }
        started.send((runner.listen("127.0.0.1:0").unwrap(), runner.handle())).unwrap();
        runner.run(&mut hooks).unwrap();
        (hooks, runner.endpoint().take_saved_sessions().unwrap())
    });
    let (address, handle) = receive(&starts);
    let outcome = visit(Client::connect(address));
    handle.shut_down();
    let (hooks, saved) = server.join().unwrap();
    (outcome, hooks, saved)
}

#[test]
fn each_process_sees_one_start_and_one_end_of_a_session_or_neither() {
    let (session, hooks, saved) = serve(with_on_open, None, |mut it| it.initialize(rpc::V2025_11));
    assert_eq!(hooks, ["open", "saved"]);

    let restoring = || {
        with_on_open().on_restore(|scope, session| {
            scope.state.push("restore".into());
            *scope.session_state::<u32>(session).unwrap() += 2;
        })
    };
    let panicking = || app().on_restore(|_, _| panic!("no such user"));
    let cases: [(MakeApp, &str, &[&str]); 4] = [
        (restoring, "Some(2)", &["restore", "saved"]),
        (app, "Some(0)", &["saved"]),
        (with_on_open, "404", &[]),
        (panicking, "404", &["failed"]),
    ];
    let call = Request::post(rpc::call(1, "number", json!({}))).session(&session);
    for (app, answer, expected_hooks) in cases {
        let (response, hooks, _) = serve(app, Some(&saved), |mut client| client.exchange(&call));
        match response.status {
            200 => assert_eq!(rpc::text_of(&response.reply()), answer),
            status => assert_eq!(status.to_string(), answer),
        }
        assert_eq!(hooks, expected_hooks);
    }
}
