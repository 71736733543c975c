"""What a workload is, and the figures that one run of it gives."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from harness.site import MAIN, Setup, Site
from harness.target import Running
from harness.wire import Connection

RATE = "rate"
P99 = "p99 ms"
CPU = "CPU µs"
RSS = "RSS MB"
SHARED = "shared %"
TRIPS = "server round trips"
OPERATIONS = "operations"

Sample = dict[str, float]
Dataset = Callable[[Site], None]


@dataclass(frozen=True)
class Run:
    """One timed run of a workload against one target."""

    pooler: Running
    setup: Setup
    seconds: int

    def connect(self, route: str = MAIN) -> closing[Connection]:
        return self.pooler.connect(self.setup, route)


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    title: str
    measure: Callable[[Run], Sample]
    unit: str = "transactions"
    setup: Setup = field(default_factory=Setup)
    data: Sequence[Dataset] = ()
    direct: bool = True
    """Whether a direct connection can run it and means anything."""
    variants: Sequence[str] = ()
    """Other configurations of Carpool to run beside the default."""
    cold: bool = False
    """Whether every run gets a new process and no warm-up."""


def sample(operations: float, seconds: float, latencies: Sequence[float], cpu: float) -> Sample:
    """Turns totals, with times in seconds, into the figures that are reported."""
    figures = {OPERATIONS: operations, RATE: operations / seconds}
    if latencies:
        figures[P99] = sorted(latencies)[math.ceil(len(latencies) * 0.99) - 1] * 1e3
    if cpu:
        figures[CPU] = cpu / operations * 1e6
    return figures
