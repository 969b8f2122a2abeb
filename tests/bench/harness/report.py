"""The targets, and the tables that hold figures against them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from merged import BRIDGED, LARGEST, MERGED, SMALLEST
from remote import SCHEMES, through
from servers import CONNECT, DEMO, FLOOR, MCP_PROXY, MCP_REMOTE, RMCP, SERVE, SUPERGATEWAY
from tokens import LISTED, SIGNED
from turns import Series

Results = dict[str, Series]
KIB, MIB = 1024, 1024 * 1024
# As a target's subject, whichever of the row has the highest figure.
WORST = "the worst"


def significant(number: float) -> str:
    return f"{number:,.{2 if number < 10 else 1 if number < 100 else 0}f}"


def duration(us: float) -> str:
    return f"{significant(us)} µs" if us < 1000 else f"{significant(us / 1000)} ms"


def size(count: float) -> str:
    if count < KIB:
        return f"{count:.0f} B"
    return f"{significant(count / KIB)} KiB" if count < MIB else f"{significant(count / MIB)} MiB"


def multiple(factor: float) -> str:
    return f"{factor:.2f} times"


@dataclass(frozen=True)
class Row:
    title: str
    show: Callable[[float], str] = duration


ROWS = {
    "session": Row("CPU per echo call, in a session"),
    "stateless": Row("CPU per echo call, stateless"),
    "bridged": Row("CPU per bridged call"),
    "merged-session": Row("CPU per call at one URL, in a session"),
    "merged-stateless": Row("CPU per call at one URL, stateless"),
    "merged-list": Row("CPU per repeated list of 1,000 tools"),
    "merged-join": Row("CPU per session that lists 1,000 tools once"),
    "scale-start": Row("CPU from the start to the first list, per 1,000 tools"),
    "scale-wait": Row("Time from the start to the first list, per 1,000 tools"),
    "scale-memory": Row("Memory above that at rest, per 1,000 tools", size),
    "scale-join": Row("CPU per session that lists once, per 1,000 tools"),
    "scale-list": Row("CPU per repeated list, per 1,000 tools"),
    "scale-call": Row("CPU per call as servers and tools grow"),
    **{f"connect-cpu-{s}": Row(f"CPU to a third result, over {s}") for s in SCHEMES},
    **{f"connect-memory-{s}": Row(f"Memory at a third result, over {s}", size) for s in SCHEMES},
    **{f"connect-wait-{s}": Row(f"Time to a third result, over {s}") for s in SCHEMES},
    "remote-session": Row("CPU per remote call, in a session"),
    "remote-stateless": Row("CPU per remote call, stateless"),
    "remote-rest": Row("Resident memory at rest, with a remote server", size),
    "token": Row("CPU per stateless call, with a token that was checked"),
    "token-flood": Row("Latency of a call beside a flood of forged tokens"),
    "asgi-session": Row("CPU per echo call under uvicorn, in a session"),
    "asgi-stateless": Row("CPU per echo call under uvicorn, stateless"),
    "cycle": Row("CPU per session cycle"),
    "large": Row("CPU per 1 MB echo"),
    "large-lines": Row("CPU per 1 MB echo, in lines of 80 bytes"),
    "idle-session": Row("Memory per idle session", size),
    "open-get": Row("Memory per session with an open GET", size),
    "rest": Row("Resident memory at rest", size),
    "size": Row("Binary size", size),
    "ping": Row("Latency of ping beside pending initializes"),
    "noise": Row("Longest wait at an idle bridge, which is noise"),
    "request-wait": Row("Longest wait beside a request of 16 MiB"),
    "result-wait": Row("Longest wait beside a result of 64 MiB"),
    "request-memory": Row("Peak memory for a request of 16 MiB, by its size", multiple),
    "result-memory": Row("Peak memory for a result of 64 MiB, by its size", multiple),
    "expire": Row("Longest wait while 100,000 sessions expire"),
    "stop": Row("Longest wait while a server of 100,000 sessions stops"),
    "burst": Row("Resident memory 5 s after a burst", size),
    "core-scale": Row("CPU per call as sessions grow, in the core"),
    "socket-scale": Row("CPU per call as open streams grow"),
    "sustained": Row("CPU per call over 80 s of load"),
}


@dataclass(frozen=True)
class Target:
    """`subject` may be at most `limit`, or with a `reference`, `limit` times or above that."""

    row: str
    subject: str
    limit: float
    reference: str | None = None
    is_margin: bool = False

    def judge(self, series: Series) -> list[str]:
        subject = self.subject
        if subject == WORST:
            subject = max(series, key=lambda name: series[name]["value"])
        row, value = ROWS[self.row], series[subject]["value"]
        cells = [row.title, f"{subject}: {row.show(value)}"]
        if self.reference is None:
            return [*cells, "", "", f"at most {row.show(self.limit)}", verdict(value, self.limit)]
        if self.reference not in series:
            return [*cells, self.reference, "", "", "not measured"]
        other = series[self.reference]["value"]
        cells.append(f"{self.reference}: {row.show(other)}")
        if self.is_margin:
            cells += [f"{value - other:+.2f} µs", f"at most {row.show(self.limit)} more"]
            return [*cells, verdict(value - other, self.limit)]
        if self.limit < 1:
            cells += [f"{other / value:.1f} times less", f"at least {1 / self.limit:g} times less"]
        else:
            cells += [f"{value / other:.2f} times", f"at most {self.limit:g} times"]
        return [*cells, verdict(value, self.limit * other)]


def verdict(value: float, limit: float) -> str:
    return "met" if value <= limit else "**missed**"


TARGETS = [
    Target("session", DEMO, 1.3, FLOOR),
    Target("session", DEMO, 1 / 3, RMCP),
    Target("stateless", DEMO, 1.3, FLOOR),
    Target("stateless", DEMO, 1 / 3, RMCP),
    Target("bridged", SERVE, 1 / 25, SUPERGATEWAY),
    Target("bridged", SERVE, 1 / 5, MCP_PROXY),
    Target("merged-session", MERGED, 1 / 4, MCP_PROXY),
    Target("merged-session", MERGED, 1.25, BRIDGED),
    Target("merged-stateless", MERGED, 1.25, BRIDGED),
    Target("merged-list", MERGED, 1.25, BRIDGED),
    *(
        Target(f"scale-{what}", LARGEST.title, 1.25, SMALLEST.title)
        for what in ("start", "wait", "memory", "join", "list", "call")
    ),
    *(
        Target(f"connect-{what}-{scheme}", CONNECT, 1 / 20, MCP_REMOTE)
        for what in ("cpu", "memory")
        for scheme in SCHEMES
    ),
    *(
        Target(f"remote-{era}", through(scheme), 2.5, DEMO)
        for era in ("session", "stateless")
        for scheme in SCHEMES
    ),
    *(Target("remote-rest", through(scheme), 4.5 * MIB) for scheme in SCHEMES),
    Target("token", SIGNED, 2, LISTED, is_margin=True),
    Target("cycle", DEMO, 1 / 4, RMCP),
    Target("large", DEMO, 1 / 2.5, RMCP),
    Target("idle-session", DEMO, 292),
    Target("open-get", DEMO, 1.02 * KIB),
    Target("rest", DEMO, 4.5 * MIB),
    Target("rest", SERVE, 4.5 * MIB),
    Target("size", "mcploop", 4.5 * MIB),
    Target("size", "mcploop without TLS", 2 * MIB),
    Target("size", "mcploop hello", MIB),
    Target("ping", "100 pending", 1.1, "idle"),
    *(Target(row, WORST, 10_000) for row in ("request-wait", "result-wait", "expire", "stop")),
    *(Target(row, WORST, 2.2) for row in ("request-memory", "result-memory")),
    Target("burst", WORST, 16 * MIB),
    Target("core-scale", "1,000,000 sessions", 1.25, "100 sessions"),
    Target("socket-scale", "10,000 streams", 1.25, "100 streams"),
    Target("sustained", "last 20 s", 1.25, "first 20 s"),
]


# For --counts: the most instructions that a call may take.
INSTRUCTIONS = {"session": 16_000, "stateless": 19_000, "bridged": 24_000}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table that also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def targets_table(results: Results) -> str:
    rows = [target.judge(results[target.row]) for target in TARGETS if target.row in results]
    return table(["Measure", "Figure", "Beside", "Ratio", "Target", "Result"], rows)


def figures_table(results: Results) -> str:
    def rows() -> Iterator[list[str]]:
        for key, row in ROWS.items():
            for at, (name, sample) in enumerate(results.get(key, {}).items()):
                bounds = [row.show(sample[end]) for end in ("low", "high") if end in sample]
                yield [
                    *("" if at else row.title, name, row.show(sample["value"])),
                    " to ".join(dict.fromkeys(bounds)),
                    f"{sample['rate']:,.0f}" if "rate" in sample else "",
                    *(duration(sample[p]) if p in sample else "" for p in ("p50", "p99")),
                ]

    return table(["Measure", "Of", "Median", "Range", "Per second", "p50", "p99"], rows())
