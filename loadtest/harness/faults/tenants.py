"""Clients that serve many tenants, and check that every statement ran for the right one."""

import random

from harness.cluster import Cluster
from harness.faults.bank import Session, Teller, same
from harness.wire import execute, prepare, query

TENANTS = 200
SCHEMAS = 8
_CROWD = 12
_READ = "SELECT concat(place, (SELECT body FROM note)) FROM home"
_STATEMENTS = {
    "read": _READ,
    "begin": "BEGIN",
    "commit": "COMMIT",
    "enter": "SELECT set_config('bank.tenant', $1, false)",
    "visit": "SELECT set_config('bank.tenant', $1, true)",
}


def create_tenants(cluster: Cluster) -> None:
    """Row-level security picks the note, and search_path the home."""
    tenant = "nullif(current_setting('bank.tenant', true), '')::int"
    homes = "".join(
        f"""CREATE SCHEMA s{n} CREATE TABLE home (place text);
        INSERT INTO s{n}.home VALUES ('home {n}, ');
        GRANT USAGE ON SCHEMA s{n} TO PUBLIC;
        GRANT SELECT ON s{n}.home TO PUBLIC;"""
        for n in range(SCHEMAS)
    )
    cluster.sql(f"""
        {homes}
        CREATE TABLE note AS
            SELECT n AS tenant, 'note ' || n AS body FROM generate_series(0, {TENANTS - 1}) n;
        ALTER TABLE note ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON note USING (tenant = {tenant});
        GRANT ALL ON note TO PUBLIC""")


class _Tenancy:
    """One session, and the tenant that it should have between transactions."""

    def __init__(self, session: Session, dice: random.Random) -> None:
        self.session, self._dice = session, dice
        self._tenant, self._schema = dice.randrange(TENANTS), dice.randrange(SCHEMAS)
        session.send(
            query(
                f"SET bank.client = ''; SET bank.tenant = {self._tenant};"
                f"SET search_path = s{self._schema}, public"
            )
            + b"".join(prepare(name, sql) for name, sql in _STATEMENTS.items())
        )
        for _ in range(1 + len(_STATEMENTS)):
            session.answer()

    def move(self) -> None:
        if self._dice.random() < 0.3:
            self._schema = self._dice.randrange(SCHEMAS)
            self.session.ask(f"SET search_path = s{self._schema}, public")
        else:
            self._tenant = self._dice.randrange(TENANTS)
            self._run(f"SET bank.tenant = {self._tenant}", "enter", self._tenant)

    def send_read(self) -> None:
        self.session.send(self._dice.choice([query(_READ), execute("read")]))

    def check_read(self) -> None:
        same(self.session.answer(), f"home {self._schema}, note {self._tenant}")

    def visit(self) -> None:
        """A transaction as another tenant, who must be gone after it."""
        guest, writes = self._dice.randrange(TENANTS), self._dice.random() < 0.2
        self._run("BEGIN" if writes else "BEGIN READ ONLY", "begin")
        self._run(f"SET LOCAL bank.tenant = {guest}", "visit", guest)
        for _ in range(self._dice.randrange(3)):
            self.send_read()
            same(self.session.answer(), f"home {self._schema}, note {guest}")
        if writes:
            same(self.session.ask("UPDATE note SET body = body RETURNING tenant"), str(guest))
        self._run(self._dice.choice(["COMMIT", "ROLLBACK"]), "commit")

    def _run(self, sql: str, name: str, *values: int) -> None:
        """Runs either the text or the prepared statement."""
        self.session.send(self._dice.choice([query(sql), execute(name, *values)]))
        self.session.answer()


class Landlord(Teller):
    """Drives a crowd of sessions, whose reads arrive together and so share batches."""

    def work(self, session: Session) -> None:
        others: list[Session] = []
        try:
            for _ in range(_CROWD - 1):
                others.append(self.connect())
            crowd = [_Tenancy(member, self.random) for member in [session, *others]]
            while not self.rest():
                self._round(crowd)
        finally:
            for other in others:
                other.close()

    def _round(self, crowd: list[_Tenancy]) -> None:
        self.random.choice(crowd).visit()
        for member in self.random.sample(crowd, 4):
            member.move()
        for member in crowd:
            member.send_read()
        for member in crowd:
            member.check_read()
        self.books.events["tenants' reads"] += len(crowd)
