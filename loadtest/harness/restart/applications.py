"""Applications that use their client's own pool, and never retry.

One connects by libpq's variables, and sets nothing but a connection lifetime of LIFETIME seconds,
unless that is 0. Each of its THREADS threads commits transactions that add a row with NAME to
`visit`, 10 ms apart, and rests for the first REST seconds of every ten on the clock. It prints a
line for each error. At the end of its input it prints how many it has committed, and exits.
"""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.compat.clients import Command, install, java_command, python_command
from harness.process import Failure, last_lines


@dataclass(frozen=True)
class Outcome:
    committed: int
    errors: list[str]


@dataclass(frozen=True)
class Application:
    name: str
    language: str
    command: Command
    threads: int
    """The default size of its pool."""

    @contextmanager
    def start(self, env: Mapping[str, str], logs: Path) -> Iterator[Callable[[], Outcome]]:
        """Yields the way to stop it."""
        report, log = logs / f"{self.name}.out", logs / f"{self.name}.log"

        def stop() -> Outcome:
            process.communicate(timeout=60)
            if process.returncode != 0:
                raise Failure(f"{self.name} failed: {last_lines(log.read_text())}")
            *errors, committed = report.read_text().splitlines()
            return Outcome(int(committed), errors)

        with (
            report.open("w") as stdout,
            log.open("w") as stderr,
            subprocess.Popen(
                self.command(install(self.language)),
                env={**os.environ, **env, "NAME": self.name, "THREADS": str(self.threads)},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
            ) as process,
        ):
            try:
                yield stop
            finally:
                process.kill()


APPLICATIONS = [
    Application("HikariCP", "java", java_command("Visits", "-XX:TieredStopAtLevel=1"), 10),
    Application("pgx", "go", lambda at: [f"{at}/pgx", "visits"], 4),
    Application("node-postgres", "node", lambda at: ["node", f"{at}/visits.mjs"], 10),
    Application("SQLAlchemy", "python", python_command("visits.py"), 5),
]
