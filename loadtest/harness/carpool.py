"""The built jar: how to start it and what its counters say."""

import argparse
import http.client
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.process import HOST, PROJECT, Daemon, Failure, call, free_port

SHARED_READS = "carpool_shared_reads_total"
STANDBY_READS = "carpool_standby_reads_total"


@dataclass(frozen=True)
class Jar:
    path: Path
    jvm_options: list[str]

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--jar", type=Path, default=PROJECT / "target/carpool.jar")
        parser.add_argument(
            "--jvm-options", default="", metavar="TEXT", help="added after conf/jvm.options"
        )

    @staticmethod
    def from_flags(flags: argparse.Namespace) -> "Jar":
        if not flags.jar.is_file():
            raise Failure(f"{flags.jar} does not exist: run mvn package, or name it with --jar")
        return Jar(flags.jar.resolve(), [*documented_options(), *shlex.split(flags.jvm_options)])

    def command(self) -> list[str]:
        return [java(), *self.jvm_options, "-jar", str(self.path)]


def java() -> str:
    home = os.environ.get("JAVA_HOME")
    return f"{home}/bin/java" if home else "java"


@cache
def documented_options() -> list[str]:
    """conf/jvm.options, which is for Java 25. An older JVM refuses it, and runs with no flags."""
    release = int(re.findall(r"\d+", call([java(), "--version"]))[0])
    return [f"@{PROJECT}/conf/jvm.options"] if release >= 25 else []


def config_file(port: int, http_port: int, backend: int, settings: Mapping[str, object]) -> str:
    """JSON, which is also YAML."""
    addresses = {"backend": f"{HOST}:{backend}", "listen_port": port, "http_port": http_port}
    return json.dumps({**addresses, **settings}, indent=1)


@contextmanager
def scraper(http_port: int) -> Iterator[Callable[[], str]]:
    """Keeps its connection, as Prometheus does."""

    def fetch() -> str:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        if response.status != 200:
            raise Failure(f"/metrics answered {response.status}")
        return response.read().decode()

    with closing(http.client.HTTPConnection(HOST, http_port, timeout=30)) as connection:
        yield fetch


def scrape(http_port: int) -> str:
    with scraper(http_port) as fetch:
        return fetch()


def shared_reads(http_port: int) -> float:
    return total(http_port, SHARED_READS)


def total(http_port: int, counter: str) -> float:
    """A counter's sum over all pools."""
    series = (line for line in scrape(http_port).splitlines() if line.startswith(counter))
    return sum(float(line.rsplit(" ", 1)[1]) for line in series)


@contextmanager
def start_carpool(
    jar: Jar, backend: int, settings: Mapping[str, object], output: Path
) -> Iterator[tuple[int, int]]:
    """Runs Carpool with its config and log in `output`, and yields its port and HTTP port."""
    port, http_port, config = free_port(), free_port(), output / "carpool.yaml"
    config.write_text(config_file(port, http_port, backend, settings))
    with Daemon([*jar.command(), "--config", config], output / "carpool.log") as daemon:
        daemon.wait_for_port(port)
        daemon.wait_for_port(http_port)
        yield port, http_port
