//! One run, as data: a setup and a list of steps.
//!
//! Every step is legal in every state. One that has nothing to act on does nothing, so steps can
//! be deleted and reordered freely. Shrinking and the enumeration of races rely on that.

use std::time::Duration;

use mcploop_core::{BridgeConfig, Config, Version};

use super::settings::Settings;

pub use super::gateway::plan::{Aim, Entry, Flaw, MERGED, Merging, Plan, Spelling};
pub use super::remote::plan::{Front, Lie, Refusal, Slip, Style, Tokens, Trouble};

/// Chooses among whatever exists when the step runs. Zero is the newest.
pub type Pick = u8;

/// Everything that decides a run.
#[derive(Clone, Debug)]
pub struct Script {
    /// The server's settings.
    pub config: Config,
    /// How clients prove who they are.
    pub auth: Auth,
    /// Set if children serve the calls, through the bridge.
    pub bridged: Option<Bridged>,
    /// Set if a gateway is above the bridge. Its plans then say which servers there are.
    pub merging: Option<Merging>,
    /// Whether a real `App` serves them. With neither, an application on raw events does.
    pub has_app: bool,
    /// Whether it may reload and restart. If so a stop saves the sessions, clients give their
    /// names, and children have lists.
    pub is_operated: bool,
    /// The clients.
    pub clients: Vec<Profile>,
    /// What happens, in order.
    pub steps: Vec<Step>,
    /// Seeds the places at which reads and writes are split.
    pub splits: u8,
    /// Whether to run it again with nothing split, and compare. That doubles its cost.
    pub is_compared: bool,
    /// How the run is brought to rest.
    pub ending: Ending,
}

/// What follows the last step. Either way, nothing may be left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every fault is healed and every call answered. Then the clients vanish.
    Heal,
    /// The clients vanish and every fault is healed, but the calls that are held hang for good.
    Desert,
    /// The server is stopped, with the faults still in place.
    Stop,
}

impl Script {
    /// A script with the default settings.
    pub fn new(clients: &[Profile], steps: &[Step]) -> Self {
        let (clients, steps) = (clients.to_vec(), steps.to_vec());
        let config = Config::default();
        Self {
            config,
            auth: Auth::Open,
            bridged: None,
            merging: None,
            has_app: false,
            is_operated: false,
            clients,
            steps,
            splits: 0,
            is_compared: true,
            ending: Ending::Heal,
        }
    }
}

/// A bridge, and the servers behind it.
#[derive(Clone, Debug)]
pub struct Bridged {
    /// The bridge's settings.
    pub config: BridgeConfig,
    /// One for each mount.
    pub servers: Vec<Program>,
}

/// What a server's command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    /// What it speaks.
    pub era: Era,
    /// How it begins.
    pub start: Start,
    /// What it lists.
    pub lists: Lists,
    /// Set if it is remote. Then one that is slow reads nothing until [`Trouble::Recover`], and one
    /// that dies refuses connections until then.
    pub front: Option<Front>,
}

impl Program {
    /// One whose lists never change.
    pub const fn new(era: Era, start: Start) -> Self {
        Self { era, start, lists: Lists::Fixed, front: None }
    }
}

/// What a child's list of tools has, besides one that names its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lists {
    /// Nothing.
    Fixed,
    /// A tool for its client's version and capabilities.
    ByClient,
    /// The same, on a second page.
    Paged,
    /// A tool with the name that `initialize` gave.
    Personal,
    /// A tool that its first call makes.
    Growing,
    /// Behind a gateway: it never answers a list.
    Mute,
    /// Behind a gateway: it answers each with an error.
    Refused,
    /// Behind a gateway: there is always another page.
    Endless,
}

/// What a child speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// The revisions with `initialize`.
    Handshake,
    /// 2026-07-28.
    Stateless,
    /// Both.
    Dual,
}

/// How a child begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// It answers at once.
    Prompt,
    /// It reads nothing until [`Mishap::Wake`].
    Slow,
    /// It exits at the first request of the other era.
    DiesOfProbe,
    /// It says nothing to `server/discover`, if it does not know it.
    IgnoresProbe,
    /// It exits at its first request.
    Dies,
}

