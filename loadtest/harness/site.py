"""What every benchmark runs against: the cluster, its roles, a certificate and a delayed route."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.cluster import Cluster, self_signed, start_cluster
from harness.process import PROJECT, Daemon, call, free_port

POOL_SIZE = 20
MAX_CLIENTS = 12_000
DELAY_MICROSECONDS = 1000
_ROUND_TRIPS = "round-trips"

# Logging in with SCRAM costs pgbench milliseconds a client, so only the login workloads use it.
MD5_USER = "bench"
SCRAM_USER = "bench_scram"

# The names that clients connect to. All but CATALOG are routes to the database MAIN.
MAIN = "bench"
DELAYED = "bench_delayed"
SESSION = "bench_session"
REPLICATED = "bench_replicated"
CATALOG = "catalog"

Login = Literal["md5", "scram", "password", "query"]


@dataclass(frozen=True)
class Setup:
    """What a workload needs of a pooler's configuration."""

    login: Login = "md5"
    loops: int = 1
    pools: int = 0
    standbys: int = 0

    @property
    def user(self) -> str:
        return MD5_USER if self.login == "md5" else SCRAM_USER


@dataclass(frozen=True)
class Route:
    port: int
    database: str = MAIN
    mode: str = "transaction"
    standby_ports: tuple[int, ...] = ()


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    scratch: Path
    delayed_port: int
    secrets: dict[str, str]
    """Each user's password as PostgreSQL stores it."""
    certificate: Path
    key: Path
    cleanup: ExitStack
    replicated_ports: tuple[int, ...]
    replicated: list[Daemon] = field(default_factory=list)
    """Another primary and its standbys, once a workload has needed them."""

    def routes(self, setup: Setup) -> dict[str, Route]:
        port = self.cluster.port
        primary, *standbys = self.replicated_ports[: 1 + setup.standbys]
        return {
            MAIN: Route(port),
            DELAYED: Route(self.delayed_port),
            SESSION: Route(port, mode="session"),
            CATALOG: Route(port, CATALOG),
            **({REPLICATED: Route(primary, standby_ports=tuple(standbys))} if standbys else {}),
            **{pool_name(number): Route(port) for number in range(setup.pools)},
        }

    def round_trips(self) -> int:
        """How many have been made to the server on the DELAYED route."""
        return int.from_bytes((self.scratch / _ROUND_TRIPS).read_bytes(), sys.byteorder)

    def userlist(self) -> str:
        return "".join(f'"{user}" "{secret}"\n' for user, secret in self.secrets.items())


def pool_name(number: int) -> str:
    return f"pool_{number}"


def _create_roles(cluster: Cluster) -> dict[str, str]:
    rows = cluster.sql(f"""
        CREATE ROLE {SCRAM_USER} LOGIN PASSWORD '{cluster.password}';
        SET password_encryption = md5;
        CREATE ROLE {MD5_USER} LOGIN PASSWORD '{cluster.password}' ROLE {SCRAM_USER};
        CREATE DATABASE {MAIN} OWNER {MD5_USER};
        CREATE DATABASE {CATALOG} OWNER {MD5_USER};
        SELECT usename, passwd FROM pg_shadow ORDER BY 1""")
    return dict(row.split("|") for row in rows.splitlines())


@contextmanager
def start_site(scratch: Path) -> Iterator[Site]:
    certificate, key = self_signed(scratch, "server")
    delay = scratch / "delay"
    call(["cc", "-O2", "-o", delay, PROJECT / "loadtest/delay.c"])
    settings = {
        "max_connections": 4000,
        "shared_buffers": "512MB",
        "ssl": "on",
        "ssl_cert_file": certificate,
        "ssl_key_file": key,
        # Background work would land on whichever target happened to be running.
        "autovacuum": "off",
        "checkpoint_timeout": "1d",
        "max_wal_size": "8GB",
        "synchronous_commit": "off",
        "max_parallel_workers_per_gather": 0,
        "jit": "off",
    }
    with start_cluster(scratch, settings) as cluster:
        port = free_port()
        argv = (delay, port, cluster.port, DELAY_MICROSECONDS, scratch / _ROUND_TRIPS)
        with Daemon(argv, scratch / "delay.log") as proxy, ExitStack() as cleanup:
            proxy.wait_for_port(port)
            roles, ports = _create_roles(cluster), tuple(free_port() for _ in range(3))
            yield Site(cluster, scratch, port, roles, certificate, key, cleanup, ports)
