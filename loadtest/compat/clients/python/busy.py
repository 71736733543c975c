"""psycopg or SQLAlchemy under load. harness/frameworks.py has the protocol."""

import os
import random
import sys
import threading
from collections.abc import Callable

import psycopg
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine("postgresql+psycopg://")
done = [0] * int(os.environ["THREADS"])


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "pgbench_accounts"
    aid: Mapped[int] = mapped_column(primary_key=True)
    abalance: Mapped[int]


def with_psycopg() -> Callable[[int], int]:
    connection = psycopg.connect()

    def find(key: int) -> int:
        sql = "SELECT aid, abalance FROM pgbench_accounts WHERE aid = %s"
        row = connection.execute(sql, [key]).fetchone()
        connection.commit()
        return row[0]

    return find


def with_sqlalchemy() -> Callable[[int], int]:
    def find(key: int) -> int:
        with Session(engine) as session:
            return session.get_one(Account, key).aid

    return find


def work(thread: int) -> None:
    find = {"psycopg": with_psycopg, "SQLAlchemy": with_sqlalchemy}[sys.argv[1]]()
    keys = int(os.environ["KEYS"])
    while True:
        key = random.randint(1, keys)
        if find(key) != key:
            raise ValueError("wrong answer")
        done[thread] += 1


def fail(thread: threading.ExceptHookArgs) -> None:
    print(repr(thread.exc_value), file=sys.stderr, flush=True)
    os._exit(1)


threading.excepthook = fail
for number in range(len(done)):
    threading.Thread(target=work, args=[number], daemon=True).start()
for _ in sys.stdin:
    print(sum(done), flush=True)
os._exit(0)
