"""A long run at a fixed rate, with sessions that churn and clients that misbehave mildly."""

import time
from contextlib import ExitStack, closing
from statistics import median

from client import Client, Connection, Streams, call, http, initialize
from report import duration, size, table
from servers import DEMO, SERVE, Server, running

WINDOWS, TICK_SECONDS = 20, 0.2
SESSIONS_PER_TICK = {DEMO: 16, SERVE: 4}
CALLS_PER_SESSION = 10
# With the default of 30 minutes, no abandoned session would expire within the run.
FLAGS = ["--session-idle", "3s"]
# How far the last fifth of the run may lie above the second. The first fills tombstones and slabs.
TOLERANCES = {"memory": 1.1, "descriptors": 1.1, "CPU per call": 1.25}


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


def _window(servers: list[Server], seconds: float) -> list[dict[str, float]]:
    start, before = time.monotonic(), [server.cpu_us() for server in servers]
    calls = [0] * len(servers)
    descriptors: list[list[int]] = [[] for _ in servers]
    while (tick := time.monotonic()) < start + seconds:
        for at, server in enumerate(servers):
            calls[at] += churn(server)
        time.sleep(max(0, tick + TICK_SECONDS - time.monotonic()))
        for at, server in enumerate(servers):
            descriptors[at].append(server.descriptors())
    return [
        {
            "memory": server.resident_bytes(),
            "descriptors": max(descriptors[at]),
            "CPU per call": (server.cpu_us() - before[at]) / calls[at],
            "calls": calls[at],
        }
        for at, server in enumerate(servers)
    ]


def _descriptors_at_rest(servers: list[Server]) -> list[int]:
    """After some traffic, once its sessions have expired."""
    for server in servers:
        churn(server)
    time.sleep(10)
    return [server.descriptors() for server in servers]


def soak(minutes: float) -> bool:
    """Prints the run by fifths, and returns whether everything stayed flat."""
    with running(DEMO, FLAGS) as demo, running(SERVE, FLAGS) as serve:
        before = _descriptors_at_rest([demo, serve])
        windows = [_window([demo, serve], minutes * 60 / WINDOWS) for _ in range(WINDOWS)]
        after = _descriptors_at_rest([demo, serve])
    print(f"Descriptors at rest: {before} before, {after} after")
    rows, is_flat, length = [], before == after, WINDOWS // 5
    for name, samples in zip((DEMO, SERVE), zip(*windows, strict=True), strict=True):
        calls = sum(sample["calls"] for sample in samples)
        print(f"{name}: {calls:,} calls in {calls // CALLS_PER_SESSION:,} sessions")
        for (key, tolerance), show in zip(
            TOLERANCES.items(), (size, "{:.0f}".format, duration), strict=True
        ):
            values = [sample[key] for sample in samples]
            fifths = [median(values[at : at + length]) for at in range(0, WINDOWS, length)]
            has_grown = fifths[-1] > fifths[1] * tolerance
            is_flat &= not has_grown
            rows.append([name, key, *map(show, fifths), "**grew**" if has_grown else "flat"])
    ends = [f"To {minutes * fifth / 5:g} min" for fifth in range(1, 6)]
    print(f"\n{table(['Server', 'Measure', *ends, 'Result'], rows)}")
    return is_flat
