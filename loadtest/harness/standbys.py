"""A primary with two standbys, apart from the cluster that the other workloads use."""

import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from harness import carpool
from harness.cluster import serve
from harness.pgbench import SCALE, Pgbench
from harness.process import Daemon, call
from harness.site import MAIN, Site
from harness.workload import OPERATIONS, Run, Sample

ON_STANDBYS = "on standbys %"
PRIMARY_CPU = "primary CPU µs"

_WRITE = (
    f"\\set aid random(1, {SCALE * 100_000})\n"
    "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n"
)
_STEP_SECONDS = 0.01


def replicated(site: Site) -> None:
    """A dataset: copies the cluster, and then the copy twice."""
    source = site.cluster
    for number, port in enumerate(site.replicated_ports):
        data, server = site.scratch / f"replicated-{number}", replace(site.cluster, port=port)
        copy = [f"{source.bin}/pg_basebackup", "--checkpoint=fast", "--no-sync", f"--pgdata={data}"]
        follow = ["--write-recovery-conf"] if number else []
        call([*copy, *follow], env=source.env(source.port, "postgres"), unprivileged=True)
        settings = {"port": port, "synchronous_commit": "on", "max_connections": 100}
        # After the copy's checkpoint, nearly every update would log whole pages.
        settings |= {"full_page_writes": "off", "wal_init_zero": "off"}
        site.replicated.append(site.cleanup.enter_context(serve(server, data, settings)))
        source = source if number else server


@dataclass(frozen=True)
class OnStandbys:
    """Runs reads, and finds where they went and what they cost the primary."""

    reads: Pgbench
    commits: int = 0
    """A second, made directly. The primary's time includes them, and their replication."""
    cpu_share: float = 0
    """The part of one CPU that each server may use."""

    def __call__(self, run: Run) -> Sample:
        site, pooler = run.pooler.site, run.pooler
        counted = pooler.target.is_carpool

        def on_standbys() -> float:
            return carpool.total(pooler.place.http_port, carpool.STANDBY_READS) if counted else 0

        with ExitStack() as stack:
            if self.commits:
                stack.enter_context(self._writer(run))
            if self.cpu_share:
                stack.enter_context(_throttled(site.replicated, self.cpu_share))
            before, spent = on_standbys(), _cpu_by_process(site.replicated[0])
            figures = self.reads(run)
            cpu = _growth(spent, _cpu_by_process(site.replicated[0]))
        figures[ON_STANDBYS] = 100 * (on_standbys() - before) / figures[OPERATIONS]
        figures[PRIMARY_CPU] = cpu / figures[OPERATIONS] * 1e6
        return figures

    def _writer(self, run: Run) -> Daemon:
        site = run.pooler.site
        script = site.scratch / "write.sql"
        script.write_text(_WRITE)
        options = f"--no-vacuum --protocol=prepared --rate={self.commits} --time={run.seconds + 60}"
        return Daemon(
            [site.cluster.bin / "pgbench", *options.split(), f"--file={script}"],
            site.scratch / "writer.log",
            env=site.cluster.env(site.replicated_ports[0], MAIN),
        )


def _cpu_by_process(server: Daemon) -> dict[int, float]:
    """The seconds that a postmaster and each of its children have run."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    seconds = {}
    for pid in [server.pid, *map(int, children)]:
        with suppress(OSError):
            seconds[pid] = int(Path(f"/proc/{pid}/schedstat").read_bytes().split()[0]) / 1e9
    return seconds


def _growth(before: dict[int, float], after: dict[int, float]) -> float:
    return sum(seconds - before.get(pid, 0) for pid, seconds in after.items())


def _send(pids: dict[int, float], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def _throttled(servers: list[Daemon], share: float) -> Iterator[None]:
    """Stops each server's processes while they are over their share. That needs no privilege."""
    over = Event()

    def hold(server: Daemon) -> None:
        spent, at, credit = _cpu_by_process(server), time.monotonic(), 0.0
        while not over.wait(_STEP_SECONDS):
            before, spent, last, at = spent, _cpu_by_process(server), at, time.monotonic()
            credit = min(credit + share * (at - last) - _growth(before, spent), _STEP_SECONDS)
            if credit < 0:
                _send(spent, signal.SIGSTOP)
                over.wait(-credit / share)
                _send(spent, signal.SIGCONT)

    with ThreadPoolExecutor(len(servers)) as threads:
        holds = [threads.submit(hold, server) for server in servers]
        try:
            yield
        finally:
            over.set()
    for one in holds:
        one.result()
