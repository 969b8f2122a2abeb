"""Runs loads in turns, and sums up their samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from servers import SUPERGATEWAY, TYPESCRIPT
from wrk import Sample

Series = dict[str, Sample]
Rows = Iterator[tuple[str, Series]]
Load = Callable[[float], Sample]


@dataclass(frozen=True)
class Pace:
    rounds: int
    seconds: float


def summarize(samples: Sequence[Sample]) -> Sample:
    """The median of each quantity, and the range of the main one."""
    values = [sample["value"] for sample in samples]
    medians = {key: median(sample[key] for sample in samples) for key in samples[0]}
    return medians | {"low": min(values), "high": max(values)}


def compare(loads: Mapping[str, Load], pace: Pace) -> Series:
    """Runs the loads in turns, so that whatever slows the machine for a while slows them all."""
    for name, load in loads.items():
        load(pace.seconds * (4 if name in (TYPESCRIPT, SUPERGATEWAY) else 1))  # For the JIT.
    rounds = [[load(pace.seconds) for load in loads.values()] for _ in range(pace.rounds)]
    return dict(zip(loads, map(summarize, zip(*rounds, strict=True)), strict=True))
