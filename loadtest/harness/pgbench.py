"""Runs pgbench and reads its figures."""

import math
import os
import re
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from harness.process import Failure, call
from harness.site import DELAYED, MAIN
from harness.workload import OPERATIONS, TRIPS, Run, Sample, sample

SCALE = 10
_POOLER_LOGINS_PER_SECOND = 2000
_DIRECT_LOGINS_PER_SECOND = 100
_SHORTEST_SECONDS = 0.3


class TooShort(Failure):
    """The run worked, but gives no figures."""

    def __init__(self, login_seconds: float) -> None:
        super().__init__(f"logging in took {login_seconds:.1f} s of the run: raise --seconds")
        self.login_seconds = login_seconds


@dataclass(frozen=True)
class Pgbench:
    scripts: str | Mapping[str, int]
    """A script or a built-in's name, or several with weights. The p99 is that of the first."""
    clients: int = 64
    protocol: str = "simple"
    route: str = MAIN
    tls: bool = False
    reconnect: bool = False
    thread_each: bool = False
    """pgbench blocks its thread to connect or prepare, which stalls the thread's other clients.
    If those hold the pool's connections in open transactions, that is a deadlock."""
    logged: float = 0.1
    """The share of transactions whose latency is logged, the same for every target."""
    before: str = ""
    """SQL that puts the data back as the last run found it."""
    settle: int = 0
    """Opening seconds to add and leave out, while clients prepare one after another. The rate
    then comes from the logged transactions."""
    first_seconds: int = 0
    """How many opening seconds get a rate of their own."""

    def __call__(self, run: Run) -> Sample:
        # pgbench's clock runs while clients log in, though its rate leaves that time out.
        logins = _POOLER_LOGINS_PER_SECOND if run.pooler.daemons else _DIRECT_LOGINS_PER_SECOND
        try:
            return self._run(run, self.clients // logins)
        except TooShort as short:
            if self.first_seconds:
                raise
            return self._run(run, math.ceil(short.login_seconds * 1.2))

    def _run(self, run: Run, login_seconds: int) -> Sample:
        site = run.pooler.site
        if self.before:
            site.cluster.sql(self.before, MAIN)
        env = site.cluster.env(*run.pooler.address(run.setup, self.route), run.setup.user)
        env |= {"PGSSLMODE": "require" if self.tls else "disable", "PGGSSENCMODE": "disable"}
        seconds = max(run.seconds, self.first_seconds) + self.settle + login_seconds
        with tempfile.TemporaryDirectory(dir=site.scratch) as name, ThreadPoolExecutor(1) as pool:
            argv = [f"{site.cluster.bin}/pgbench", *self._options(Path(name)), f"--time={seconds}"]
            trips = site.round_trips()
            job = pool.submit(call, argv, env=env, timeout=seconds * 2 + 30)
            cpu = [(time.time(), run.pooler.cpu_seconds())]
            while not job.done():
                wait([job], timeout=0.02)
                cpu.append((time.time(), run.pooler.cpu_seconds()))
            figures = self._figures(job.result(), Path(name), cpu)
        if self.route == DELAYED:
            figures[TRIPS] = (site.round_trips() - trips) / figures[OPERATIONS]
        return figures

    def _options(self, directory: Path) -> list[str]:
        threads = self.clients if self.thread_each else max(2, (os.cpu_count() or 1) // 2)
        options = [
            "--no-vacuum",
            f"--client={self.clients}",
            f"--jobs={min(threads, self.clients)}",
            f"--protocol={self.protocol}",
            "--log",
            f"--log-prefix={directory}/latency",
            f"--sampling-rate={self.logged}",
            *(["--connect"] if self.reconnect else []),
        ]
        scripts = {self.scripts: 1} if isinstance(self.scripts, str) else self.scripts
        for number, (script, weight) in enumerate(scripts.items()):
            if " " in script:
                (directory / f"{number}.sql").write_text(script)
                options.append(f"--file={directory}/{number}.sql@{weight}")
            else:
                options.append(f"--builtin={script}@{weight}")
        return options

    def _figures(self, report: str, directory: Path, cpu: list[tuple[float, float]]) -> Sample:
        done = _number(r"actually processed: (\d+)", report)
        seconds = done and done / _number(r"tps = ([\d.]+)", report)
        start = cpu[0][0] + _number(r"initial connection time = ([\d.]+)", report) / 1e3
        latencies: list[float] = []
        by_second: Counter[int] = Counter()
        for log in directory.glob("latency.*"):
            for line in log.read_text().splitlines():
                _, _, micros, script, epoch, epoch_micros = line.split()[:6]
                second = int(int(epoch) + int(epoch_micros) / 1e6 - start)
                by_second[second] += 1
                if script == "0" and second >= self.settle:
                    latencies.append(int(micros) / 1e6)
        # The pooler's work on the opening logins is no part of a transaction's cost.
        at_start = cpu[max(bisect_left(cpu, (start + self.settle, 0.0)) - 1, 0)][1]
        timed = len(latencies) / self.logged if self.settle else done
        if not timed or seconds - self.settle < _SHORTEST_SECONDS:
            raise TooShort(start - cpu[0][0] if done else cpu[-1][0] - cpu[0][0])
        figures = sample(timed, seconds - self.settle, latencies, cpu[-1][1] - at_start)
        figures[OPERATIONS] = done
        for second in range(self.first_seconds):
            figures[f"second {second + 1}"] = by_second[second] / self.logged
        return figures


def _number(pattern: str, report: str) -> float:
    found = re.search(pattern, report)
    return float(found[1]) if found else 0
