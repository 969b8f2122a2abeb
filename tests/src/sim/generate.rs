//! Turns choices into a script. The first option of each choice is the plainest.

use std::time::Duration;

use mcploop_core::{BridgeConfig, Config, Limits, Sessions, Version};

use super::history::RESOURCES;
use super::script::*;
use super::source::Source;

const MOST_STEPS: usize = 160;

/// How often each kind of step comes, in the order of [`step`]'s arms.
const WEIGHTS: [u8; 34] = [
    40, 4, 5, 3, 1, 9, 12, 4, 10, 4, 3, // Clients.
    8, 6, 8, 2, // Connections.
    14, 2, 10, 8, 4, 2, 2, 1, 2, 2, 2, 9, 5, 2, 3, // The application.
    8, 5, 4, // Time.
    20,
];
const MISHAPS: usize = 33;

/// A script for the server.
pub fn server_script(source: &mut Source<'_>) -> Script {
    let auth = source.pick(&[Auth::Open, Auth::Open, Auth::Tokens, Auth::Host]);
    script(source, auth, None)
}

/// A script for the server, with a real `App` behind it.
pub fn app_script(source: &mut Source<'_>) -> Script {
    let (is_about_tasks, is_cramped) = (source.one_in(3), source.one_in(3));
    let mut script = Script { has_app: true, ..server_script(source) };
    // A handler's own queue fills only behind a stream that is full.
    if is_cramped {
        script.config.limits.stream_bytes = 300;
    }
    if is_about_tasks {
        turn_to_tasks(&mut script);
    }
    script
}

/// A task gets far only after several steps of one stateless client. So this makes every client
/// stateless, and puts steps about tasks in place of those that need a session.
fn turn_to_tasks(script: &mut Script) {
    script.clients.truncate(2);
    for client in &mut script.clients {
        client.version = Version::V2026_07_28;
        if client.transport == Transport::Sse {
            client.transport = Transport::Http;
        }
    }
    let request = |ask| Act::Request(ask, Handling::Answer, 0);
    for step in &mut script.steps {
        match step {
            Step::Client(_, act @ Act::Resume(..), _) => *act = request(Ask::UpdateTask),
            Step::Client(_, act @ (Act::Batch(..) | Act::Connect(_) | Act::Delete), _) => {
                *act = request(Ask::GetTask)
            }
            Step::Serve(work) => match *work {
                Work::NotifySession(pick, count, size) => {
                    *work = Work::NotifyCall(pick, count, size)
                }
                Work::RequestOnSession(pick) | Work::CloseSession(pick) => {
                    *work = Work::StartTask(pick)
                }
                _ => {}
            },
            _ => {}
        }
    }
}

/// A script for the bridge.
pub fn bridge_script(source: &mut Source<'_>) -> Script {
    let auth = source.pick(&[Auth::Open, Auth::Tokens]);
    let mut config = BridgeConfig::default();
    config.shared = source.one_in(2);
    config.max_children = [config.max_children, 1, 2, 3][source.weighted(&[5, 1, 1, 1])];
    config.pool_size = source.pick(&[config.pool_size, config.pool_size, 1, 2]);
    if source.one_in(6) {
        let time = Duration::from_millis(source.pick(&[100, 0]));
        (config.start_timeout, config.queue_timeout, config.stop_grace) = (10 * time, time, time);
    }
    let starts = [Start::Prompt, Start::Slow, Start::DiesOfProbe, Start::IgnoresProbe];
    let servers = (0..1 + source.weighted(&[3, 1])).map(|_| {
        let era = source.pick(&[Era::Handshake, Era::Handshake, Era::Stateless, Era::Dual]);
        Program::new(era, starts[source.weighted(&[12, 1, 2, 1])])
    });
    let servers = servers.collect();
    script(source, auth, Some(Bridged { config, servers }))
}

pub(super) fn script(source: &mut Source<'_>, auth: Auth, bridged: Option<Bridged>) -> Script {
    let mut config = config(source);
    config.mounts.truncate(bridged.as_ref().map_or(2, |bridged| bridged.servers.len()));
    let mounts = config.mounts.len().max(1);
    let clients: Vec<_> = (0..=source.below(4)).map(|_| profile(source, mounts)).collect();
    // Leaving some kinds of step out of a run lets the others go deep.
    let mut weights = WEIGHTS;
    (0..source.below(16)).for_each(|_| weights[1 + source.below(WEIGHTS.len() - 1)] = 0);
    // Half of a bridge's runs have children that are only slow, where more can be required of it.
    if bridged.is_none() || source.one_in(2) {
        weights[MISHAPS] = 0;
    }
    let splits = source.byte();
    let ending = source.pick(&[Ending::Heal, Ending::Heal, Ending::Desert, Ending::Stop]);
    let count = match source {
        Source::Seed(_) => source.pick(&[15, 30, 45, 90]),
        Source::Bytes(_) => MOST_STEPS,
    };
    let mut steps = Vec::with_capacity(count);
    while steps.len() < count && !source.is_spent() {
        steps.push(step(source, &weights, clients.len(), &config.limits));
    }
    Script {
        config,
        auth,
        bridged,
        merging: None,
        has_app: false,
        is_operated: false,
        clients,
        steps,
        splits,
        is_compared: splits.is_multiple_of(4),
        ending,
    }
}

