"""Runs each client directly and through Carpool, and compares what it prints."""

import argparse
import difflib
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.carpool import Jar, shared_reads, start_carpool
from harness.cluster import Cluster, start_cluster
from harness.compat.clients import CLIENTS, Client, install
from harness.compat.traffic import traffic
from harness.process import PROJECT, Exit, Failure, call, scratch_directory
from harness.report import table

_POOL_SIZE = 5
_READERS = 8
_READS = 500
_TIMEOUT_SECONDS = 90
_SAME = "same"
_ITEMS = f"""CREATE TABLE item (id int PRIMARY KEY, name text, price int NOT NULL);
    INSERT INTO item SELECT n, 'item ' || n, n * 3 FROM generate_series(1, {_READS}) n"""
_SUM_OF_READS = _READERS * sum(n * 3 for n in range(1, _READS + 1))


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    port: int
    http_port: int | None
    """None when `port` is PostgreSQL's own."""
    output: Path

    def _database(self, name: str, port: int) -> dict[str, str]:
        self.cluster.sql(f'CREATE DATABASE "{name}"')
        self.cluster.sql(_ITEMS, name)
        return self.cluster.env(port, name) | {"READERS": str(_READERS), "READS": str(_READS)}

    def _run(self, client: Client, mode: str, env: Mapping[str, str]) -> str:
        argv = [*client.command(install(client.language)), mode]
        with tempfile.TemporaryDirectory() as directory:
            try:
                return call(argv, env=env, timeout=_TIMEOUT_SECONDS, cwd=Path(directory))
            except Exit as failure:
                (self.output / f"{client.name}.{mode}.log").write_text(failure.output)
                raise

    def check(self, client: Client) -> str:
        direct = self._database(f"{client.name}_direct", self.cluster.port)
        try:
            wanted = self._run(client, "check", direct)
        except Failure as failure:
            raise Failure(f"even directly, {failure}") from None
        (self.output / f"{client.name}.txt").write_text(wanted)
        env = self._database(f"{client.name}_pooled", self.port)
        with traffic(self.cluster, env, _POOL_SIZE + 1, self.output):
            got = self._run(client, "check", env)
        if got != wanted:
            diff = difflib.unified_diff(wanted.splitlines(True), got.splitlines(True))
            (self.output / f"{client.name}.diff").write_text("".join(diff))
            raise Failure(f"the output differs: see {client.name}.diff")
        return _SAME

    def sharing(self, client: Client) -> str:
        """Runs with no other traffic, so that the counter is this client's alone."""
        env = self._database(f"{client.name}_reads", self.port)
        before = shared_reads(self.http_port) if self.http_port else 0
        if (got := self._run(client, "reads", env).strip()) != str(_SUM_OF_READS):
            raise Failure(f"concurrent reads summed to {got[:80]}, not {_SUM_OF_READS}")
        if not self.http_port:
            return ""
        return f"{(shared_reads(self.http_port) - before) / (_READERS * _READS):.0%}"


def _row(bench: Bench, client: Client) -> list[str]:
    version = result = shared = ""
    try:
        version = client.version(install(client.language))
        result = bench.check(client)
        shared = bench.sharing(client) if client.reads else ""
    except (Failure, OSError) as failure:
        result = str(failure)
    print(f"{client.name}: {result}", flush=True)
    return [client.name, version, result, shared]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [client.name for client in CLIENTS]
    parser.add_argument("clients", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--direct", action="store_true", help="leave Carpool out, to test the test")
    parser.add_argument("--output", type=Path, default=PROJECT / "target/compat")
    Jar.add_flags(parser)
    flags = parser.parse_args()
    if unknown := set(flags.clients) - set(names):
        parser.error(f"unknown client: {', '.join(sorted(unknown))}")
    clients = [client for client in CLIENTS if client.name in (flags.clients or names)]
    jar = None if flags.direct else Jar.from_flags(flags)
    flags.output.mkdir(parents=True, exist_ok=True)
    for client in clients:
        for stale in flags.output.glob(f"{client.name}.*"):
            stale.unlink()
    with (
        scratch_directory() as scratch,
        start_cluster(scratch, {"max_connections": 500}) as cluster,
        ExitStack() as stack,
    ):
        os.environ["PATH"] = f"{cluster.bin}:{os.environ['PATH']}"
        bench = Bench(cluster, cluster.port, None, flags.output)
        if jar:
            settings = {"poolers": 1, "max_pool_size": _POOL_SIZE}
            ports = stack.enter_context(start_carpool(jar, cluster.port, settings, flags.output))
            bench = Bench(cluster, *ports, flags.output)
        rows = [_row(bench, client) for client in clients]
    report = table([["client", "version", "beside a direct connection", "reads shared"], *rows])
    (flags.output / "results.md").write_text(report)
    passed = sum(result == _SAME for _, _, result, _ in rows)
    print(
        f"\n{report}\nDetails are in {flags.output}\n{passed} passed, {len(rows) - passed} failed"
    )
    return int(passed < len(rows))
