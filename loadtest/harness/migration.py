"""Compares PgBouncer on each sample file with Carpool on its import, login by login."""

import argparse
import itertools
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.carpool import Jar
from harness.cluster import Cluster, self_signed, start_cluster
from harness.process import (
    PROJECT,
    Daemon,
    Exit,
    Failure,
    call,
    free_port,
    give_to_servers,
    scratch_directory,
)

_SAMPLES = PROJECT / "loadtest/migration/samples"
_PASSWORDS = {"ann": "hers", "bob": "his", "owner": "it's secret", "pooler": "lookup"}
_DATABASES = ("app", "other", "reports", "old app", "postgres", "pgbouncer")
_OPTIONS = "-c TimeZone=Asia/Tokyo -c search_path=elsewhere"
_REFUSED = "refused"
_FACTS = """
SELECT session_user, current_user, current_database(), current_setting('TimeZone'),
  current_setting('DateStyle'), current_setting('search_path'),
  current_setting('transaction_read_only'), current_setting('application_name'),
  current_setting('client_encoding'), inet_server_addr(), ssl
FROM pg_stat_ssl WHERE pid = pg_backend_pid()"""
_LOOKUP = """
CREATE FUNCTION lookup(text, OUT name text, OUT secret text) RETURNS SETOF record
SECURITY DEFINER LANGUAGE sql
AS 'SELECT usename::text, passwd FROM pg_shadow WHERE usename = $1 AND {}'"""


class Client(NamedTuple):
    user: str
    password: str
    database: str
    sslmode: str = "prefer"
    newest_tls: str = "TLSv1.3"
    options: str = ""
    in_transaction: bool = False


def _clients() -> Iterator[Client]:
    for user, database in itertools.product(_PASSWORDS, _DATABASES):
        yield Client(user, _PASSWORDS[user], database)
    for user, database in itertools.product(("ann", "bob"), _DATABASES[:4]):
        client = Client(user, _PASSWORDS[user], database)
        yield client._replace(sslmode="disable")
        if user == "ann":
            yield client._replace(password="wrong")
            yield client._replace(user="stranger")
            yield client._replace(sslmode="require", newest_tls="TLSv1.2")
            yield client._replace(in_transaction=True)
            yield client._replace(options=_OPTIONS)


def _outcome(cluster: Cluster, port: int, client: Client) -> str:
    env = cluster.env(port, client.database, client.user) | {
        "PGPASSWORD": client.password,
        "PGSSLMODE": client.sslmode,
        "PGSSLMAXPROTOCOLVERSION": client.newest_tls,
        "PGOPTIONS": client.options,
        "PGCONNECT_TIMEOUT": "10",
    }
    console = client.database == "pgbouncer"
    script = ["BEGIN"] * client.in_transaction + ["SHOW VERSION" if console else _FACTS]
    # An empty name keeps psql from sending its own.
    psql = [str(cluster.bin / "psql"), "-XAtqw", "-v", "ON_ERROR_STOP=1", "application_name=''"]
    try:
        answer = call([*psql, *(f"--command={sql}" for sql in script)], env=env, timeout=30)
    except Exit as error:
        if "timeout expired" in error.output:
            return "kept waiting"
        return _REFUSED if "connection to server at" in error.output else "failed after login"
    return "console" if console else answer.strip()


@contextmanager
def _site(directory: Path) -> Iterator[Cluster]:
    """A server with TLS and a trusting socket, and the files that the samples name."""
    certificate, key = self_signed(directory, "server")
    self_signed(directory, "pooler")
    (directory / "sockets").mkdir()
    give_to_servers(directory / "sockets")
    settings = {
        "ssl": "on",
        "ssl_cert_file": certificate,
        "ssl_key_file": key,
        "unix_socket_directories": directory / "sockets",
    }
    with start_cluster(directory, settings) as cluster:
        with (directory / "data/pg_hba.conf").open("a") as rules:
            rules.write("local all all trust\n")
        # Every name exists, as PgBouncer keeps a client of a missing database waiting.
        creations = (f'CREATE DATABASE "{name}";' for name in _DATABASES[:4])
        cluster.sql("SELECT pg_reload_conf();" + "".join(creations))
        for role, password in _PASSWORDS.items():
            cluster.sql(f"CREATE ROLE {role} LOGIN PASSWORD $${password}$$")
        cluster.sql("GRANT owner TO ann, bob")
        # They differ, so that it shows where auth_query ran.
        for database in _DATABASES[:5]:
            known = "usename <> $$ann$$" if database == "other" else "true"
            cluster.sql(_LOOKUP.format(known), database)
        for name, users in {"pooler.txt": ["pooler"], "userlist.txt": ["ann", "bob"]}.items():
            (directory / name).write_text("".join(f'"{u}" "{_PASSWORDS[u]}"\n' for u in users))
        yield cluster


def _compare(sample: str, pgbouncer: str, jar: Jar, cluster: Cluster, directory: Path) -> int:
    port = free_port()
    for source in _SAMPLES.iterdir():
        text = source.read_text()
        for name, value in {"DIR": directory, "PORT": port, "BACKEND": cluster.port}.items():
            text = text.replace(f"@{name}@", str(value))
        (directory / source.name).write_text(text)
    ini, yaml, log = (directory / f"{sample}.{ending}" for ending in ("ini", "yaml", "log"))
    yaml.write_text(call([*jar.command(), "import", "--password-dir", directory / sample, ini]))
    clients = list(_clients())

    def outcomes(daemon: Daemon) -> list[str]:
        with daemon, ThreadPoolExecutor(4) as threads:
            daemon.wait_for_port(port)
            return list(threads.map(partial(_outcome, cluster, port), clients))

    before = outcomes(Daemon([pgbouncer, ini], log, unprivileged=True))
    (directory / f".s.PGSQL.{port}").unlink(missing_ok=True)
    after = outcomes(Daemon([*jar.command(), "--config", yaml, "--http-port", 0], log))
    admitted = sum(outcome != _REFUSED for outcome in before)
    if admitted in (0, len(clients)):
        raise Failure(f"{sample} shows nothing: PgBouncer admitted {admitted} of {len(clients)}")
    differences = [row for row in zip(clients, before, after, strict=True) if row[1] != row[2]]
    print(f"{sample}: {len(clients)} logins, {admitted} admitted, {len(differences)} differ")
    for client, theirs, ours in differences:
        print(f"  {client}\n    PgBouncer: {theirs}\n    Carpool:   {ours}")
    return len(differences)


def main() -> int:
    samples = sorted(path.stem for path in _SAMPLES.glob("*.ini"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", metavar="SAMPLE", help=", ".join(samples))
    parser.add_argument("--pgbouncer", default="pgbouncer", metavar="PATH")
    Jar.add_flags(parser)
    flags = parser.parse_args()
    if unknown := set(flags.samples) - set(samples):
        parser.error(f"no such sample: {', '.join(unknown)}")
    pgbouncer = shutil.which(flags.pgbouncer)
    if pgbouncer is None:
        raise Failure("no PgBouncer found: put it on the PATH, or name it with --pgbouncer")
    jar = Jar.from_flags(flags)
    with scratch_directory() as directory, _site(directory) as cluster:
        differences = sum(
            _compare(sample, str(Path(pgbouncer).resolve()), jar, cluster, directory)
            for sample in flags.samples or samples
        )
    return 1 if differences else 0
