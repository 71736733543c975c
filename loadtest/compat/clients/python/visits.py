"""SQLAlchemy through a restart. harness/restart/applications.py has the protocol."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import create_engine, text
from sqlalchemy.exc import SQLAlchemyError

THREADS, LIFETIME, REST = (int(os.environ[name]) for name in ("THREADS", "LIFETIME", "REST"))
engine = create_engine("postgresql+psycopg://", pool_recycle=LIFETIME or -1)
over = threading.Event()


def work() -> int:
    committed = 0
    while not over.wait(0.01):
        if time.time() % 10 < REST:
            continue
        try:
            with engine.begin() as connection:
                connection.execute(text("INSERT INTO visit VALUES (:n)"), {"n": os.environ["NAME"]})
            committed += 1
        except SQLAlchemyError as error:
            sys.stdout.write(f"{error!r}\n")
    return committed


with ThreadPoolExecutor(THREADS) as threads:
    counts = [threads.submit(work) for _ in range(THREADS)]
    sys.stdin.read()
    over.set()
print(sum(count.result() for count in counts))
