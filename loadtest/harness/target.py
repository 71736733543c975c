"""A target is what clients connect to: a pooler, or PostgreSQL itself."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.process import Daemon, free_port, give_to_servers
from harness.site import Setup, Site
from harness.wire import Connection

DIRECT = "direct"
CARPOOL = "carpool"
PGBOUNCER = "pgbouncer"


@dataclass(frozen=True)
class Place:
    """Where one run of a pooler listens and keeps its files."""

    directory: Path
    port: int
    http_port: int


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    files: dict[str, str]
    """By name. The first is the main configuration."""
    copies: int = 1
    env: dict[str, str] = field(default_factory=dict)
    unprivileged: bool = False


@dataclass(frozen=True)
class Target:
    name: str
    launch: Callable[[Site, Setup, Place], Launch] | None
    """None for a direct connection."""

    @property
    def is_carpool(self) -> bool:
        return self.name.startswith(CARPOOL)

    def identity(self, site: Site, setup: Setup) -> str:
        """Equal for setups that one process can serve."""
        return repr((self.name, self.launch and self.launch(site, setup, Place(Path(), 0, 0))))

    @contextmanager
    def start(self, site: Site, setup: Setup) -> Iterator["Running"]:
        directory = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=site.scratch))
        give_to_servers(directory)
        place = Place(directory, free_port(), free_port())
        if self.launch is None:
            yield Running(self, site, place, [], None, time.monotonic())
            return
        launch = self.launch(site, setup, place)
        for name, text in launch.files.items():
            (directory / name).write_text(text)
            give_to_servers(directory / name)
        config, log = directory / next(iter(launch.files)), directory / "log"
        started = time.monotonic()
        with ExitStack() as stack:
            daemons = [
                stack.enter_context(
                    Daemon(launch.argv, log, env=launch.env, unprivileged=launch.unprivileged)
                )
                for _ in range(launch.copies)
            ]
            for daemon in daemons:
                daemon.wait_for_port(place.port)
            yield Running(self, site, place, daemons, config, started)


@dataclass(frozen=True)
class Running:
    target: Target
    site: Site
    place: Place
    daemons: list[Daemon]
    config: Path | None
    started: float

    def address(self, setup: Setup, route: str) -> tuple[int, str]:
        """The port and database name that reach a route."""
        if self.daemons:
            return self.place.port, route
        direct = self.site.routes(setup)[route]
        return direct.port, direct.database

    def connect(self, setup: Setup, route: str) -> closing[Connection]:
        port, database = self.address(setup, route)
        return closing(Connection(port, database, setup.user, self.site.cluster.password))

    def cpu_seconds(self) -> float:
        return sum(daemon.cpu_seconds() for daemon in self.daemons)

    def resident_mb(self) -> float:
        return sum(daemon.resident_mb() for daemon in self.daemons)
