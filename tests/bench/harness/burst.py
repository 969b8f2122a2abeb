"""The memory that a server keeps after a burst of large calls."""

import time
from collections.abc import Sequence
from contextlib import closing

from client import CONNECTIONS, Client
from servers import running
from turns import Pace, Rows
from wrk import Sample

# Connections, and the megabytes of each call. With their replies, they all fit in `total_bytes`.
BURSTS = ((CONNECTIONS, 1), (32, 3), (6, 15))
CALLS_PER_CONNECTION = 3
REST_SECONDS = 5


def _after_burst(name: str, connections: int, megabytes: int) -> Sample:
    """The clients stay, with their connections and sessions, and send nothing more."""
    with running(name) as server, closing(Client(server, connections)) as client:
        sessions = client.open_sessions(connections)
        client.echo(sessions * CALLS_PER_CONNECTION, padding="x" * megabytes * 1_000_000)
        time.sleep(REST_SECONDS)
        return {"value": server.resident_bytes()}


def after_bursts(names: Sequence[str], _: Pace) -> Rows:
    series = {
        f"{name}, {connections} of {megabytes} MB": _after_burst(name, connections, megabytes)
        for name in names
        for connections, megabytes in BURSTS
    }
    yield "burst", series
