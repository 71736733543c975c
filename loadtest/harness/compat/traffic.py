"""Other clients on the same pool, so that a tested client's transactions change connection."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import Cluster
from harness.process import Daemon, Failure, call

_LONGEST_SECONDS = 3600
_PROBES = 200

# It touches no table and holds no snapshot while it sleeps, so tests cannot observe it.
_SCRIPT = """\\set pause random(500, 4000)
BEGIN;
SELECT 1;
\\sleep :pause us
COMMIT;
SELECT :pause;
\\sleep :pause us
"""


@contextmanager
def traffic(cluster: Cluster, env: Mapping[str, str], clients: int, output: Path) -> Iterator[None]:
    """Raises Failure at the end if the traffic met an error."""
    script, log = output / "traffic.sql", output / "traffic.log"
    script.write_text(_SCRIPT)
    log.write_text("")
    options = f"--no-vacuum -c {clients} -j {clients} -T {_LONGEST_SECONDS}".split()
    with Daemon([cluster.bin / "pgbench", *options, "-f", script], log, env=env) as pgbench:
        yield
        pgbench.check_alive()
        if errors := [line for line in log.read_text().splitlines() if "error" in line]:
            raise Failure(f"the background traffic failed: {errors[0]}")


def backends_seen(cluster: Cluster, env: Mapping[str, str]) -> int:
    """How many server connections one client's run of transactions lands on."""
    # The bare call would give the ID that the client got at login.
    script = "SELECT pg_backend_pid() + 0;\n\\! sleep 0.005\n" * _PROBES
    return len(set(call([cluster.bin / "psql", "-XAt"], env=env, stdin=script).splitlines()))
