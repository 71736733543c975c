"""Real clients with their default settings, as a load.

A client connects by libpq's variables, and has THREADS threads make requests for random keys from 1
to KEYS. For each line on its input it prints how many have been answered. It exits at the end of
its input, or at a wrong answer.
"""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass

from harness.compat.clients import Command, install, java_command, python_command
from harness.pgbench import SCALE
from harness.process import Failure, last_lines
from harness.site import DELAYED
from harness.workload import OPERATIONS, TRIPS, Run, Sample, sample

_START_SECONDS = 30
_WARM_UP_SECONDS = 2


@dataclass(frozen=True)
class Framework:
    name: str
    title: str
    language: str
    command: Command
    threads: int
    """The default size of its own pool."""
    keys: int = SCALE * 100_000

    def measure(self, route: str, run: Run) -> Sample:
        site = run.pooler.site
        env = site.cluster.env(*run.pooler.address(run.setup, route), run.setup.user)
        env |= {"THREADS": str(self.threads), "KEYS": str(self.keys)}
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(
                self.command(install(self.language)),
                env={**os.environ, **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            ) as client,
        ):
            try:
                return _time(client, run, route == DELAYED)
            except (BrokenPipeError, ValueError):
                log.seek(0)
                raise Failure(f"{self.name} failed: {last_lines(log.read())}") from None
            finally:
                client.kill()


def _time(client: subprocess.Popen[bytes], run: Run, counts_trips: bool) -> Sample:
    def totals() -> tuple[int, float, float, int]:
        assert client.stdin and client.stdout
        client.stdin.write(b"\n")
        requests = int(client.stdout.readline())
        return requests, time.monotonic(), run.pooler.cpu_seconds(), run.pooler.site.round_trips()

    deadline = time.monotonic() + _START_SECONDS
    while not totals()[0] and time.monotonic() < deadline:
        time.sleep(0.1)
    time.sleep(_WARM_UP_SECONDS)
    first = totals()
    time.sleep(run.seconds)
    last = totals()
    requests, seconds, cpu, trips = (b - a for a, b in zip(first, last, strict=True))
    if not requests:
        raise Failure("no request was answered")
    figures = sample(requests, seconds, [], cpu) | {OPERATIONS: last[0]}
    return figures | ({TRIPS: trips / requests} if counts_trips else {})


def _python(name: str, title: str, threads: int) -> Framework:
    return Framework(name.lower(), title, "python", python_command("busy.py", name), threads)


# The second compiler would still be at work, and on the same cores, when timing begins.
_SPRING = java_command("BusySpring", "-XX:TieredStopAtLevel=1")

FRAMEWORKS = [
    Framework("spring", "Spring's @Transactional on pgjdbc", "java", _SPRING, 10),
    _python("psycopg", "psycopg: a read and commit()", 4),
    _python("SQLAlchemy", "SQLAlchemy: Session.get", 5),
    Framework(
        "activerecord",
        "ActiveRecord: a search_path and find_by",
        "ruby",
        lambda home: ["ruby", f"{home}/busy.rb"],
        threads=5,
        keys=200,
    ),
]
