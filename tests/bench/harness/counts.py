"""Instructions, allocations and system calls per operation, from callgrind.

Unlike times, these hardly depend on what else the machine is doing.
"""

import re
from collections.abc import Callable
from contextlib import closing

from client import CONNECTIONS, Client
from report import ROWS, table
from servers import DEMO, OUTPUT, SERVE, Server, running
from wrk import run_calls

ALLOCATORS = {"malloc", "calloc", "realloc", "posix_memalign"}

Work = Callable[[Server, Client, int], object]


def _calls(in_sessions: bool = True) -> Work:
    def work(server: Server, client: Client, count: int) -> None:
        sessions = client.open_sessions(CONNECTIONS) if in_sessions else None
        run_calls(server, sessions, 120, most=count)

    return work


def _cycles(_: Server, client: Client, count: int) -> None:
    for _batch in range(count // CONNECTIONS):
        client.delete(client.open_sessions(CONNECTIONS))


WORKS: dict[str, tuple[str, Work, int]] = {
    "session": (DEMO, _calls(), 6_400),
    "stateless": (DEMO, _calls(in_sessions=False), 6_400),
    "bridged": (SERVE, _calls(), 6_400),
    "cycle": (DEMO, _cycles, 1_280),
}


def _profile(row: str, count: int) -> tuple[int, int, int]:
    name, work, _ = WORKS[row]
    path = OUTPUT / f"{row}.callgrind"
    callgrind = ["valgrind", "--tool=callgrind", "--collect-systime=yes", "--compress-strings=no"]
    with (
        running(name, under=[*callgrind, f"--callgrind-out-file={path}"]) as server,
        closing(Client(server)) as client,
    ):
        work(server, client, count)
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
        count = WORKS[row][2]
        # The difference of two runs leaves out start-up, set-up and shutdown.
        short, long = _profile(row, CONNECTIONS), _profile(row, CONNECTIONS + count)
        instructions, *others = ((b - a) / count for a, b in zip(short, long, strict=True))
        title = ROWS[row].title.removeprefix("CPU per ")
        lines.append([title, f"{instructions:,.0f}", *(f"{n:.1f}" for n in others)])
    return table(["Per", "Instructions", "Allocations", "System calls"], lines)
