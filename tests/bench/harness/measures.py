"""The measurements. Each yields figures by row and by series."""

import os
import random
import select
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from statistics import median

from burst import after_bursts
from client import (
    CONNECTIONS,
    Client,
    Connection,
    Streams,
    WrongReply,
    http,
    in_session,
    initialize,
    message,
    open_sessions,
    resident_at_rest,
)
from crossing import crossing
from crowd import expiring, stopping
from mcp_proxy import mcp_proxy
from merged import merged_calls, merged_lists, merged_scale
from remote import connect_from_cold, remote_at_rest, remote_calls
from servers import (
    ASGI_FLOOR,
    CONNECT,
    DEMO,
    FLOOR,
    FLOORS,
    MCP_PROXY,
    MCP_REMOTE,
    MCPLOOP,
    ON_SERVER_CORE,
    PYTHON_HOST,
    PYTHON_SDK,
    RMCP,
    SERVE,
    SUPERGATEWAY,
    TARGET,
    TOOLS,
    TYPESCRIPT,
    Server,
    running,
)
from tokens import tokens
from turns import Load, Pace, Rows, Series, compare, summarize
from wrk import Sample, run_calls

SDKS = (DEMO, RMCP, TYPESCRIPT, PYTHON_SDK)
# With the id before it, each is a text of 1,000,000 bytes.
MEGABYTE = "x" * 999_990
MEGABYTE_OF_LINES = (("x" * 79 + "\n") * 12_500)[10:]


def calls(
    row: str, names: Sequence[str], pace: Pace, *, in_sessions: bool = True, padding: str = ""
) -> Rows:
    with ExitStack() as stack:
        loads: dict[str, Load] = {}
        for name in names:
            server = stack.enter_context(mcp_proxy([1]) if name == MCP_PROXY else running(name))
            # mcp-proxy puts a prefix on the tools of a lone server too.
            tool = "server0__echo" if name == MCP_PROXY else "echo"
            sessions = None
            if in_sessions:
                sessions = ["0" * 48] if name in FLOORS else open_sessions(server, CONNECTIONS)
            loads[name] = partial(run_calls, server, sessions, padding=padding, tool=tool)
        yield row, compare(loads, pace)


def calls_under_uvicorn(names: Sequence[str], pace: Pace) -> Rows:
    yield from calls("asgi-session", names, pace)
    yield from calls("asgi-stateless", names, pace, in_sessions=False)


def run_cycles(server: Server, seconds: float) -> Sample:
    with closing(Client(server)) as client:
        cycles, before, start = 0, server.cpu_us(), time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            client.delete(client.open_sessions(CONNECTIONS))
            cycles += CONNECTIONS
        return {"value": (server.cpu_us() - before) / cycles, "rate": cycles / elapsed}


def session_cycles(names: Sequence[str], pace: Pace) -> Rows:
    with ExitStack() as stack:
        loads = {name: partial(run_cycles, stack.enter_context(running(name))) for name in names}
        yield "cycle", compare(loads, pace)


def memory_per_session(names: Sequence[str], _: Pace) -> Rows:
    idle: Series = {}
    listening: Series = {}
    for name in names:
        count = 2_000 if name == PYTHON_SDK else 10_000
        with running(name) as server:
            # The first sessions page in code and set up what all later ones share.
            with closing(Streams(server, open_sessions(server, CONNECTIONS))):
                before = server.resident_bytes()
            sessions = open_sessions(server, count)
            idle[name] = {"value": (server.resident_bytes() - before) / count}
            with closing(Streams(server, sessions)):
                listening[name] = {"value": (server.resident_bytes() - before) / count}
    yield from [("idle-session", idle), ("open-get", listening)]


def memory_at_rest(names: Sequence[str], _: Pace) -> Rows:
    series: Series = {}
    for name in names:
        samples = []
        # Where the binary is loaded decides how many of its pages are mapped with each fault.
        for _start in range(5 if name in (DEMO, SERVE, RMCP) else 1):
            with running(name) as server:
                samples.append({"value": float(resident_at_rest(server))})
        series[name] = summarize(samples)
    yield "rest", series


def binary_sizes(names: Sequence[str], _: Pace) -> Rows:
    paths = {
        "mcploop": MCPLOOP,
        "mcploop without TLS": os.environ["MCPLOOP_WITHOUT_TLS"],
        "mcploop hello": str(TARGET / "release/examples/hello"),
    }
    if RMCP in names:
        paths[RMCP] = str(TOOLS / "rmcp-echo")
    yield "size", {name: {"value": os.path.getsize(path)} for name, path in paths.items()}


