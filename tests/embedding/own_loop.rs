//! A runner inside another event loop.
//!
//! That loop is edge-triggered, as tokio's is, and steps only when the descriptor or the timeout
//! says so. So a missed wake-up is a hang, which `PATIENCE` turns into a failure.

#![cfg(unix)]

use std::io::Write;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use mcploop_mio::{App, Config, Handler, Limits, NoArguments, Runner, Tool, Topic};
use mcploop_tests::client::{Client, PATIENCE};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use serde_json::json;

const LARGE: usize = 8 << 20;
const CLIENT_DONE: Token = Token(1);

#[derive(Default)]
struct World {
    calls: usize,
    _not_send: Rc<()>,
}

struct Host {
    runner: Runner<App<World>>,
    world: World,
    address: SocketAddr,
    poll: Poll,
}

impl Host {
    fn new() -> Self {
        let timer = Handler::deferred(|cx, NoArguments, reply| {
            cx.after(Duration::from_millis(1), |_| reply.send(Ok("timer")));
        });
        let thread = Handler::deferred(|_, NoArguments, reply| {
            thread::spawn(|| reply.send(Ok("thread")));
        });
        let app = App::<World>::new("test", "1")
            .tool("inline", "", |cx, NoArguments| {
                cx.state.calls += 1;
                Ok("inline")
            })
            .tool("large", "", |_, NoArguments| Ok("x".repeat(LARGE)))
            .with_tool(Tool::new("timer", ""), timer)
            .with_tool(Tool::new("thread", ""), thread)
            .with_tool(Tool::new("pool", ""), Handler::blocking(|_, NoArguments| Ok("pool")));
        // No timer of the server's may come to the rescue.
        let mut config = Config::default();
        config.keep_alive = Duration::MAX;
        let Limits { head_timeout, write_timeout, .. } = &mut config.limits;
        (*head_timeout, *write_timeout) = (Duration::MAX, Duration::MAX);
        let mut runner = Runner::new(app, config).unwrap();
        let address = runner.listen("127.0.0.1:0").unwrap();
        let (poll, fd) = (Poll::new().unwrap(), runner.as_fd().as_raw_fd());
        poll.registry().register(&mut SourceFd(&fd), Token(0), Interest::READABLE).unwrap();
        Self { runner, world: World::default(), address, poll }
    }

    /// Waits as the docs say, and steps once. False if it was the client that ended the wait.
    fn wait_and_step(&mut self, budget: Duration) -> bool {
        let timeout = self.runner.timeout().map_or(PATIENCE, |timeout| timeout.min(PATIENCE));
        let mut events = Events::with_capacity(2);
        self.poll.poll(&mut events, Some(timeout)).unwrap();
        assert!(timeout < PATIENCE || !events.is_empty(), "a wake-up was missed");
        assert!(self.runner.step(&mut self.world, budget).unwrap());
        events.iter().all(|event| event.token() != CLIENT_DONE)
    }

    /// Serves until `client` has returned, on a thread of its own.
    fn serve<T: Send>(&mut self, budget: Duration, client: impl FnOnce() -> T + Send) -> T {
        let done = Waker::new(self.poll.registry(), CLIENT_DONE).unwrap();
        let began = Instant::now();
        thread::scope(|scope| {
            let client = scope.spawn(|| (client(), done.wake()).0);
            while self.wait_and_step(budget) && !client.is_finished() {
                assert!(began.elapsed() < PATIENCE * 2, "the client is not being served");
            }
            client.join().unwrap()
        })
    }

    fn settle(&mut self) {
        self.runner.step(&mut self.world, Duration::MAX).unwrap();
    }
}

fn call(tool: &str) -> Request {
    Request::stateless(rpc::call(1, tool, json!({})))
}

#[test]
fn every_source_of_work_wakes_the_outer_loop_whatever_the_budget() {
    for budget in [Duration::ZERO, Duration::from_micros(50), Duration::MAX] {
        let mut host = Host::new();
        let address = host.address;
        host.serve(budget, || {
            let mut client = Client::connect(address);
            for tool in ["inline", "timer", "thread", "pool"].repeat(50) {
                assert_eq!(rpc::text_of(&client.exchange(&call(tool)).reply()), tool);
            }
            // More than the socket takes at once.
            assert!(client.exchange(&call("large")).body.len() > LARGE);
        });
        assert_eq!(host.world.calls, 50);
    }
}

#[test]
fn more_ready_sockets_than_one_poll_returns_are_all_served() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const CLIENTS: usize = 1200;
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.max(Some(4096)), ..limit })
        .unwrap();

    let mut host = Host::new();
    let mut clients = Vec::new();
    while clients.len() < CLIENTS {
        clients.push(Client::connect(host.address));
        host.settle();
    }
    host.settle();
    // Those that come first give the runner nothing to do, so it has no other cause to go on.
    let (last, others) = clients.split_last_mut().unwrap();
    others.iter().for_each(|client| client.socket().write_all(b"P").unwrap());
    last.send(&call("inline"));
    while host.world.calls == 0 {
        host.wait_and_step(Duration::MAX);
    }
    assert_eq!(rpc::text_of(&last.response().reply()), "inline");
}

#[test]
fn a_spent_budget_leaves_the_rest_for_the_next_step() {
    let mut host = Host::new();
    let client = Client::connect(host.address);
    client.socket().write_all(&call("inline").to_bytes().repeat(40)).unwrap();
    while let before @ ..40 = host.world.calls {
        host.wait_and_step(Duration::ZERO);
        assert!(host.world.calls - before <= 2, "one step ran {}", host.world.calls - before);
    }
}

#[test]
fn an_idle_runner_lets_the_outer_loop_sleep_until_the_host_makes_work() {
    let mut host = Host::new();
    let address = host.address;
    let mut listener = host.serve(Duration::MAX, || {
        let mut client = Client::connect(address);
        let session = client.initialize(rpc::V2025_11);
        client.send(&Request::listen(&session));
        assert!(client.head().is_sse());
        client
    });
    host.settle();
    assert!(host.runner.timeout().is_none_or(|timeout| timeout > PATIENCE));
    let mut descriptor = [rustix::event::PollFd::new(&host.runner, rustix::event::PollFlags::IN)];
    assert_eq!(rustix::event::poll(&mut descriptor, Some(&Default::default())), Ok(0));

    host.runner.scope(&mut host.world).publish(&Topic::Tools);
    assert_eq!(host.runner.timeout(), Some(Duration::ZERO));
    host.settle();
    assert_eq!(listener.message()["method"], "notifications/tools/list_changed");
}
