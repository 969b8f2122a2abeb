"""A long run at a fixed rate, with sessions that churn and clients that misbehave mildly."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from client import Client, Connection, Streams, call, http, initialize
from report import duration, size, table
from servers import DEMO, SERVE, Server, running

TICK_SECONDS, REST_SECONDS = 0.2, 6
SESSIONS_PER_TICK = {DEMO: 16, SERVE: 4}
CALLS_PER_SESSION = 10
# With the default of 30 minutes, no abandoned session would expire within the run.
FLAGS = ["--session-idle", "3s"]
# How far the last fifth of the run may lie above the second. The first fills tombstones and slabs.
CHECKS: dict[str, tuple[float, Callable[[float], str]]] = {
    "memory": (1.1, size),
    "descriptors at rest": (1, str),
    "CPU per call": (1.25, duration),
}


def churn(server: Server) -> int:
    """One tick's traffic. Returns how many calls were answered and checked."""
    count = SESSIONS_PER_TICK[server.name]
    with ExitStack() as stack:
        client = stack.enter_context(closing(Client(server, count)))
        sessions = client.open_sessions(count)
        stack.enter_context(closing(Streams(server, sessions[::2])))
        client.echo(sessions * (CALLS_PER_SESSION - 2))
        client.echo([None] * count)
        # `announce` is answered on an event stream, which is kept for a resume.
        client.echo(sessions, "announce" if server.name == DEMO else "echo")
        # These never read their answer, or never finish their request.
        for request in (
            call(sessions[0], server.take_ids(1)[0], "unread"),
            call(None, 1, "unread"),
            initialize()[:-10],
            http("GET", {}, path="/sse"),
        ):
            stack.enter_context(closing(Connection(server))).send(request)
        # Half of the sessions are deleted, and half are left to expire.
        client.delete(sessions[count // 2 :])
    return count * CALLS_PER_SESSION


def _descriptors_at_rest(servers: list[Server]) -> list[int]:
    """Under load the number follows the rate. Once all sessions have expired it is exact."""
    time.sleep(REST_SECONDS)
    return [server.descriptors() for server in servers]


def _window(servers: list[Server], seconds: float) -> list[dict[str, float]]:
    start, before = time.monotonic(), [server.cpu_us() for server in servers]
    calls = [0] * len(servers)
    while (tick := time.monotonic()) < start + seconds:
        calls = [count + churn(server) for count, server in zip(calls, servers, strict=True)]
        time.sleep(max(0, tick + TICK_SECONDS - time.monotonic()))
    return [
        {
            "memory": server.resident_bytes(),
            "CPU per call": (server.cpu_us() - before[at]) / calls[at],
            "calls": calls[at],
        }
        for at, server in enumerate(servers)
    ]


def soak(minutes: float) -> bool:
    """Prints the run by fifths, and returns whether everything stayed flat."""
    fifths = []
    with running(DEMO, FLAGS) as demo, running(SERVE, FLAGS) as serve:
        servers = [demo, serve]
        for _ in range(5):
            samples = _window(servers, minutes * 60 / 5)
            for sample, count in zip(samples, _descriptors_at_rest(servers), strict=True):
                sample["descriptors at rest"] = count
            fifths.append(samples)
    rows, is_flat = [], True
    for name, history in zip((DEMO, SERVE), zip(*fifths, strict=True), strict=True):
        rows.append([name, "calls", *(f"{sample['calls']:,}" for sample in history), ""])
        for key, (tolerance, show) in CHECKS.items():
            values = [sample[key] for sample in history]
            has_grown = values[-1] > values[1] * tolerance
            is_flat &= not has_grown
            rows.append(["", key, *map(show, values), "**grew**" if has_grown else "flat"])
    ends = [f"To {minutes * fifth / 5:g} min" for fifth in range(1, 6)]
    print(table(["Server", "Measure", *ends, "Result"], rows))
    return is_flat
