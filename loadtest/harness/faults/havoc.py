"""The faults: terminated backends, frozen ones, restarts, crashes, reloads and greedy clients."""

import os
import random
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.carpool import config_file
from harness.cluster import Cluster, serve
from harness.faults.bank import write_userlist
from harness.faults.greed import Greed
from harness.process import call

POOLERS = 2
MAX_SERVER_CONNECTIONS = 12
FREEZE_SECONDS = 2
TELLERS = "FROM pg_stat_activity WHERE usename LIKE 'teller%'"


class Havoc:
    def __init__(
        self, cluster: Cluster, scratch: Path, ports: tuple[int, int], seed: int, stack: ExitStack
    ) -> None:
        self._cluster, self._scratch, self._ports, self._stack = cluster, scratch, ports, stack
        self._random = random.Random(seed)
        self._due: list[str] = []
        self.config = scratch / "carpool.yaml"
        self._userlist = write_userlist(scratch, cluster)
        self.configure()

    def configure(self, **settings: object) -> None:
        fixed = {
            "auth_type": "md5",
            "auth_file": str(self._userlist),
            "poolers": POOLERS,
            "max_server_connections": MAX_SERVER_CONNECTIONS,
            "server_connection_idle_timeout": 1,
        }
        draft = self.config.with_suffix(".new")
        draft.write_text(config_file(*self._ports, self._cluster.port, {**fixed, **settings}))
        draft.replace(self.config)

    def strike(self, greed: Greed) -> str:
        """Causes one fault and names it. Every kind comes up once in each shuffled round."""
        faults = {
            "terminations of all backends": lambda: self._terminate(1),
            "terminations of some backends": lambda: self._terminate(0.3),
            "restarts": lambda: self._restart("fast"),
            "crashes": lambda: self._restart("immediate"),
            "reloads": self._reload,
            "frozen backends": self._freeze,
            "hoarders of statements": greed.hoard_statements,
            "crowds with large requests": greed.send_large_requests,
            "crowds that read nothing": greed.leave_answers_unread,
        }
        self._due = self._due or self._random.sample(list(faults), len(faults))
        name = self._due.pop()
        faults[name]()
        return name

    def _terminate(self, share: float) -> None:
        self._cluster.sql(f"SELECT pg_terminate_backend(pid) {TELLERS} AND random() < {share}")

    def _freeze(self) -> None:
        for pid in self._cluster.sql(f"SELECT pid {TELLERS} ORDER BY random() LIMIT 1").split():
            # A descriptor cannot come to name another process, as an ID can.
            with suppress(ProcessLookupError), ExitStack() as stack:
                backend = os.pidfd_open(int(pid))
                stack.callback(os.close, backend)
                signal.pidfd_send_signal(backend, signal.SIGSTOP)
                stack.callback(signal.pidfd_send_signal, backend, signal.SIGCONT)
                time.sleep(FREEZE_SECONDS)

    def _restart(self, mode: str) -> None:
        data = self._scratch / "data"
        call([self._cluster.bin / "pg_ctl", "stop", "-D", data, "-m", mode], unprivileged=True)
        self._stack.close()
        self._stack.enter_context(serve(self._cluster, data, {}))

    def _reload(self) -> None:
        self.configure(
            max_pool_size=self._random.randint(2, 10),
            min_pool_size=self._random.randint(0, 2),
            server_lifetime=self._random.choice([2, 3600]),
            max_prepared_statements=self._random.choice([1, 1000]),
        )
