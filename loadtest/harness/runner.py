"""Runs workloads against targets in alternating rounds, reusing each pooler's process."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from harness import carpool, datasets
from harness.pgbench import TooShort
from harness.process import Failure
from harness.results import Outcome, Result
from harness.site import Site
from harness.target import Running, Target
from harness.workload import OPERATIONS, RSS, SHARED, Run, Sample, Workload
from harness.workloads import WARM_UP

Plan = Sequence[tuple[Workload, Sequence[Target]]]

_QUIET_COMPILER = 0.05
"""The share of a core under which compiling no longer disturbs a run."""
_MOST_WARM_UP_SECONDS = 20


@dataclass(frozen=True)
class Timing:
    seconds: int
    rounds: int
    warm_up: int
    """Seconds for each of the loads that a new JVM runs before it is timed."""


class Runner:
    def __init__(self, site: Site, timing: Timing) -> None:
        self._site = site
        self._timing = timing
        self._running: dict[str, tuple[Running, ExitStack]] = {}

    def run(self, plan: Plan) -> Generator[Result, None, None]:
        needed = (dataset for workload, _ in plan for dataset in workload.data)
        for dataset in dict.fromkeys([datasets.accounts, *needed]):
            dataset(self._site)
        self._site.cluster.sql("CHECKPOINT")
        last_use = {
            target.identity(self._site, workload.setup): index
            for index, (workload, targets) in enumerate(plan)
            for target in targets
        }
        try:
            for index, (workload, targets) in enumerate(plan):
                yield self._compare(workload, targets)
                for identity in [key for key, last in last_use.items() if last == index]:
                    self._stop(identity)
        finally:
            for identity in list(self._running):
                self._stop(identity)

    def _compare(self, workload: Workload, targets: Sequence[Target]) -> Result:
        outcomes = {target.name: Outcome() for target in targets}
        for number in range(self._timing.rounds):
            # Each round starts one further on, so that no target always goes first.
            shift = number % len(targets)
            for target in [*targets[shift:], *targets[:shift]]:
                outcome = outcomes[target.name]
                if outcome.failure:
                    continue
                try:
                    outcome.samples.append(self._measure(workload, target, first=number == 0))
                except (Failure, OSError) as failure:
                    outcome.failure = str(failure) or type(failure).__name__
                    outcome.samples.clear()
                    # What the failure left behind must not count against the next workload.
                    if not isinstance(failure, TooShort):
                        self._stop(target.identity(self._site, workload.setup))
        return Result(workload.name, workload.group, workload.title, workload.unit, outcomes)

    def _measure(self, workload: Workload, target: Target, first: bool) -> Sample:
        setup = workload.setup
        if workload.cold:
            with target.start(self._site, setup) as pooler:
                return self._sample(workload, pooler)
        pooler = self._warm_process(workload, target)
        # A direct connection keeps nothing from one run to the next, so it has nothing to warm.
        if first and self._timing.warm_up and pooler.daemons:
            _warm_up(workload, Run(pooler, setup, self._timing.warm_up if target.is_carpool else 1))
        return self._sample(workload, pooler)

    def _sample(self, workload: Workload, pooler: Running) -> Sample:
        # A scrape would warm a process that is meant to be cold.
        counted = pooler.target.is_carpool and not workload.cold
        before = carpool.shared_reads(pooler.place.http_port) if counted else 0
        figures = workload.measure(Run(pooler, workload.setup, self._timing.seconds))
        if counted and workload.unit == "transactions":
            shared = carpool.shared_reads(pooler.place.http_port) - before
            figures[SHARED] = 100 * shared / figures[OPERATIONS]
        if pooler.daemons:
            figures.setdefault(RSS, pooler.resident_mb())
        return figures

    def _warm_process(self, workload: Workload, target: Target) -> Running:
        identity = target.identity(self._site, workload.setup)
        if identity not in self._running:
            stack = ExitStack()
            pooler = stack.enter_context(target.start(self._site, workload.setup))
            self._running[identity] = pooler, stack
            if target.is_carpool:
                pooler.daemons[0].wait_for_port(pooler.place.http_port)
                for load in WARM_UP if self._timing.warm_up else ():
                    with suppress(TooShort):
                        load(Run(pooler, workload.setup, self._timing.warm_up))
        return self._running[identity][0]

    def _stop(self, identity: str) -> None:
        if identity in self._running:
            self._running.pop(identity)[1].close()


def _warm_up(workload: Workload, run: Run) -> None:
    """Runs the workload untimed, and again for as long as a JVM is busy compiling for it."""
    deadline = time.monotonic() + _MOST_WARM_UP_SECONDS
    compiling = True
    while compiling and time.monotonic() < deadline:
        before = run.pooler.daemons[0].compiler_seconds()
        with suppress(TooShort):
            workload.measure(run)
        spent = run.pooler.daemons[0].compiler_seconds() - before
        compiling = spent > _QUIET_COMPILER * run.seconds