/// What happens to a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It exits in the middle of a line.
    Crash,
    /// It stops reading its stdin.
    Sleep,
    /// It reads again.
    Wake,
    /// It closes its stdin, and runs on.
    CloseStdin,
    /// It closes its stdout, and runs on.
    CloseStdout,
    /// It prints lines that are not JSON-RPC.
    Junk,
    /// It prints a long one.
    LongLine,
    /// It writes to its stderr.
    Stderr,
    /// Only SIGKILL will end it.
    IgnoreSignals,
    /// It starts a process that keeps its stdout open.
    Fork,
    /// The next this many spawns fail.
    FailSpawns(u8),
}

/// How the server authenticates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    /// Not at all.
    Open,
    /// By a list of tokens.
    Tokens,
    /// By the application's verdict.
    Host,
}

/// A kind of client.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// How it connects.
    pub transport: Transport,
    /// What it speaks.
    pub version: Version,
    /// What its POSTs accept.
    pub accept: Accept,
    /// Whose token it has.
    pub principal: u8,
    /// Which mount it calls. With a gateway: which server, or [`MERGED`].
    pub mount: u8,
    /// Whether it declares elicitation and tasks.
    pub is_capable: bool,
}

impl Profile {
    /// A client that accepts and declares everything.
    pub const fn new(transport: Transport, version: Version) -> Self {
        Self { transport, version, accept: Accept::Both, principal: 0, mount: 0, is_capable: true }
    }
}

/// How a client connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// `/mcp`, with a session or without.
    Http,
    /// `/sse` and `/messages`.
    Sse,
    /// Lines on one connection.
    Stdio,
}

/// The response types that a client accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    /// JSON and event streams.
    Both,
    /// JSON alone.
    Json,
    /// Event streams alone.
    Events,
}

/// One thing that happens.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The client with this index acts. One that lacks a session opens one instead.
    Client(u8, Act, Delivery),
    /// Something happens to an open connection.
    Net(Pick, Fault),
    /// Whatever serves the calls acts.
    Serve(Work),
    /// Something happens to a child.
    Child(Pick, Mishap),
    /// Something happens to a remote server.
    Remote(Pick, Trouble),
    /// Every remote server recovers, and some minutes later announces a change to each resource.
    Mend,
    /// Time passes, and the host wakes at each deadline.
    Idle(Duration),
    /// Time passes, and the host wakes only at its end.
    Wait(Duration),
    /// Time passes until the server's next deadline.
    NextDeadline,
    /// The next steps, up to this many, fall in one turn of the host's loop.
    Together(u8),
    /// This principal's token is withdrawn.
    Revoke(u8),
    /// A graceful stop begins.
    ShutDown,
    /// A stop that does not wait.
    ShutDownNow,
    /// The bridged server at this mount changes.
    Reload(u8, Change),
    /// The gateway's plan with this number takes effect.
    Adopt(u8),
    /// The process ends, and another takes its place.
    Restart(Handover),
}

/// What a reload does to one server.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// `add_server`, whether or not one is there.
    Add(Program, Settings),
    /// `remove_server`
    Remove,
    /// `restart_server`, with this new command.
    Restart(Program),
    /// `set_server_settings`
    Set(Settings),
}

/// What a process leaves to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// Its sessions, and what its servers have said.
    Everything,
    /// Its sessions.
    Sessions,
    /// Its sessions, and every command is a new one.
    Upgrade,
    /// Nothing, since it crashes.
    Crash,
}

/// What a client does.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// Opens a session, and abandons any that it had.
    Connect(Handling),
    /// Sends a request with this much padding.
    Request(Ask, Handling, u16),
    /// Sends this many calls and a notification in one batch.
    Batch(u8, Handling),
    /// Sends a notification.
    Notify,
    /// Sends something that is not JSON-RPC.
    Garbage,
    /// Opens a GET stream, or a `subscriptions/listen`.
    Listen,
    /// Resumes a stream, from this many event ids before its last.
    Resume(Pick, u8),
    /// Cancels a request.
    Cancel(Pick),
    /// Answers a question.
    Answer(Pick, Reply),
    /// Sends DELETE, or closes its channel.
    Delete,
    /// Uses an id that belongs to the client with this index.
    Borrow(u8, Borrowed),
    /// Chooses what its requests through a gateway are about.
    Aim(Aim),
    /// Gets the page at this path.
    Look(&'static str),
}

