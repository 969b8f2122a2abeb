"""A long run at a fixed rate, with sessions that churn and clients that misbehave mildly.

One of the servers is a gateway, which is also reloaded and has its remote servers restarted.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from client import Client, Connection, Streams, call, http, initialize
from report import duration, size, table
from servers import DEMO, SERVE, Server, running
from upheaval import GATEWAY, Gateway, running_gateway

TICK_SECONDS, REST_SECONDS = 0.2, 10
# These have no common factor, so that a restart falls at every distance from a reload.
TICKS_PER_RELOAD, TICKS_PER_RESTART = 5, 12
SESSIONS_PER_TICK = {DEMO: 16, SERVE: 4, GATEWAY: 2}
CALLS_PER_TOOL = 8
# With the default of 30 minutes, no abandoned session would expire within the run.
FLAGS = ["--session-idle", "3s"]
# How far the last fifth of the run may lie above the second. The first fills tombstones and slabs.
CHECKS: dict[str, tuple[float, Callable[[float], str]]] = {
    "memory": (1.1, size),
    "descriptors at rest": (1, str),
    "children at rest": (1, str),
    "CPU per call": (1.25, duration),
}


def churn(server: Server, tools: Sequence[str]) -> int:
    """One tick's traffic. Returns how many calls were answered and checked."""
    count = SESSIONS_PER_TICK[server.name]
    with ExitStack() as stack:
        client = stack.enter_context(closing(Client(server, count)))
        sessions = client.open_sessions(count)
        stack.enter_context(closing(Streams(server, sessions[::2])))
        for tool in tools:
            client.echo(sessions * CALLS_PER_TOOL, tool)
            client.echo([None] * count, tool)
        # `announce` is answered on an event stream, which is kept for a resume.
        client.echo(sessions, "announce" if server.name == DEMO else tools[0])
        # These never read their answer, or never finish their request.
        for request in (
            call(sessions[0], server.take_ids(1)[0], "unread", tools[-1]),
            call(None, 1, "unread", tools[-1]),
            initialize()[:-10],
            http("GET", {}, path="/sse"),
        ):
            stack.enter_context(closing(Connection(server))).send(request)
        # Half of the sessions are deleted, and half are left to expire.
        client.delete(sessions[count // 2 :])
    return count * (len(tools) * (CALLS_PER_TOOL + 1) + 1)


def _window(servers: list[Server], gateway: Gateway, seconds: float) -> list[dict[str, float]]:
    start, before = time.monotonic(), [server.cpu_us() for server in servers]
    calls = dict.fromkeys(SESSIONS_PER_TICK, 0)
    with closing(Client(gateway.server, 1)) as resident:
        # This session lives through the reloads and restarts, and its stream keeps it open.
        [session] = resident.open_sessions(1)
        with closing(Streams(gateway.server, [session])):
            for number in itertools.count():
                if (tick := time.monotonic()) >= start + seconds:
                    break
                if number % TICKS_PER_RESTART == 0:
                    gateway.restart_a_remote()
                if number % TICKS_PER_RELOAD == 0:
                    gateway.reload()
                for server in servers:
                    tools = gateway.tools() if server is gateway.server else ["echo"]
                    calls[server.name] += churn(server, tools)
                for tool in gateway.tools():
                    resident.echo([session], tool)
                    calls[GATEWAY] += 1
                time.sleep(max(0, tick + TICK_SECONDS - time.monotonic()))
    return [
        {
            "memory": server.resident_bytes(),
            "CPU per call": (server.cpu_us() - before[at]) / calls[server.name],
            "calls": calls[server.name],
        }
        for at, server in enumerate(servers)
    ]


def soak(minutes: float) -> bool:
    """Prints the run by fifths, and returns whether everything stayed flat."""
    fifths = []
    with (
        running(DEMO, FLAGS) as demo,
        running(SERVE, FLAGS) as serve,
        running_gateway(FLAGS) as gateway,
    ):
        servers = [demo, serve, gateway.server]
        for _ in range(5):
            samples = _window(servers, gateway, minutes * 60 / 5)
            # Under load these follow the rate. Once all sessions have expired they are exact.
            time.sleep(REST_SECONDS)
            for sample, server in zip(samples, servers, strict=True):
                sample["descriptors at rest"] = server.descriptors()
                sample["children at rest"] = server.children()
            fifths.append(samples)
    rows, is_flat = [], True
    for server, history in zip(servers, zip(*fifths, strict=True), strict=True):
        rows.append([server.name, "calls", *(f"{sample['calls']:,}" for sample in history), ""])
        for key, (tolerance, show) in CHECKS.items():
            values = [sample[key] for sample in history]
            has_grown = values[-1] > values[1] * tolerance
            is_flat &= not has_grown
            rows.append(["", key, *map(show, values), "**grew**" if has_grown else "flat"])
    ends = [f"To {minutes * fifth / 5:g} min" for fifth in range(1, 6)]
    print(table(["Server", "Measure", *ends, "Result"], rows))
    print(f"{gateway.reloads} reloads, and {gateway.restarts} restarts of a remote server")
    return is_flat
