"""A throwaway PostgreSQL cluster on a free loopback port."""

import os
import secrets
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.process import HOST, Daemon, Failure, call, free_port, give_to_servers

SUPERUSER = "postgres"


def find_binaries() -> Path:
    """The directory of PostgreSQL's programs: PG_BIN, else the PATH's, else Debian's newest."""
    if named := os.environ.get("PG_BIN"):
        return Path(named)
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    if debian := sorted(Path("/usr/lib/postgresql").glob("[0-9][0-9]/bin/initdb")):
        return debian[-1].parent
    raise Failure("no PostgreSQL found: install it, or set PG_BIN to the directory of initdb")


@dataclass(frozen=True)
class Cluster:
    bin: Path
    port: int
    password: str
    """Every role's password."""

    def env(self, port: int, database: str, user: str = SUPERUSER) -> dict[str, str]:
        """libpq's variables for a connection to this cluster or to a pooler in front of it."""
        return {
            "PGHOST": HOST,
            "PGPORT": str(port),
            "PGDATABASE": database,
            "PGUSER": user,
            "PGPASSWORD": self.password,
        }

    def sql(self, script: str, database: str = "postgres") -> str:
        """Runs a psql script directly, as the superuser."""
        psql = [str(self.bin / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1"]
        return call(psql, env=self.env(self.port, database), stdin=script).strip()

    def version(self) -> str:
        return self.sql("SHOW server_version")


def self_signed(directory: Path, name: str) -> tuple[Path, Path]:
    """Makes a certificate for localhost, and a key that servers can read."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = "req -x509 -nodes -subj /CN=localhost -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    call(["openssl", *request.split(), "-out", certificate, "-keyout", key])
    give_to_servers(key)
    return certificate, key


@contextmanager
def start_cluster(scratch: Path, settings: Mapping[str, object]) -> Iterator[Cluster]:
    cluster = Cluster(find_binaries(), free_port(), secrets.token_hex(12))
    data, password_file = scratch / "data", scratch / "password"
    password_file.write_text(cluster.password)
    give_to_servers(password_file)
    options = f"--no-sync -U {SUPERUSER} -A scram-sha-256 -E UTF8 --locale=C".split()
    call([cluster.bin / "initdb", *options, "--pwfile", password_file, data], unprivileged=True)
    # The md5 method uses SCRAM for every role that has a SCRAM secret.
    rules = (f"host {database} all {HOST}/32 md5\n" for database in ("all", "replication"))
    (data / "pg_hba.conf").write_text("".join(rules))
    fixed = {"listen_addresses": HOST, "port": cluster.port, "unix_socket_directories": ""}
    with serve(cluster, data, {**fixed, "fsync": "off", **settings}):
        yield cluster


@contextmanager
def serve(cluster: Cluster, data: Path, settings: Mapping[str, object]) -> Iterator[Daemon]:
    """Runs a server on a data directory, with these settings added to its own."""
    with (data / "postgresql.conf").open("a") as conf:
        for key, value in settings.items():
            conf.write(f"{key} = '{value}'\n")
    with Daemon(
        [cluster.bin / "postgres", "-D", data],
        data.parent / "postgres.log",
        unprivileged=True,
        stop_signal=signal.SIGQUIT,
    ) as server:
        server.wait_until(cluster.version)
        yield server
