"""What a message of the largest size costs the bridge's other clients, and its memory."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from client import Connection, Response, WrongReply, open_sessions
from pinger import BEHIND_PINGER, longest_wait
from servers import SERVE, TOOLS, running
from shapes import (
    BLOCKS,
    ESCAPES,
    FIELDS,
    ITEMS,
    LINKS,
    MEMBERS,
    NON_ASCII,
    RESOURCE,
    STRING,
    Shape,
)
from turns import Pace, Rows, Series, summarize
from ways import (
    BATCH,
    GATEWAY,
    OLD_CLIENT,
    REMOTE_STATELESS,
    REMOTE_STREAM,
    SESSION,
    STATELESS,
    STREAM,
    Way,
    bridge_behind_pinger,
)
from wrk import Sample

# The default limits, less room for the envelope.
REQUEST_BYTES, RESULT_BYTES = (16 << 20) - 4096, (64 << 20) - 4096
MOST_ROUNDS = 3
# Work that the server puts off until the reply has left counts too.
AFTERMATH_SECONDS = 0.05
_WARM_UP_ID, _ID = 1, 2

REQUESTS = {
    STRING: (SESSION, STREAM, REMOTE_STREAM),
    ESCAPES: (SESSION, STATELESS, GATEWAY),
    NON_ASCII: (SESSION,),
    ITEMS: (SESSION, OLD_CLIENT, BATCH, REMOTE_STATELESS),
    MEMBERS: (SESSION, STATELESS, GATEWAY),
}
RESULTS = {
    STRING: (SESSION, STREAM, OLD_CLIENT, BATCH, REMOTE_STATELESS),
    ESCAPES: (SESSION, STATELESS, REMOTE_STREAM),
    # An event has U+2028 as an escape, so from a remote server this would be past the limit.
    NON_ASCII: (STREAM,),
    ITEMS: (SESSION, OLD_CLIENT, REMOTE_STREAM),
    MEMBERS: (STREAM,),
    FIELDS: (SESSION, STATELESS),
    BLOCKS: (SESSION, OLD_CLIENT, GATEWAY),
    LINKS: (OLD_CLIENT, GATEWAY),
    RESOURCE: (GATEWAY,),
}

Case = tuple[str, Callable[[], Sample]]


@contextmanager
def _child(result: bytes) -> Iterator[list[str]]:
    """The command of a server with that result. It is in memory, so no disk is written to."""
    with open(os.memfd_create("result"), "wb") as file:
        file.write(result)
        file.flush()
        yield [*BEHIND_PINGER, str(TOOLS / "bulk"), f"/proc/{os.getpid()}/fd/{file.fileno()}"]


def _exchange(connection: Connection, request: bytes) -> Response:
    connection.send(request)
    response = connection.receive()
    time.sleep(AFTERMATH_SECONDS)
    return response


def _cross(way: Way, child: list[str], tool: str, arguments: bytes) -> tuple[float, int, Response]:
    """One call through a new process: the longest wait, the most memory above rest, the reply."""
    with way.start(child) as server, closing(Connection(server)) as connection:
        [bystander], session = open_sessions(server, 1), way.join(server)
        connection.send(way.call(session, _WARM_UP_ID, "weigh", b"{}"))
        connection.receive().result(_WARM_UP_ID)
        request, at_rest = way.call(session, _ID, tool, arguments), server.resident_bytes()
        wait, response = longest_wait(server, bystander, partial(_exchange, connection, request))
        growth = server.peak_bytes() - at_rest
    if not response.expect(200).headers["content-type"].startswith(way.reply_type):
        raise WrongReply(f"the reply is not {way.reply_type}: {response.headers}")
    return wait, growth, response


def _sample(wait: float, growth: int, sent: int, arrived: int) -> Sample:
    """A message that has to grow on its way counts with its larger size."""
    return {"wait": wait, "memory": growth / max(sent, arrived)}


def _request(way: Way, child: list[str], arguments: bytes) -> Sample:
    wait, growth, response = _cross(way, child, "weigh", arguments)
    length, checksum = map(int, response.result(_ID)["content"][0]["text"].split())
    # Some readers end a line at U+2028, so a child gets it as an escape.
    expected = arguments.replace("\u2028".encode(), rb"\u2028")
    if (length, checksum) != (len(expected), zlib.adler32(expected)):
        raise WrongReply(f"the child got other arguments: {length:,} bytes of {len(expected):,}")
    return _sample(wait, growth, len(arguments), length)


def _check_result(way: Way, shape: Shape, filling: bytes, response: Response) -> None:
    # Parsing millions of values is slow, so a filling that came byte for byte is cut to one run.
    if len(parts := response.body.split(filling)) > 1:
        filling = shape.filling(0)
        response = replace(response, body=filling.join(parts))
    expected, result = json.loads(shape.result % filling), response.result(_ID)
    way.rewrite(expected)
    if any(result.get(name) != value for name, value in expected.items()):
        raise WrongReply(f"the result has changed on its way: {response.body[:300]!r}")


def _result(way: Way, child: list[str], shape: Shape, filling: bytes) -> Sample:
    wait, growth, response = _cross(way, child, "fetch", b"{}")
    _check_result(way, shape, filling, response)
    return _sample(wait, growth, len(filling), len(response.body))


def _requests() -> Iterator[Case]:
    with _child(b"{}") as child:
        for shape, ways in REQUESTS.items():
            arguments = shape.arguments % shape.filling(REQUEST_BYTES)
            for way in ways:
                yield f"{shape.title}, {way.title}", partial(_request, way, child, arguments)


def _results() -> Iterator[Case]:
    for shape, ways in RESULTS.items():
        filling = shape.filling(RESULT_BYTES)
        with _child(shape.result % filling) as child:
            for way in ways:
                yield f"{shape.title}, {way.title}", partial(_result, way, child, shape, filling)


def _noise(rounds: range) -> Series:
    """The waits at a bridge that is left alone. The machine or the harness causes them."""
    filling = STRING.filling(RESULT_BYTES)
    with (
        running(SERVE) as server,
        _child(STRING.result % filling) as child,
        bridge_behind_pinger(child) as other,
        closing(Connection(other)) as connection,
    ):
        [bystander], session = open_sessions(server, 1), SESSION.join(other)
        request = SESSION.call(session, _ID, "fetch", b"{}")
        idle, busy = [], []
        for _ in rounds:
            idle.append({"value": longest_wait(server, bystander, partial(time.sleep, 1))[0]})
            wait, response = longest_wait(
                server, bystander, partial(_exchange, connection, request)
            )
            _check_result(SESSION, STRING, filling, response)
            busy.append({"value": wait})
    return {"in an idle second": summarize(idle), "a result crosses another": summarize(busy)}


def crossing(_: Sequence[str], pace: Pace) -> Rows:
    rounds = range(min(pace.rounds, MOST_ROUNDS))
    yield "noise", _noise(rounds)
    for direction, cases in (("request", _requests()), ("result", _results())):
        samples = {}
        for title, run in cases:
            print(f"        {direction}: {title}", file=sys.stderr)
            samples[title] = [run() for _ in rounds]
        for what in ("wait", "memory"):
            series: Series = {
                title: summarize([{"value": sample[what]} for sample in runs])
                for title, runs in samples.items()
            }
            yield f"{direction}-{what}", series