/// A request's method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    /// `initialize`
    Initialize,
    /// `tools/call`
    Tool,
    /// `tools/list`
    List,
    /// `server/discover`
    Discover,
    /// `logging/setLevel`, to the level with this number.
    SetLevel(u8),
    /// `ping`
    Ping,
    /// `resources/subscribe`, to the resource with this number.
    Subscribe(u8),
    /// `resources/unsubscribe`
    Unsubscribe(u8),
    /// `subscriptions/listen`, for the list of tools and one resource.
    Listen(u8),
    /// `tasks/get`
    GetTask,
    /// `tasks/update`
    UpdateTask,
    /// `tasks/cancel`
    CancelTask,
    /// A notification, which is tracked like a request.
    Notification,
    /// Another list than the tools.
    ListOf(Kind),
    /// Another request that a gateway must route.
    Use(Use),
}

/// What is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `prompts/list`
    Prompts,
    /// `resources/list`
    Resources,
    /// `resources/templates/list`
    Templates,
}

/// What is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// `prompts/get`
    Prompt,
    /// `resources/read`
    Read,
    /// `completion/complete`, for a prompt.
    CompletePrompt,
    /// The same, for a template.
    CompleteTemplate,
    /// A method that MCP does not define.
    Unknown,
}

/// What the server's side does with a call when it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    /// Answers it.
    Answer,
    /// Answers with an error.
    Fail,
    /// Keeps it for a later step.
    Hold,
    /// Sends this many notifications, and keeps it.
    Chat(u8),
    /// Sends this many notifications, and answers it.
    Stream(u8),
    /// Asks this many questions, and answers once it has the answers.
    Question(u8),
    /// Makes it a task, and asks this many questions or else keeps it.
    Task(u8),
}

/// How a client answers a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With a result.
    Accept,
    /// With an error.
    Error,
    /// With a result, and it keeps the question to answer again.
    Repeat,
}

/// What a client takes from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Borrowed {
    /// Its session id, for a call.
    SessionForCall,
    /// Its session id, for a DELETE.
    SessionForDelete,
    /// An event id, to resume from in its own session.
    EventId,
    /// A task id.
    Task,
    /// A `requestState`.
    RequestState,
}

/// How a request travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Whole, on an idle connection or a new one.
    Plain,
    /// With a chunked body.
    Chunked,
    /// As HTTP/1.0.
    Http10,
    /// With `Expect: 100-continue`.
    Expect,
    /// Behind another request that is still open.
    Pipelined,
    /// Only this many 256ths of it, until [`Fault::Heal`].
    Cut(u8),
    /// On a connection that is not read.
    Unread,
    /// With a credential that the application is slow to judge.
    SlowVerdict,
}

/// What happens to a connection.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Its client reads this many more bytes, and then stalls.
    Stall(u16),
    /// Its client reads freely, and sends what it held back.
    Heal,
    /// It breaks.
    Drop,
    /// Its client closes the sending side.
    HalfClose,
}

/// What the application does, beyond each call's [`Handling`]. A child does what it can of these.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Answers a call, with this much padding.
    Answer(Pick, u16),
    /// Answers a call with an error.
    Fail(Pick),
    /// Sends a call's client this many notifications of this size.
    NotifyCall(Pick, u8, u16),
    /// Sends a session this many notifications of this size.
    NotifySession(Pick, u8, u16),
    /// Answers a call with this many questions.
    Question(Pick, u8),
    /// Sends a request to a call's client.
    RequestOnCall(Pick),
    /// Sends a request to a session.
    RequestOnSession(Pick),
    /// Withdraws a request.
    CancelRequest(Pick),
    /// Makes a call a task.
    StartTask(Pick),
    /// Tells a call's client to come back for the rest.
    Release(Pick),
    /// Closes a session.
    CloseSession(Pick),
    /// Announces this many changes to the resource with this number, or past those to the tools.
    Publish(u8, u8),
    /// Uses the handles of a call, a session and a request that have ended.
    UseStale(Pick),
    /// Allows or denies a credential.
    Judge(Pick, bool),
    /// Stops taking events.
    Pause,
    /// Takes events again.
    Continue,
}
