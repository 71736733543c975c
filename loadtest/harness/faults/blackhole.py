"""A server that vanishes with no reset must be noticed, with and without bytes in flight."""

import argparse
import ctypes
import time
from contextlib import ExitStack, closing

from harness.carpool import Jar, start_carpool
from harness.cluster import start_cluster
from harness.faults.bank import USERS, Session, create_schema, write_userlist
from harness.process import Failure, call, scratch_directory
from harness.wire import query

CLONE_NEWNET = 0x40000000
PATIENCE_SECONDS = 45


def _leave_the_network() -> None:
    """From here on, this process and its children have a loopback and a firewall of their own."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        raise Failure("cannot create a network namespace: run this as root")
    call(["ip", "link", "set", "lo", "up"])


def _expect_loss(name: str, session: Session, since: float) -> None:
    try:
        session.answer()
    except Failure as failure:
        if "connection to PostgreSQL was lost" not in str(failure):
            raise
        print(f"{name}: told within {time.monotonic() - since:.0f} s")
    else:
        raise Failure(f"{name} was answered, though the server is cut off")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Jar.add_flags(parser)
    jar = Jar.from_flags(parser.parse_args())
    _leave_the_network()
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_directory())
        cluster = stack.enter_context(start_cluster(scratch, {}))
        create_schema(cluster)
        settings = {"auth_type": "md5", "auth_file": str(write_userlist(scratch, cluster))}
        port, _ = stack.enter_context(start_carpool(jar, cluster.port, settings, scratch))
        quiet, sending, idle = sessions = [
            stack.enter_context(closing(Session(port, cluster.password, number * len(USERS))))
            for number in range(3)
        ]
        for session in sessions:
            session.socket.settimeout(PATIENCE_SECONDS)
        idle.set_up()
        quiet.ask("BEGIN; SELECT 1")
        sending.ask("BEGIN; DELETE FROM ledger")
        rules = f"""table inet hole {{ chain input {{ type filter hook input priority 0;
            tcp dport {cluster.port} drop; tcp sport {cluster.port} drop; }}; }}"""
        call(["nft", "-f", "-"], stdin=rules)
        since = time.monotonic()
        sending.send(query("COMMIT"))
        _expect_loss("an idle transaction", quiet, since)
        _expect_loss("a COMMIT in flight", sending, since)
        call(["nft", "delete", "table", "inet", "hole"])
        idle.check_identity()
        print("an idle client: undisturbed")
    return 0
