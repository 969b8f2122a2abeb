"""Measures mcploop beside its peers, on loopback. See docs/performance.md."""

import argparse
import json
import os
import resource
import signal
import sys
import time

from chart import draw
from counts import WORKS, counts_table
from measures import MEASURES
from report import Results, figures_table, targets_table
from servers import (
    CLIENT_CORE,
    DEMO,
    FLOOR,
    MCP_PROXY,
    MCP_REMOTE,
    OUTPUT,
    PYTHON_SDK,
    RECIPES,
    RMCP,
    SERVE,
    SERVER_CORE,
    SUPERGATEWAY,
    TYPESCRIPT,
)
from soak import soak
from team import NEEDS, RUNS, team
from turns import Pace

PEERS = {
    "floor": FLOOR,
    "rmcp": RMCP,
    "typescript": TYPESCRIPT,
    "python": PYTHON_SDK,
    "supergateway": SUPERGATEWAY,
    "mcp-proxy": MCP_PROXY,
    "mcp-remote": MCP_REMOTE,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    option = parser.add_argument
    rows = dict.fromkeys([*MEASURES, *WORKS])
    option("--rows", nargs="+", choices=rows, metavar="ROW", help="of %(choices)s")
    option("--peers", nargs="*", choices=PEERS, metavar="PEER", help="of %(choices)s")
    option("--rounds", type=int, default=9, help="turns that each server gets (%(default)s)")
    option("--seconds", type=float, default=1, help="the length of a turn (%(default)s)")
    option("--people", type=int, default=10, help="the size of the team (%(default)s)")
    option("--print-needs", action="store_true", help=argparse.SUPPRESS)
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--counts", action="store_true", help="count instructions, allocations and system calls")
    mode("--soak", nargs="?", type=float, const=10, metavar="MINUTES", help="churn and reload (10)")
    mode("--team", nargs="*", choices=RUNS, metavar="RUN", help="ten real servers: %(choices)s")
    arguments = parser.parse_args()
    if arguments.people < 2:
        parser.error("--people must be at least 2")
    if arguments.rounds < 1 or arguments.seconds <= 0 or (arguments.soak or 1) < 0:
        parser.error("--rounds, --seconds and --soak must be positive")
    known = list(WORKS if arguments.counts else MEASURES)
    if not set(arguments.rows or []) <= set(known):
        kind = "--counts" if arguments.counts else "a run without --counts"
        parser.error(f"{kind} has only these rows: {', '.join(known)}")
    arguments.rows = arguments.rows or known
    return arguments


def servers_of(row: str, peers: list[str] | None) -> list[str]:
    left_out = [name for peer, name in PEERS.items() if peers is not None and peer not in peers]
    return [name for name in MEASURES[row].servers if name not in left_out]


def needs_of(arguments: argparse.Namespace) -> set[str]:
    """What `run` has to build or install first."""
    if arguments.team is not None:
        return set(NEEDS)
    if arguments.soak or arguments.counts:
        tools = ("certificate", "valgrind", "wrk") if arguments.counts else ()
        return {*RECIPES[DEMO].needs, *RECIPES[SERVE].needs, *tools}
    needs: set[str] = set()
    for row in arguments.rows:
        recipes = [RECIPES[name] for name in servers_of(row, arguments.peers)]
        needs.update(MEASURES[row].needs, *(recipe.needs for recipe in recipes))
    return needs


def compare_with_peers(arguments: argparse.Namespace) -> None:
    if SERVER_CORE == CLIENT_CORE:
        sys.exit("error: the benchmark needs two cores")
    results: Results = {}
    start = time.monotonic()
    for row in arguments.rows:
        print(f"{time.monotonic() - start:4.0f} s  {row}", file=sys.stderr)
        pace = Pace(arguments.rounds, arguments.seconds)
        results.update(MEASURES[row].run(servers_of(row, arguments.peers), pace))
        (OUTPUT / "results.json").write_text(json.dumps(results, indent=1))
    (OUTPUT / "performance.svg").write_text(draw(results))
    print(f"\n{figures_table(results)}\n{targets_table(results)}")
    print(f"The chart and the raw figures are in {OUTPUT}", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    if arguments.print_needs:
        return print("needs:", *sorted(needs_of(arguments)))
    # Leaving by an exception is what stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    OUTPUT.mkdir(parents=True, exist_ok=True)
    if arguments.team is not None:  # It has the whole machine, so nothing is pinned.
        sys.exit(0 if team(arguments.team or list(RUNS), arguments.people) else 1)
    os.sched_setaffinity(0, {CLIENT_CORE})
    if arguments.soak:
        sys.exit(0 if soak(arguments.soak) else 1)
    elif arguments.counts:
        print(counts_table(arguments.rows))
    else:
        compare_with_peers(arguments)


if __name__ == "__main__":
    main()
