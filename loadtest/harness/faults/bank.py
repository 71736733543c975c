"""The workload: tellers who move money, and a record of what each was told."""

import itertools
import random
import re
import socket
import struct
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness.cluster import Cluster
from harness.process import Failure
from harness.wire import Connection, bind, execute, md5_secret, message, prepare, query

DATABASE = "postgres"
USERS = ("teller_a", "teller_b")
ACCOUNTS = 100
OPENING_BALANCE = 1000

_LOST = re.compile("terminating connection|connection to PostgreSQL was lost|server closed")


def create_schema(cluster: Cluster) -> None:
    """The ledger has no key, so that a write which ran twice is stored twice."""
    roles = "".join(f"CREATE ROLE {user} LOGIN PASSWORD '{cluster.password}';" for user in USERS)
    cluster.sql(f"""
        SET password_encryption = md5;
        {roles}
        CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
        INSERT INTO accounts SELECT generate_series(1, {ACCOUNTS}), {OPENING_BALANCE};
        CREATE TABLE ledger (id bigint, source int, target int, amount int);
        CREATE FUNCTION transfer(number bigint, source int, target int, amount int) RETURNS bigint
        LANGUAGE sql AS $$
            UPDATE accounts SET balance = balance - amount WHERE id = source;
            UPDATE accounts SET balance = balance + amount WHERE id = target;
            INSERT INTO ledger VALUES (number, source, target, amount) RETURNING id $$;
        GRANT ALL ON accounts, ledger TO PUBLIC""")


def write_userlist(scratch: Path, cluster: Cluster) -> Path:
    path = scratch / "userlist.txt"
    path.write_text("".join(f'"{u}" "{md5_secret(u, cluster.password)}"\n' for u in USERS))
    return path


@dataclass
class Books:
    """What the clients saw. A transfer in neither set has an unknown outcome."""

    numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    acknowledged: set[int] = field(default_factory=set)
    never_committed: set[int] = field(default_factory=set)
    events: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    def audit(self, cluster: Cluster) -> None:
        stored = Counter(map(int, cluster.sql("SELECT id FROM ledger").split()))
        unbalanced = cluster.sql(f"""
            SELECT id FROM accounts a WHERE balance <> {OPENING_BALANCE}
                + (SELECT coalesce(sum(amount), 0) FROM ledger WHERE target = a.id)
                - (SELECT coalesce(sum(amount), 0) FROM ledger WHERE source = a.id)""")
        findings = {
            "acknowledged transfers are missing": self.acknowledged - stored.keys(),
            "transfers are stored twice": {n for n, copies in stored.items() if copies > 1},
            "transfers are stored without a COMMIT": self.never_committed & stored.keys(),
            "accounts disagree with the ledger": set(map(int, unbalanced.split())),
        }
        for what, found in findings.items():
            if found:
                self.problems.append(f"{len(found)} {what}, such as {min(found)}")
        if not self.acknowledged:
            self.problems.append("no transfer was acknowledged")


class Session(Connection):
    """A client with a setting and prepared statements of its own, which must outlive faults."""

    def __init__(self, port: int, password: str, number: int) -> None:
        super().__init__(port, DATABASE, USERS[number % len(USERS)], password)
        self.name = f"client {number}"
        self.ready = False

    def set_up(self) -> None:
        # All but the greedy define the same settings, or few could use each other's backends.
        self.ask(f"SET bank.client = '{self.name}'; SET bank.tenant = ''")
        for name, sql in [
            ("whoami", "SELECT current_setting('bank.client')"),
            ("pay", "SELECT transfer($1, $2, $3, $4)"),
        ]:
            self.send(prepare(name, sql))
            self.answer()
        self.ready = True

    def check_identity(self) -> None:
        self.send(execute("whoami"))
        same(self.answer(), self.name)


