//! An app beside a real child, at one URL and at its own.

mod access;
mod calls;
mod hooks;
mod hosting;

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use mcploop_mio::{
    App, Context, Handler, NoArguments, Remote, Resource, Result, Supervisor, TaskMode, Tool,
};
use mcploop_tests::client::PATIENCE;

use crate::gateway::{Serving, User, supervisor};
use crate::server::*;

type Test = Sender<Seen>;

/// The app's two mounts, each with what comes before a tool's name there.
const ROUTES: [(&str, &str); 2] = [("", "local__"), ("/servers/local", "")];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn app() -> App<Test> {
    let wait = || {
        Handler::deferred(|cx: &mut Context<Test>, _: Text, reply| {
            cx.when_cancelled(|scope| drop(scope.state.send(Seen::Cancelled)));
            cx.state.send(Seen::Waiting(reply)).unwrap();
        })
    };
    let work = Handler::blocking(|caller, Text { text }| {
        caller.progress(1.0, Some(2.0), None)?;
        Ok(text)
    });
    let tick = Handler::deferred(|cx: &mut Context<Test>, Text { text }, reply| {
        cx.after(Duration::from_millis(5), |_| reply.send(Ok(text)));
    });
    App::new("own", "1")
        .instructions("Count before you ask.")
        .tool("echo", "", |_, Text { text }| Ok(text))
        .tool("count", "", |cx, _: Text| {
            let count = cx.session_state::<u32>().ok_or("No session")?;
            *count += 1;
            Ok(count.to_string())
        })
        .tool("ask", "", |cx, _: Text| {
            Ok(cx.elicit::<Text>("text", "Type")?.accepted().ok_or("Declined")?.text)
        })
        .tool("panic", "", |_, _: Text| -> Result<()> { panic!("on purpose") })
        .with_tool(Tool::new("work", ""), work)
        .with_tool(Tool::new("tick", ""), tick)
        .with_tool(Tool::new("wait", ""), wait())
        .with_tool(Tool::new("task", "").task(TaskMode::Optional), wait())
        .resource(Resource::new("own://note", "note"), |_, NoArguments| Ok("noted"))
        .prompt("greet", "", |_, Text { text }| Ok(text))
}

struct Beside {
    serving: Serving,
    seen: Receiver<Seen>,
    remote: Remote<Test>,
}

impl Beside {
    fn start() -> Self {
        Self::with(supervisor(), |app| app)
    }

    fn with(supervisor: Supervisor, extend: fn(App<Test>) -> App<Test>) -> Self {
        let ((test, seen), (give, given)) = (mpsc::channel(), mpsc::channel());
        let serving = Serving::start(move || {
            let app = extend(app());
            give.send(app.remote()).unwrap();
            (supervisor.with_app("local", app), test)
        });
        Self { serving, seen, remote: given.recv().unwrap() }
    }

    /// A client of each era on each route, with its prefix.
    fn users(&self) -> impl Iterator<Item = (User<'_>, &'static str)> {
        let users = |(mount, prefix)| self.serving.users(mount, "ann").map(|user| (user, prefix));
        let users = ROUTES.into_iter().flat_map(users);
        users.inspect(|(user, prefix)| println!("{prefix:?} in {:?}", user.session))
    }

    #[track_caller]
    fn next_seen(&self) -> Seen {
        self.seen.recv_timeout(PATIENCE).expect("the app saw nothing")
    }

    #[track_caller]
    fn next_note(&self) -> String {
        let Seen::Notified(note) = self.next_seen() else { panic!("expected a note") };
        note
    }

    #[track_caller]
    fn next_reply(&self) -> mcploop_mio::Reply<String> {
        let Seen::Waiting(reply) = self.next_seen() else { panic!("expected a call") };
        reply
    }
}

fn call(prefix: &str, tool: &str) -> Value {
    rpc::call(1, &[prefix, tool].concat(), json!({"text": "hi"}))
}
