"""The longest that a client waits while 100,000 sessions end at once."""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from tempfile import TemporaryDirectory

from client import Connection, WrongReply, http, open_sessions
from pinger import longest_wait
from servers import DEMO, SERVE, Server, running
from turns import Pace, Rows, summarize
from wrk import Sample

SESSIONS = 100_000
MOST_ROUNDS = 3
# Longer than it takes to open them all.
IDLE_SECONDS = 30
# With a child for each, the bridge would have only 64 sessions.
FLAGS = {DEMO: [], SERVE: ["--on-demand"]}


def _count_sessions(server: Server) -> int:
    with closing(Connection(server)) as connection:
        connection.send(http("GET", {}, path="/metrics"))
        metrics = connection.receive().expect(200).body
    [count] = re.findall(rb"^mcploop_sessions (\d+)$", metrics, re.MULTILINE)
    return int(count)


def _expect_all(server: Server) -> None:
    if (count := _count_sessions(server)) != SESSIONS:
        raise WrongReply(f"{server.name} has {count:,} sessions of {SESSIONS:,}")


def _wait_until(is_done: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not is_done():
        if time.monotonic() > deadline:
            raise WrongReply(f"a minute was not enough for {what}")
        time.sleep(0.05)


@contextmanager
def _crowded(name: str, flags: Sequence[str]) -> Iterator[Server]:
    with running(name, [*FLAGS[name], *flags]) as server:
        open_sessions(server, SESSIONS)
        _expect_all(server)
        yield server


@contextmanager
def _frozen(name: str) -> Iterator[Server]:
    """While it is stopped, sessions that were opened one by one all become due."""
    with _crowded(name, ["--session-idle", str(IDLE_SECONDS)]) as server:
        os.kill(server.pid, signal.SIGSTOP)
        try:
            yield server
        finally:
            os.kill(server.pid, signal.SIGCONT)


def _expire(server: Server) -> Sample:
    def thaw() -> None:
        os.kill(server.pid, signal.SIGCONT)
        _wait_until(lambda: _count_sessions(server) == 0, "the sessions to expire")
        time.sleep(0.5)  # For what is cleared up after they are no longer counted.

    return {"value": longest_wait(server, None, thaw)[0]}


def expiring(names: Sequence[str], pace: Pace) -> Rows:
    rounds = range(min(pace.rounds, MOST_ROUNDS))
    with ExitStack() as stack:
        servers = {name: [stack.enter_context(_frozen(name)) for _ in rounds] for name in names}
        time.sleep(IDLE_SECONDS + 1)
        yield "expire", {name: summarize(list(map(_expire, servers[name]))) for name in names}


def _terminate(server: Server) -> None:
    # The process is left for its owner to reap.
    ended = partial(os.waitid, os.P_PID, server.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    os.kill(server.pid, signal.SIGTERM)
    _wait_until(ended, f"{server.name} to stop")
    if (end := ended()) and end.si_status != 0:
        raise WrongReply(f"{server.name} ended with status {end.si_status}")


def _stop(name: str, saves: bool) -> Sample:
    """A wait ends with an answer, or when the port is closed."""
    with TemporaryDirectory() as folder:
        flags = ["--state-dir", folder] if saves else []
        with _crowded(name, flags) as server:
            wait, _ = longest_wait(server, None, partial(_terminate, server), ends_server=True)
        if saves:
            with running(name, [*FLAGS[name], *flags]) as successor:
                _expect_all(successor)
    return {"value": wait}


def stopping(names: Sequence[str], pace: Pace) -> Rows:
    rounds = range(min(pace.rounds, MOST_ROUNDS))
    series = {
        f"{name} --state-dir" if saves else name: summarize([_stop(name, saves) for _ in rounds])
        for name in names
        for saves in (False, True)
    }
    yield "stop", series
