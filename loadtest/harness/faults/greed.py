"""Clients that try to fill Carpool's memory. They may be refused; nobody else may notice."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import closing

from harness.faults.bank import Books, Session, is_lost_connection
from harness.process import Failure
from harness.wire import prepare, query

_REFUSED = re.compile("out of memory: Carpool")
_CROWD = 60
_MEGABYTE = "x" * 1_000_000


class Greed:
    """Each kind runs in the background and ends by itself. One runs at a time."""

    def __init__(self, port: int, password: str, books: Books) -> None:
        self._port, self._password, self._books = port, password, books
        self._threads: list[threading.Thread] = []

    def hoard_statements(self) -> None:
        self._start(1, _hoard)

    def send_large_requests(self) -> None:
        self._start(_CROWD, _send_large)

    def leave_answers_unread(self) -> None:
        self._start(4, _ignore_answers)

    def wait(self) -> None:
        for thread in self._threads:
            thread.join()

    def _start(self, clients: int, work: Callable[[Session], None]) -> None:
        self.wait()
        self._threads = [threading.Thread(target=self._run, args=(n, work)) for n in range(clients)]
        for thread in self._threads:
            thread.start()

    def _run(self, number: int, work: Callable[[Session], None]) -> None:
        try:
            with closing(Session(self._port, self._password, number)) as session:
                work(session)
        except (Failure, OSError) as failure:
            if _REFUSED.search(str(failure)):
                self._books.events["greedy clients refused"] += 1
            elif not is_lost_connection(failure):
                self._books.problems.append(f"a greedy client: {failure}")


def _hoard(session: Session) -> None:
    for number in range(500):
        session.send(prepare(f"s{number}", f"SELECT {number} /* {_MEGABYTE} */"))
        session.answer()
    raise Failure("held 500 MB of statements, and was not refused")


def _send_large(session: Session) -> None:
    if session.ask(f"SELECT length('{_MEGABYTE}')") != str(len(_MEGABYTE)):
        raise Failure("a large request got a wrong answer")


def _ignore_answers(session: Session) -> None:
    session.send(query("SELECT repeat('x', 1000000)") * 200)
    time.sleep(1)