def run_pings(server: Server, session: str, seconds: float) -> Sample:
    latencies, deadline = [], time.monotonic() + seconds
    with closing(Connection(server)) as connection:
        for request_id in server.take_ids(100_000):
            request = http("POST", in_session(session), message("ping", id=request_id))
            start = time.perf_counter_ns()
            connection.send(request)
            response = connection.receive()
            latencies.append((time.perf_counter_ns() - start) / 1000)
            response.result(request_id)
            if time.monotonic() > deadline:
                break
    latencies.sort()
    return {"value": median(latencies), "p99": latencies[len(latencies) * 99 // 100]}


def pings_beside(pending: int, seconds: float) -> Sample:
    # Each pending session holds a child, and the default allows 64.
    with running(SERVE, ["--max-children", "128"]) as server, ExitStack() as stack:
        [session] = open_sessions(server, 1)
        waiting = [stack.enter_context(closing(Connection(server))) for _ in range(pending)]
        for connection in waiting:
            connection.send(initialize("pending"))
        # A slow answer becomes an event stream, so the head comes ahead of it.
        for connection in waiting:
            connection.receive_head().expect(200)
        time.sleep(0.3)  # For the last children to start.
        sample = run_pings(server, session, seconds / 2)
        if select.select(waiting, [], [], 0)[0]:
            raise WrongReply("an initialize was answered that should have been pending")
        return sample


def ping_beside_initializes(_: Sequence[str], pace: Pace) -> Rows:
    loads = {"idle": partial(pings_beside, 0), "100 pending": partial(pings_beside, 100)}
    yield "ping", compare(loads, pace)


def sessions_in_the_core(_: Sequence[str], pace: Pace) -> Rows:
    counts = (100, 1_000_000)
    command = [*ON_SERVER_CORE, str(TOOLS / "scale"), str(pace.rounds), *map(str, counts)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rounds = [[{"value": float(us)} for us in line.split()] for line in output.splitlines()]
    columns = zip(counts, zip(*rounds, strict=True), strict=True)
    yield "core-scale", {f"{count:,} sessions": summarize(samples) for count, samples in columns}


def streams_on_sockets(_: Sequence[str], pace: Pace) -> Rows:
    with ExitStack() as stack:
        loads: dict[str, Load] = {}
        for count in (100, 10_000):
            server = stack.enter_context(running(DEMO))
            sessions = open_sessions(server, count)
            stack.enter_context(closing(Streams(server, sessions)))
            # In the order of their creation, the sessions would be prefetched.
            random.Random(0).shuffle(sessions)
            loads[f"{count:,} streams"] = partial(run_calls, server, sessions)
        yield "socket-scale", compare(loads, pace)


def sustained_load(_: Sequence[str], __: Pace) -> Rows:
    with running(DEMO) as server:
        sessions = open_sessions(server, CONNECTIONS)
        samples = [run_calls(server, sessions, 4) for _window in range(20)]
    quarters = ["first 20 s", "second 20 s", "third 20 s", "last 20 s"]
    yield "sustained", {name: summarize(samples[at * 5 :][:5]) for at, name in enumerate(quarters)}


@dataclass(frozen=True)
class Measure:
    run: Callable[[Sequence[str], Pace], Rows]
    servers: tuple[str, ...]
    needs: tuple[str, ...] = ("wrk",)


MEASURES = {
    "session": Measure(partial(calls, "session"), (FLOOR, *SDKS)),
    "stateless": Measure(partial(calls, "stateless", in_sessions=False), (FLOOR, *SDKS)),
    "bridged": Measure(partial(calls, "bridged"), (SERVE, MCP_PROXY, SUPERGATEWAY)),
    "merged": Measure(merged_calls, (SERVE, MCP_PROXY)),
    "merged-list": Measure(merged_lists, (SERVE,), ()),
    "merged-scale": Measure(merged_scale, (SERVE,)),
    "connect": Measure(connect_from_cold, (CONNECT, MCP_REMOTE), ("certificate",)),
    "remote": Measure(remote_calls, (DEMO,), ("certificate", "wrk")),
    "remote-rest": Measure(remote_at_rest, (DEMO,), ("certificate",)),
    "tokens": Measure(tokens, (DEMO,), ("openssl", "wrk")),
    "asgi": Measure(calls_under_uvicorn, (ASGI_FLOOR, PYTHON_HOST, PYTHON_SDK)),
    "cycle": Measure(session_cycles, SDKS, ()),
    "large": Measure(partial(calls, "large", padding=MEGABYTE), SDKS),
    "large-lines": Measure(partial(calls, "large-lines", padding=MEGABYTE_OF_LINES), (DEMO, RMCP)),
    "memory": Measure(memory_per_session, SDKS, ()),
    "rest": Measure(memory_at_rest, (*SDKS, SERVE, SUPERGATEWAY), ()),
    "size": Measure(binary_sizes, (DEMO, RMCP), ("hello", "without-tls")),
    "ping": Measure(ping_beside_initializes, (SERVE,), ()),
    "crossing": Measure(crossing, (SERVE,), ()),
    "expire": Measure(expiring, (DEMO, SERVE), ()),
    "stop": Measure(stopping, (DEMO, SERVE), ()),
    "burst": Measure(after_bursts, (DEMO, SERVE), ()),
    "core-scale": Measure(sessions_in_the_core, (), ("bench-tools",)),
    "socket-scale": Measure(streams_on_sockets, (DEMO,)),
    "sustained": Measure(sustained_load, (DEMO,)),
}
