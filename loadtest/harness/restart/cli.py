"""Replaces Carpool under four applications, and fails if any sees an error or loses a row."""

import argparse
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness.carpool import Jar, config_file, scrape
from harness.cluster import Cluster, start_cluster
from harness.compat.clients import install
from harness.process import PROJECT, Daemon, Failure, free_port, scratch_directory
from harness.restart.applications import APPLICATIONS, Outcome
from harness.restart.balancer import Balancer, start_balancer

_OUTPUT = PROJECT / "target/restart"
_REPLICAS = 2
_PRE_STOP_SECONDS = 1


class Replicas:
    """Starts Carpools with the same settings. They end with the stack at the latest."""

    def __init__(
        self, stack: ExitStack, jar: Jar, cluster: Cluster, settings: dict[str, object]
    ) -> None:
        self._stack, self._jar, self._cluster, self._settings = stack, jar, cluster, settings
        self._started = 0

    def start(self, port: int, http_port: int, *flags: str) -> Daemon:
        self._started += 1
        config = _OUTPUT / f"carpool-{self._started}.yaml"
        config.write_text(config_file(port, http_port, self._cluster.port, self._settings))
        log = config.with_suffix(".log")
        log.unlink(missing_ok=True)
        daemon = Daemon([*self._jar.command(), "--config", config, *flags], log)
        self._stack.enter_context(daemon).wait_until(partial(_has_started, log))
        scrape(http_port)
        return daemon


def _has_started(log: Path) -> None:
    """After a takeover, an open port says nothing about the new process."""
    if "is listening on" not in log.read_text():
        raise Failure("Carpool has not started")


def _rolling(replicas: Replicas, balancer: Balancer) -> tuple[int, Callable[[], list[Daemon]]]:
    """Gives the port for applications, and a rollout that returns the processes it replaced."""

    def add() -> tuple[int, Daemon]:
        port = free_port()
        daemon = replicas.start(port, free_port())
        balancer.endpoints = [*balancer.endpoints, port]
        return port, daemon

    def roll() -> list[Daemon]:
        # As a Deployment does, it goes on without waiting for a pod that terminates.
        for port, daemon in old.items():
            add()
            balancer.endpoints = [other for other in balancer.endpoints if other != port]
            time.sleep(_PRE_STOP_SECONDS)
            daemon.send(signal.SIGTERM)
        return list(old.values())

    old = dict(add() for _ in range(_REPLICAS))
    return balancer.port, roll


def _takeover(replicas: Replicas) -> tuple[int, Callable[[], list[Daemon]]]:
    """The same on one port, which is taken over twice."""
    port, http_port = free_port(), free_port()
    first = replicas.start(port, http_port)

    def take_over() -> list[Daemon]:
        second = replicas.start(port, http_port, "--takeover")
        time.sleep(_PRE_STOP_SECONDS)
        replicas.start(port, http_port, "--takeover")
        return [first, second]

    return port, take_over


def _stored(cluster: Cluster) -> dict[str, int]:
    rows = cluster.sql("SELECT name, count(*) FROM visit GROUP BY 1").splitlines()
    return {name: int(count) for name, count in (row.split("|") for row in rows)}


def _await_work(cluster: Cluster, names: list[str]) -> None:
    """Returns once each application has committed more."""
    before, deadline = _stored(cluster), time.monotonic() + 60
    while any(_stored(cluster).get(name, 0) < before.get(name, 0) + 100 for name in names):
        if time.monotonic() > deadline:
            raise Failure(f"an application commits nothing: see {_OUTPUT}")
        time.sleep(0.5)


def _report(outcomes: dict[str, Outcome], stored: dict[str, int]) -> bool:
    print("| application | committed | stored | errors |\n|---|--:|--:|--:|")
    for name, outcome in outcomes.items():
        print(f"| {name} | {outcome.committed:,} | {stored[name]:,} | {len(outcome.errors)} |")
    for name, outcome in outcomes.items():
        for error, count in Counter(outcome.errors).most_common(3):
            print(f"{name}, {count} times: {error}")
    return all(not each.errors and each.committed == stored[n] for n, each in outcomes.items())


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    Jar.add_flags(parser)
    parser.add_argument("--only", action="append", choices=[each.name for each in APPLICATIONS])
    parser.add_argument("--takeover", action="store_true", help="one port, and no balancer")
    parser.add_argument("--timeout", type=int, default=40, help="shutdown_timeout, in seconds")
    parser.add_argument(
        "--lifetime",
        type=int,
        default=30,
        help="of the pools' connections; 0 leaves their defaults, and HikariCP's least is 30",
    )
    parser.add_argument(
        "--rest", type=int, default=0, choices=range(10), help="seconds with no load in every ten"
    )
    return parser.parse_args()


def main() -> int:
    flags = _flags()
    jar = Jar.from_flags(flags)
    chosen = [each for each in APPLICATIONS if not flags.only or each.name in flags.only]
    for application in chosen:
        install(application.language)
    _OUTPUT.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_directory())
        cluster = stack.enter_context(start_cluster(scratch, {}))
        cluster.sql("CREATE TABLE visit (name text)")
        settings = {"shutdown_timeout": flags.timeout, "poolers": 1, "max_pool_size": 10}
        if flags.takeover:
            settings["takeover_dir"] = str(scratch)
        replicas = Replicas(stack, jar, cluster, settings)
        port, replace = (
            _takeover(replicas)
            if flags.takeover
            else _rolling(replicas, stack.enter_context(start_balancer()))
        )
        env = cluster.env(port, "postgres")
        env |= {"LIFETIME": str(flags.lifetime), "REST": str(flags.rest)}
        stops = {each.name: stack.enter_context(each.start(env, _OUTPUT)) for each in chosen}
        _await_work(cluster, list(stops))
        began = time.monotonic()
        for daemon in replace():
            daemon.wait_for_exit(flags.timeout + 10)
        print(f"The old processes had exited after {time.monotonic() - began:.0f} s.\n")
        _await_work(cluster, list(stops))
        outcomes = {name: stop() for name, stop in stops.items()}
        return 0 if _report(outcomes, _stored(cluster)) else 1
