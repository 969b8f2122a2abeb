"""A team on one box: everyone joins ten real servers, and then each calls tools on two."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import cycle, islice
from statistics import median
from urllib.parse import urljoin

from report import duration, size, table
from servers import BENCH, OUTPUT
from team_servers import SERVERS, Box, Bridge, mcploop, prepared_box, supergateway

NEEDS = ("mcploop", "node", "uv", "git")
LATER_JOIN_SECONDS = 0.5
MERGED = "all"


@dataclass(frozen=True)
class Run:
    """`flags` are mcploop's, and None for the peer, of whose memory it may take `1 / divisor`."""

    title: str
    flags: tuple[str, ...] | None
    teams: int = 1
    era: str = "session"
    divisor: int | None = None
    is_merged: bool = False


PEER = "supergateway"
RUNS = {
    "default": Run("--on-demand", ("--on-demand",), divisor=3),
    "everyone": Run("--share everyone", ("--on-demand", "--share", "everyone"), divisor=8),
    "triple": Run("three times the people", ("--on-demand",), teams=3),
    "2026": Run("2026-07-28 clients", ("--on-demand",), era="stateless"),
    "merged": Run("one URL", (), divisor=3, is_merged=True),
    PEER: Run("supergateway", None),
}


@dataclass
class Figures:
    """Times are in seconds. `errors` has the first of each connection that had one."""

    connections: int
    errors: dict[str, str] = field(default_factory=dict)
    joins: list[float] = field(default_factory=list)
    first_calls: list[float] = field(default_factory=list)
    second_calls: list[float] = field(default_factory=list)
    children_joined: dict[str, int] = field(default_factory=dict)
    processes_joined: int = 0
    children_called: dict[str, int] = field(default_factory=dict)
    processes_called: int = 0
    memory: dict[str, int] = field(default_factory=dict)

    def served(self) -> str:
        return f"{self.connections - len(self.errors)} of {self.connections}"


Order = Callable[[str, Mapping[str, object]], float]


@contextmanager
def clients(era: str, errors: dict[str, str]) -> Iterator[Order]:
    """Yields a function that gives team_clients.mjs an order, and returns how long it took."""
    command = ["node", str(BENCH / "harness/team_clients.mjs"), era]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def order(action: str, of: Mapping[str, object]) -> float:
            assert node.stdin and node.stdout
            print(json.dumps({"action": action, "of": of}), file=node.stdin, flush=True)
            answer = json.loads(node.stdout.readline() or sys.exit("error: the clients exited"))
            for key, error in answer["errors"].items():
                errors.setdefault(key, error)
            return float(answer["seconds"])

        try:
            yield order
        finally:
            node.kill()


def measure(bridge: Bridge, run: Run, box: Box) -> Figures:
    urls = {MERGED: urljoin(bridge.urls["git"], "/mcp")} if run.is_merged else bridge.urls
    prefixes = [f"{name}__" for name in SERVERS] if run.is_merged else [""]
    figures = Figures(connections=len(bridge.tokens) * len(urls))
    with clients(run.era, figures.errors) as order:
        for person, token in bridge.tokens.items():
            of = {
                f"{person}/{name}": {"url": url, "token": token, "prefixes": prefixes}
                for name, url in urls.items()
            }
            figures.joins.append(order("join", of))
        figures.children_joined = bridge.children_by_server()
        figures.processes_joined = len(bridge.tree())

        calls = cycle((name, server.call) for name, server in SERVERS.items() if server.call)
        for person in bridge.tokens:
            for name, call in islice(calls, 2):
                if run.is_merged:
                    name, call = MERGED, replace(call, tool=f"{name}__{call.tool}")
                to_call = {f"{person}/{name}": call.to_json(box.page)}
                figures.first_calls.append(order("call", to_call))
                figures.second_calls.append(order("call", to_call))
        figures.children_called = bridge.children_by_server()
        figures.processes_called = len(bridge.tree())
        figures.memory = bridge.memory()

        for person in bridge.tokens:
            order("check", {f"{person}/{name}": {} for name in urls})
    return figures


def seconds(value: float) -> str:
    return f"{value:.1f} s" if value >= 1 else duration(value * 1e6)


def spread(times: Sequence[float]) -> str:
    return f"{seconds(median(times))} ({seconds(max(times))})"


ROWS: dict[str, Callable[[Figures], str]] = {
    "Served": Figures.served,
    "The first client joins": lambda f: seconds(f.joins[0]),
    "A later one, median (worst)": lambda f: spread(f.joins[1:]),
    "Children after joining": lambda f: str(sum(f.children_joined.values())),
    "Processes after joining": lambda f: str(f.processes_joined),
    "A first call, median (worst)": lambda f: spread(f.first_calls),
    "A second call, median (worst)": lambda f: spread(f.second_calls),
    "Children after the calls": lambda f: str(sum(f.children_called.values())),
    "Processes after the calls": lambda f: str(f.processes_called),
    "Memory after the calls, PSS": lambda f: size(f.memory["Pss"]),
    "Memory after the calls, RSS": lambda f: size(f.memory["Rss"]),
}


def targets(
    run: Run, figures: Figures, peer: Figures | None
) -> Iterator[tuple[str, str, str, bool | None]]:
    """The measure, its figure, its target, and whether that is met. None is not measured."""
    yield "Served, with no error", figures.served(), "all", not figures.errors
    if run.flags is None or run.era == "stateless":
        return
    worst, most = max(figures.joins[1:]), max(figures.children_joined.values())
    limit = LATER_JOIN_SECONDS
    yield "The slowest later client joins", seconds(worst), f"under {seconds(limit)}", worst < limit
    yield "Most children of a server, after joining", str(most), "at most 1", most <= 1
    if run.divisor is None:
        return
    for kind, used in figures.memory.items():
        title, target = f"{kind.upper()}, as a part of {PEER}'s", f"at most 1/{run.divisor}"
        if peer is None:
            yield title, "", target, None
        else:
            ratio = peer.memory[kind] / used
            yield title, f"1/{ratio:.1f}", target, ratio >= run.divisor


def team(names: Sequence[str], headcount: int) -> bool:
    """Prints the figures and the targets, and returns whether none was missed."""
    results: dict[str, Figures] = {}
    print("installing the servers", file=sys.stderr)
    with prepared_box() as box:
        for name in names:
            run = RUNS[name]
            print(run.title, file=sys.stderr)
            people = [f"person{at + 1}" for at in range(headcount * run.teams)]
            start = (
                supergateway(box, people) if run.flags is None else mcploop(box, people, run.flags)
            )
            with start as bridge:
                results[name] = measure(bridge, run, box)
            for key, error in results[name].errors.items():
                print(f"  {key}: {error}", file=sys.stderr)
            (OUTPUT / "team.json").write_text(json.dumps(results, default=asdict, indent=1))

    rows = [[title, *map(show, results.values())] for title, show in ROWS.items()]
    print(f"\n{table(['', *(RUNS[name].title for name in results)], rows)}")
    verdicts = {True: "met", False: "**missed**", None: "not measured"}
    judged = [
        [RUNS[name].title, *cells, verdicts[is_met]]
        for name, figures in results.items()
        for *cells, is_met in targets(RUNS[name], figures, results.get(PEER))
    ]
    print(table(["Run", "Measure", "Figure", "Target", "Result"], judged))
    print(f"The raw figures are in {OUTPUT / 'team.json'}", file=sys.stderr)
    return all(row[-1] != verdicts[False] for row in judged)
