"""Runs the tellers, first in peace and then under faults, and compares Carpool before and after."""

import argparse
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from harness.carpool import Jar, scrape
from harness.cluster import Cluster, start_cluster
from harness.faults.bank import USERS, Books, Session, Teller, create_schema
from harness.faults.greed import Greed
from harness.faults.havoc import MAX_SERVER_CONNECTIONS, POOLERS, TELLERS, Havoc
from harness.faults.tenants import Landlord, create_tenants
from harness.process import PROJECT, Daemon, Failure, free_port, scratch_directory

IDLE_CLIENTS = 20
WARM_UP_SECONDS = 4
SETTLE_SECONDS = 20

# A run in which one of these counters stood still has not tested that shortcut.
SHORTCUTS = ("early_ends", "early_settings", "shared_reads")

# What an idle client is charged varies a little with its last statement.
SLACK = 1.2

# The limit in the Kubernetes manifests.
CONTAINER_MB = 512
JVM_OPTIONS = [
    f"-XX:MaxRAM={CONTAINER_MB}m",
    "-XX:MaxRAMPercentage=35",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-Dio.netty.leakDetection.level=paranoid",
    "-Dio.netty.leakDetection.acquireAndReleaseOnly=true",
]


@dataclass(frozen=True)
class Level:
    """What Carpool holds at rest.

    Each pool may keep one backend for its idle clients, so the descriptors and bytes of server
    connections are not counted.
    """

    backends: int
    descriptors: int
    charged_bytes: float

    def exceeds(self, start: "Level") -> bool:
        return (
            self.backends > POOLERS * len(USERS)
            or self.descriptors > start.descriptors
            or self.charged_bytes > start.charged_bytes * SLACK
        )


@dataclass
class Run:
    flags: argparse.Namespace
    cluster: Cluster
    carpool: Daemon
    port: int
    http_port: int
    books: Books

    def backends(self) -> int:
        return int(self.cluster.sql(f"SELECT count(*) {TELLERS}"))

    def metric(self, pattern: str) -> float:
        page = scrape(self.http_port)
        return sum(map(float, re.findall(rf"^carpool_{pattern}.* (\S+)$", page, re.MULTILINE)))

    def level(self) -> Level:
        """Caches may stay full. A leaked buffer is reported by Netty's own detector."""
        charged = self.metric(r'memory_bytes\{.*kind="(?:state|buffer)"')
        charged -= self.metric(r'memory_bytes\{.*holding="pools"')
        backends = self.backends()
        descriptors = len(list(Path(f"/proc/{self.carpool.pid}/fd").iterdir()))
        return Level(backends, descriptors - backends, charged)

    def peak_mb(self) -> int:
        status = Path(f"/proc/{self.carpool.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024

    def settle(self, unsettled: Callable[[Level], bool]) -> Level:
        deadline = time.monotonic() + SETTLE_SECONDS
        while unsettled(level := self.level()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return level

    def trade(self, seconds: float, fault: Callable[[], str] | None) -> None:
        stop, flags = threading.Event(), self.flags
        tellers = [
            kind(self.port, self.cluster.password, self.books, seed, flags.pause, stop)
            for kind, count in ((Teller, flags.clients), (Landlord, len(USERS)))
            for seed in range(flags.seed, flags.seed + count)
        ]
        for teller in tellers:
            teller.start()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.books.problems:
            time.sleep(flags.interval)
            self.carpool.check_alive()
            if (backends := self.backends()) > MAX_SERVER_CONNECTIONS:
                self.books.problems.append(f"{backends} backends, above max_server_connections")
            if fault:
                self.books.events[fault()] += 1
        stop.set()
        for teller in tellers:
            teller.join()

    def session(self, number: int, stack: ExitStack) -> Session:
        return stack.enter_context(closing(Session(self.port, self.cluster.password, number)))

    def check_capacity(self) -> None:
        """A slot that had leaked would leave the last of these waiting until its socket gave up."""
        with ExitStack() as stack:
            for session in [self.session(n, stack) for n in range(MAX_SERVER_CONNECTIONS)]:
                session.ask("BEGIN; SELECT 1")


def _exercise(run: Run, havoc: Havoc) -> None:
    with ExitStack() as stack:
        idlers = [run.session(1000 + number, stack) for number in range(IDLE_CLIENTS)]
        for idler in idlers:
            idler.set_up()
        run.trade(WARM_UP_SECONDS, None)
        run.settle(lambda level: level.exceeds(level))
        # Sockets close a little after their backends.
        time.sleep(0.5)
        start = run.level()
        greed = Greed(run.port, run.cluster.password, run.books)
        run.trade(run.flags.seconds, lambda: havoc.strike(greed))
        greed.wait()
        for name in SHORTCUTS:
            run.books.events[name.replace("_", " ")] = taken = int(run.metric(f"{name}_total"))
            if not taken:
                run.books.problems.append(f"carpool_{name}_total did not rise")
        havoc.configure()
        end = run.settle(lambda level: level.exceeds(start))
        print(f"before: {start}\nafter:  {end}\npeak:   {run.peak_mb()} MB resident")
        if run.peak_mb() > CONTAINER_MB:
            run.books.problems.append("Carpool outgrew the container's memory limit")
        if end.exceeds(start):
            run.books.problems.append("Carpool did not return to its starting level")
        try:
            for idler in idlers:
                idler.check_identity()
            run.check_capacity()
        except (Failure, OSError) as failure:
            run.books.problems.append(f"an idle or a new client failed afterwards: {failure}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="how long the faults go on")
    parser.add_argument("--interval", type=float, default=1, help="seconds between faults")
    parser.add_argument("--clients", type=int, default=24)
    parser.add_argument(
        "--pause", type=float, default=0.02, help="a client's mean rest, in seconds"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log", type=Path, default=PROJECT / "target/faults.log")
    Jar.add_flags(parser)
    flags = parser.parse_args()
    jar = Jar.from_flags(flags)
    command = Jar(jar.path, [*jar.jvm_options, *JVM_OPTIONS]).command()
    flags.log.write_text("")
    books, ports = Books(), (free_port(), free_port())
    with (
        scratch_directory() as scratch,
        start_cluster(scratch, {}) as cluster,
        ExitStack() as restarted,
    ):
        create_schema(cluster)
        create_tenants(cluster)
        havoc = Havoc(cluster, scratch, ports, flags.seed, restarted)
        with Daemon([*command, "--config", havoc.config], flags.log) as carpool:
            carpool.wait_for_port(ports[0])
            _exercise(Run(flags, cluster, carpool, *ports, books), havoc)
        books.audit(cluster)
    log = flags.log.read_text(errors="replace")
    books.problems += re.findall(r"^.*(?: ERROR |Exception).*$", log, re.MULTILINE)[:5]
    print(f"{len(books.acknowledged)} transfers acknowledged")
    for event, count in sorted(books.events.items()):
        print(f"{count} {event}")
    for problem in books.problems:
        print(f"problem: {problem}", file=sys.stderr)
    return 1 if books.problems else 0
