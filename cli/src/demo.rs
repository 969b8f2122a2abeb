//! `mcploop demo`: a few tools that exercise a client, written against the public API alone.

use std::time::Duration;

use lexopt::Parser;
use mcploop_mio::{App, Context, Elicited, Handler, Level, Reply, SendError, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flags::{self, CommandLine, Options};
use crate::remote::RemoteFlags;
use crate::secret_files::Secrets;
use crate::state::Folder;
use crate::{Failure, launch, usage_error};

const HELP: &str = "\
Usage: mcploop demo [OPTIONS]

Serves the tools echo, announce, sleep, count and ask, to try a client against.

  --ca-file FILE              also trust these PEM certificates, for --oauth-issuer; repeatable
";

#[derive(Deserialize, JsonSchema)]
struct Text {
    /// Any text.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Sleep {
    /// How long to wait, in milliseconds.
    ms: u64,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Count {
    /// The number to count to.
    n: u32,
    /// Milliseconds between two steps.
    #[serde(default)]
    ms: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Ask {
    /// What to ask the user.
    #[serde(default = "default_question")]
    question: String,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    /// Your answer.
    answer: String,
}

pub fn run(parser: Parser) -> Result<(), Failure> {
    let mut options = Options::default();
    let mut line = CommandLine::new(parser, || flags::help_after(HELP));
    let mut remote = RemoteFlags::default();
    let word = line.next_word(&mut |flag| match flag.name {
        "--ca-file" => remote.take(flag).map(drop),
        _ => options.take(flag),
    })?;
    options.has_ca_files = line.any_of(&["--ca-file"]).is_some();
    if options.has_ca_files && !options.issuer.has_issuer() {
        return Err(usage_error("--ca-file needs --oauth-issuer"));
    }
    options.overridden = line.overridden();
    if let Some(word) = word {
        return Err(lexopt::Error::UnexpectedArgument(word).into());
    }
    launch::start_logging(&options);
    let state = options.state_dir.as_deref().map(Folder::open).transpose()?;
    let secrets = Secrets::load(&options)?;
    let mut app = app();
    if let Some(check) = options.issuer.start(&mut options.config, &remote.outgoing()?)? {
        app = app.authenticator(move |_, applicant| check(applicant));
    }
    launch::serve(options, secrets, app, &["mcploop-demo".into()], state.as_ref(), None).map(drop)
}

fn app() -> App {
    let announce = "Sends the text as an info log to its caller, then returns it";
    let sleep = Tool::new("sleep", "Answers after a delay, and can be cancelled");
    let count = Tool::new("count", "Reports progress from 1 to n, then returns");
    App::new("mcploop-demo", env!("CARGO_PKG_VERSION"))
        .tool("echo", "Returns the text", |_, Text { text }| Ok(text))
        .tool("announce", announce, |cx, Text { text }| {
            cx.log(Level::Info, &text)?;
            Ok(text)
        })
        .with_tool(sleep, Handler::deferred(answer_later))
        .with_tool(count, Handler::deferred(|cx, count, reply| count_from(cx, 0, count, reply)))
        .tool("ask", "Asks the user a question, and returns the answer", |cx, Ask { question }| {
            Ok(match cx.elicit("answer", &question)? {
                Elicited::Accepted(Answer { answer }) => answer,
                Elicited::Declined => "The user declined to answer.".into(),
                Elicited::Cancelled => "The user dismissed the question.".into(),
            })
        })
}

fn answer_later(cx: &mut Context<'_>, Sleep { ms }: Sleep, reply: Reply<String>) {
    cx.after(Duration::from_millis(ms), move |_| reply.send(Ok(format!("slept {ms} ms"))));
}

fn count_from(cx: &mut Context<'_>, reached: u32, count: Count, reply: Reply<String>) {
    if reached == count.n {
        return reply.send(Ok(format!("counted to {reached}")));
    }
    cx.after(Duration::from_millis(count.ms), move |cx| report(cx, reached + 1, count, reply));
}

fn report(cx: &mut Context<'_>, step: u32, count: Count, reply: Reply<String>) {
    match cx.progress(step.into(), Some(count.n.into()), None) {
        Err(SendError::Full) => cx.when_writable(move |cx| report(cx, step, count, reply)),
        _ => count_from(cx, step, count, reply),
    }
}

fn default_question() -> String {
    "What is your name?".into()
}