class Teller(threading.Thread):
    """Reconnects whenever its connection is lost. Any other error is a problem."""

    def __init__(
        self, port: int, password: str, books: Books, seed: int, pause: float, stop: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self._port, self._password, self.books, self._seed = port, password, books, seed
        self._pause, self._stopping = pause, stop
        self.random = random.Random(seed)

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                session = self.connect()
            except (Failure, OSError) as failure:
                self.books.problems.append(f"a login failed: {failure}")
                return
            try:
                self.work(session)
            except (Failure, OSError) as failure:
                if not is_lost_connection(failure):
                    self.books.problems.append(f"{session.name}: {failure}")
                    return
                self.books.events["connections lost"] += 1
            finally:
                session.close()

    def connect(self) -> Session:
        return Session(self._port, self._password, self._seed)

    def rest(self) -> bool:
        """Says whether it is time to stop."""
        return self._stopping.wait(self.random.uniform(0, 2 * self._pause))

    def work(self, session: Session) -> None:
        session.set_up()
        actions = [self._transaction, self._call, self._read, Session.check_identity]
        while not self.rest():
            if self.random.random() < 0.01:
                self._vanish(session)
                return
            self.random.choice(actions)(session)

    def _new_transfer(self) -> tuple[int, int, int, int]:
        # Rows are locked in order, so that no deadlock adds errors of its own.
        source, target = sorted(self.random.sample(range(1, ACCOUNTS + 1), 2))
        return next(self.books.numbers), source, target, self.random.randint(-50, 50)

    def _begin_transfer(self, session: Session) -> int:
        number, source, target, amount = transfer = self._new_transfer()
        self.books.never_committed.add(number)
        session.ask("BEGIN")
        if self.random.random() < 0.3:
            # It looks like a transaction that only reads, whose COMMIT may be answered early.
            same(session.ask(f"SELECT transfer{transfer}"), str(number))
            return number
        session.ask(f"UPDATE accounts SET balance = balance - {amount} WHERE id = {source}")
        session.ask(f"UPDATE accounts SET balance = balance + {amount} WHERE id = {target}")
        session.ask(f"INSERT INTO ledger VALUES {transfer}")
        return number

    def _transaction(self, session: Session) -> None:
        number = self._begin_transfer(session)
        self._stopping.wait(self.random.uniform(0, self._pause))
        self.books.never_committed.remove(number)
        session.send(query("COMMIT"))
        same(session.expect(b"C").decode(), "COMMIT\0")
        self.books.acknowledged.add(number)
        session.answer()

    def _call(self, session: Session) -> None:
        """A write that looks like a read, which a pooler must not repeat."""
        transfer = self._new_transfer()
        simple = self.random.random() < 0.5
        session.send(query(f"SELECT transfer{transfer}") if simple else execute("pay", *transfer))
        same(session.answer(), str(transfer[0]))
        self.books.acknowledged.add(transfer[0])

    def _read(self, session: Session) -> None:
        salt = self.random.randrange(10**9)
        begin = self.random.choice(["", "", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"])
        if begin:
            session.ask(begin)
        total = session.ask(f"SELECT sum(balance) + {salt} FROM accounts")
        if begin:
            session.ask("COMMIT")
        same(total, str(ACCOUNTS * OPENING_BALANCE + salt))
        self.books.events["reads"] += 1

    def _vanish(self, session: Session) -> None:
        """Leaves with no Terminate, at an awkward moment."""
        match self.random.randrange(5):
            case 0:
                self._begin_transfer(session)
            case 1:
                session.send(query("SELECT pg_sleep(60)"))
            case 2:
                transfer = self._new_transfer()
                self.books.never_committed.add(transfer[0])
                session.send(bind("pay", *transfer) + message(b"E", bytes(5)) + message(b"H"))
                session.expect(b"C")
            case 3:
                session.send(query("BEGIN") + query("SELECT count(*) FROM accounts"))
                session.expect(b"D")
                session.send(query("COMMIT"))
            case _:
                session.send(query("SELECT repeat('x', 1000) FROM generate_series(1, 20000)"))
                session.expect(b"D")
        if self.random.random() < 0.5:
            session.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.books.events["clients vanished"] += 1


def is_lost_connection(failure: Exception) -> bool:
    return isinstance(failure, ConnectionError) or bool(_LOST.search(str(failure)))


def same(found: str, wanted: str) -> None:
    if found != wanted:
        raise Failure(f"was answered {found!r}, not {wanted!r}")