/// Default settings, with a few of them made tight.
fn config(source: &mut Source<'_>) -> Config {
    let mut config = Config::default();
    config.mounts.push("/other".into());
    for _ in 0..source.pick(&[0, 1, 2, 4, 8, 16]) {
        let count = source.pick(&[1, 2, 3, 5, 0]);
        let time = Duration::from_millis(source.pick(&[1000, 100, 20_000, 0, u64::MAX]));
        let time = if time.as_secs() > 20 { Duration::MAX } else { time };
        let limits = &mut config.limits;
        match source.below(30) {
            0..=3 => limits.stream_bytes = source.pick(&[512, 2048, 8192, 1, 0]),
            4..=6 => limits.total_bytes = source.pick(&[6000, 3000, 1500, 20_000, 0]),
            7..=8 => limits.session_bytes = source.pick(&[4096, 1500, 20_000, 0]),
            9 => limits.head_bytes = source.pick(&[512, 260, 180]),
            10 => (limits.body_bytes, limits.line_bytes) = (600, 600),
            11 => limits.connections = 2 * count,
            12 => limits.sessions = count,
            13 => limits.calls = count,
            14 => limits.calls_per_session = count,
            15 => limits.subscriptions = count,
            16 => limits.streams_per_session = count,
            17 => limits.tasks = count,
            18 => (limits.head_timeout, limits.body_timeout) = (time, time),
            19 => limits.write_timeout = time,
            20 => limits.connection_idle = time,
            21 => limits.session_idle = time,
            22 => limits.input_timeout = time,
            23 => limits.replay_age = time,
            24 => limits.task_ttl = time,
            25 => limits.drain_timeout = time.min(Duration::from_secs(20)),
            26 => config.keep_alive = time,
            27 => config.poll_after = Some(time),
            28 => config.node_id = "node".parse().ok(),
            _ => config.sessions = source.pick(&[Sessions::Never, Sessions::Always]),
        }
    }
    config
}

pub(super) fn profile(source: &mut Source<'_>, mounts: usize) -> Profile {
    use Transport::*;
    use Version::*;
    let (transport, version) = source.pick(&[
        (Http, V2025_11_25),
        (Http, V2025_11_25),
        (Http, V2025_11_25),
        (Http, V2025_06_18),
        (Http, V2025_03_26),
        (Http, V2025_03_26),
        (Http, V2026_07_28),
        (Http, V2026_07_28),
        (Sse, V2024_11_05),
        (Sse, V2025_03_26),
        (Stdio, V2025_11_25),
        (Stdio, V2025_03_26),
        (Stdio, V2026_07_28),
    ]);
    Profile {
        transport,
        version,
        accept: [Accept::Both, Accept::Json, Accept::Events][source.weighted(&[8, 1, 1])],
        principal: source.below(2) as u8,
        mount: source.weighted(&[5, 1][..mounts]) as u8,
        is_capable: !source.one_in(8),
    }
}

