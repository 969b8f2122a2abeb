"""Instructions, allocations and system calls per operation, from callgrind.

Unlike times, these hardly depend on what else the machine is doing.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial

from client import CONNECTIONS, Client
from merged import ECHO, SMALLEST, join, list_tools, merged
from remote import serving_remote
from report import INSTRUCTIONS, table, verdict
from servers import DEMO, OUTPUT, SERVE, Server, running
from tokens import LISTED, SIGNED, serving_token
from wrk import run_calls

ALLOCATORS = {"malloc", "calloc", "realloc", "posix_memalign"}

Work = Callable[[Server, Client, int], object]


def _calls(in_sessions: bool = True, tool: str = "echo") -> Work:
    def work(server: Server, client: Client, count: int) -> None:
        sessions = client.open_sessions(CONNECTIONS) if in_sessions else None
        run_calls(server, sessions, 120, most=count, tool=tool)

    return work


def _cycles(_: Server, client: Client, count: int) -> None:
    for _batch in range(count // CONNECTIONS):
        client.delete(client.open_sessions(CONNECTIONS))


def _lists(server: Server, client: Client, count: int) -> None:
    [session] = client.open_sessions(1)
    list_tools(server, session, SMALLEST.tools, count)


def _joins(server: Server, _: Client, count: int) -> None:
    join(server, SMALLEST.tools, count)


@dataclass(frozen=True)
class Counted:
    title: str
    start: Callable[..., AbstractContextManager[Server]]
    work: Work
    count: int = 6_400


_demo, _bridged = partial(running, DEMO), partial(running, SERVE)
_merged = partial(merged, SMALLEST)

WORKS = {
    "session": Counted("echo call, in a session", _demo, _calls()),
    "stateless": Counted("echo call, stateless", _demo, _calls(in_sessions=False)),
    "bridged": Counted("bridged call", _bridged, _calls()),
    "merged": Counted("merged call", _merged, _calls(tool=ECHO)),
    "bridged-stateless": Counted("bridged call, stateless", _bridged, _calls(in_sessions=False)),
    "merged-stateless": Counted("merged call, stateless", _merged, _calls(False, ECHO)),
    "remote": Counted("remote call", partial(serving_remote, "http", True), _calls()),
    "remote-tls": Counted("remote call, TLS", partial(serving_remote, "https", True), _calls()),
    "remote-stateless": Counted(
        "remote call, stateless", partial(serving_remote, "http", False), _calls(False)
    ),
    "listed": Counted("stateless, listed token", partial(serving_token, LISTED), _calls(False)),
    "jwt": Counted("stateless, JWT", partial(serving_token, SIGNED), _calls(False)),
    "merged-list": Counted("repeated list of 1,000 merged tools", _merged, _lists, 256),
    "merged-join": Counted("session that lists them once", _merged, _joins, 128),
    "cycle": Counted("session cycle", _demo, _cycles, 1_280),
}


def _profile(row: str, count: int) -> tuple[int, int, int]:
    path = OUTPUT / f"{row}.callgrind"
    callgrind = ["valgrind", "--tool=callgrind", "--collect-systime=yes", "--compress-strings=no"]
    with (
        WORKS[row].start(under=[*callgrind, f"--callgrind-out-file={path}"]) as server,
        closing(Client(server)) as client,
    ):
        WORKS[row].work(server, client, count)
    profile = path.read_text()
    instructions, system_calls = map(int, profile.partition("\ntotals:")[2].split()[:2])
    calls = re.findall(r"^cfn=(\w+)\S*\ncalls=(\d+)", profile, re.MULTILINE)
    allocations = sum(int(n) for callee, n in calls if callee in ALLOCATORS)
    # Reading the clock is a system call only under valgrind.
    system_calls -= sum(int(n) for callee, n in calls if callee == "clock_gettime")
    return instructions, allocations, system_calls


def counts_table(rows: list[str]) -> str:
    lines = []
    for row in rows:
        count = WORKS[row].count
        # The difference of two runs leaves out start-up, set-up and shutdown.
        short, long = _profile(row, CONNECTIONS), _profile(row, CONNECTIONS + count)
        instructions, *others = ((b - a) / count for a, b in zip(short, long, strict=True))
        cells = [WORKS[row].title, f"{instructions:,.0f}", *(f"{n:.1f}" for n in others)]
        if most := INSTRUCTIONS.get(row):
            lines.append([*cells, f"at most {most:,} instructions", verdict(instructions, most)])
        else:
            lines.append([*cells, "", ""])
    return table(["Per", "Instructions", "Allocations", "System calls", "Target", "Result"], lines)