fn step(source: &mut Source<'_>, weights: &[u8], clients: usize, limits: &Limits) -> Step {
    let pick = |source: &mut Source<'_>| source.pick(&[0, 0, 0, 1, 1, 2, 3, 5]);
    let small = |source: &mut Source<'_>| 1 + source.below(3) as u8;
    // Floods are for streams that they can fill.
    let flood = if limits.stream_bytes < 10_000 { 24 } else { 4 };
    let burst = |source: &mut Source<'_>| source.pick(&[1, 1, 2, 3, flood]);
    let kind = source.weighted(weights);
    let act = match kind {
        0 => Act::Request(ask(source), handling(source), padding(source)),
        1 => Act::Connect(handling(source)),
        2 => Act::Batch(small(source), handling(source)),
        3 => Act::Notify,
        4 => Act::Garbage,
        5 => Act::Listen,
        6 => Act::Resume(pick(source), pick(source)),
        7 => Act::Cancel(pick(source)),
        8 => Act::Answer(
            pick(source),
            [Reply::Accept, Reply::Error, Reply::Repeat][source.weighted(&[4, 1, 1])],
        ),
        9 => Act::Delete,
        10 => {
            use Borrowed::*;
            let what =
                source.pick(&[SessionForCall, SessionForDelete, EventId, Task, RequestState]);
            Act::Borrow(source.below(clients) as u8, what)
        }
        11 => {
            return Step::Net(pick(source), Fault::Stall(source.pick(&[0, 0, 20, 150, 400, 2000])));
        }
        12 => return Step::Net(pick(source), Fault::Heal),
        13 => return Step::Net(pick(source), Fault::Drop),
        14 => return Step::Net(pick(source), Fault::HalfClose),
        15..=29 => {
            let which = pick(source);
            return Step::Serve(match kind {
                15 => Work::Answer(which, padding(source)),
                16 => Work::Fail(which),
                17 => Work::NotifyCall(which, burst(source), padding(source).min(1500)),
                18 => Work::NotifySession(which, burst(source), padding(source).min(1500)),
                19 => Work::Question(which, source.below(3) as u8),
                20 => Work::RequestOnCall(which),
                21 => Work::RequestOnSession(which),
                22 => Work::CancelRequest(which),
                23 => Work::StartTask(which),
                24 => Work::Release(which),
                25 => Work::CloseSession(which),
                26 => Work::Publish(source.below(RESOURCES + 1) as u8, burst(source)),
                27 if source.one_in(3) => Work::Judge(which, !source.one_in(4)),
                27 => Work::UseStale(which),
                28 => Work::Pause,
                _ => Work::Continue,
            });
        }
        30 => {
            let millis = [1, 200, 250, 1000, 15_000, 61_000, 301_000, 3_700_000];
            return Step::Wait(Duration::from_millis(
                millis[source.weighted(&[2, 8, 3, 3, 3, 1, 1, 1])],
            ));
        }
        31 => return Step::NextDeadline,
        MISHAPS => return Step::Child(pick(source), mishap(source)),
        _ => {
            return match source.weighted(&[12, 2, 2, 1]) {
                0 => Step::Together(1 + small(source)),
                1 => Step::Revoke(source.below(2) as u8),
                2 => Step::ShutDown,
                _ => Step::ShutDownNow,
            };
        }
    };
    Step::Client(source.below(clients) as u8, act, delivery(source))
}

fn mishap(source: &mut Source<'_>) -> Mishap {
    use Mishap::*;
    let mishaps = [
        Wake,
        Crash,
        Sleep,
        CloseStdin,
        CloseStdout,
        Junk,
        LongLine,
        Stderr,
        IgnoreSignals,
        Fork,
        FailSpawns(3),
    ];
    mishaps[source.weighted(&[8, 5, 4, 1, 1, 2, 1, 1, 2, 1, 1])]
}

fn ask(source: &mut Source<'_>) -> Ask {
    let resource = source.below(RESOURCES) as u8;
    let asks = [
        Ask::Tool,
        Ask::Ping,
        Ask::Subscribe(resource),
        Ask::Unsubscribe(resource),
        Ask::GetTask,
        Ask::UpdateTask,
        Ask::CancelTask,
        Ask::Initialize,
    ];
    asks[source.weighted(&[36, 3, 8, 2, 6, 3, 1, 1])]
}

fn handling(source: &mut Source<'_>) -> Handling {
    let count = 1 + source.below(3) as u8;
    let handlings = [
        Handling::Answer,
        Handling::Fail,
        Handling::Hold,
        Handling::Chat(count),
        Handling::Stream(count),
        Handling::Question(count.min(2)),
        Handling::Task(count - 1),
    ];
    handlings[source.weighted(&[4, 1, 6, 6, 2, 4, 2])]
}

/// Now and then large enough to be ranked by the budget, or to be written without a copy.
fn padding(source: &mut Source<'_>) -> u16 {
    [0, 300, 1500, 17_000][source.weighted(&[40, 12, 11, 1])]
}

fn delivery(source: &mut Source<'_>) -> Delivery {
    match source.weighted(&[32, 2, 1, 1, 2, 2, 4, 1]) {
        0 => Delivery::Plain,
        1 => Delivery::Chunked,
        2 => Delivery::Http10,
        3 => Delivery::Expect,
        4 => Delivery::Pipelined,
        5 => Delivery::Cut(source.byte()),
        6 => Delivery::Unread,
        _ => Delivery::SlowVerdict,
    }
}
