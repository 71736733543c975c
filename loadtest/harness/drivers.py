"""Workloads that pgbench cannot express. Each one checks the answers that it gets."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import carpool, wire
from harness.pgbench import Pgbench
from harness.process import Failure
from harness.site import MAIN, pool_name
from harness.wire import Connection
from harness.workload import CPU, RSS, Run, Sample, sample

_CONSOLE = "pgbouncer"
_ROW = b"x" * 99 + b"\n"
_ROWS_PER_MB = 10_000


def _repeat(run: Run, step: Callable[[], object], operations: int = 1) -> Sample:
    """Times `step`, which does that many operations, for the length of the run."""
    latencies: list[float] = []
    cpu, start = run.pooler.cpu_seconds(), time.monotonic()
    while (now := time.monotonic()) < start + run.seconds:
        step()
        latencies.append(time.monotonic() - now)
    used = run.pooler.cpu_seconds() - cpu
    figures = sample(len(latencies) * operations, now - start, latencies, used)
    # Taken here, while the workload's clients are still connected.
    return figures | ({RSS: run.pooler.resident_mb()} if run.pooler.daemons else {})


def _check(got: object, wanted: object) -> None:
    if got != wanted:
        raise Failure(f"wrong answer: {got!r} in place of {wanted!r}")


def _connect_all(run: Run, stack: ExitStack, routes: Iterable[str]) -> list[Connection]:
    return [stack.enter_context(run.connect(route)) for route in routes]


def _idle_clients(run: Run, stack: ExitStack, count: int) -> None:
    for client in _connect_all(run, stack, [MAIN] * count):
        _check(client.ask("SELECT 1"), "1")


def _ask_all(clients: Sequence[Connection], sql: str) -> list[str]:
    request = wire.query(sql)
    for client in clients:
        client.send(request)
    return [client.answer() for client in clients]


def with_slow_query(load: Pgbench, sql: str, run: Run) -> Sample:
    """Runs pgbench while one more client sends `sql` once a second."""
    finished = threading.Event()

    def ask_slowly() -> None:
        with run.connect() as client:
            due = time.monotonic() + 0.3
            while not finished.wait(max(0, due - time.monotonic())):
                client.ask(sql)
                due += 1

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ask_slowly)
        try:
            figures = load(run)
        finally:
            finished.set()
        slow.result()
    return figures


def beside_noisy_tenant(count: int, run: Run) -> Sample:
    """Times one client's SELECT 1 while that many of another tenant's run 50 ms queries."""
    finished, request = threading.Event(), wire.query("SELECT pg_sleep(0.05)")

    def crowd() -> float:
        start, answers, turns = time.monotonic(), 0, itertools.cycle(noisy)
        while not finished.is_set():
            client = next(turns)
            client.answer()
            client.send(request)
            answers += 1
        rate = answers / (time.monotonic() - start)
        for client in noisy:
            client.answer()
        return rate

    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        quiet, *noisy = _connect_all(run, stack, [MAIN] * (count + 1))
        quiet.ask("SET application_name = quiet")
        for client in noisy:
            client.send(request)
        crowding = pool.submit(crowd)
        try:
            figures = _repeat(run, lambda: _check(quiet.ask("SELECT 1"), "1"))
        finally:
            finished.set()
        # Nearly all of the pooler's work was for the others.
        figures.pop(CPU, None)
        return figures | {"noisy queries/s": crowding.result()}


def start_up(load: Pgbench, run: Run) -> Sample:
    """The time from starting a process to its first answer, then its first seconds of load."""
    with run.connect() as client:
        _check(client.ask("SELECT 1"), "1")
    elapsed = time.monotonic() - run.pooler.started
    return load(run) | {"start-up ms": elapsed * 1e3}


def idle(count: int, run: Run) -> Sample:
    cpu, start = run.pooler.cpu_seconds(), time.monotonic()
    with ExitStack() as stack:
        _idle_clients(run, stack, count)
        figures = sample(count, time.monotonic() - start, [], run.pooler.cpu_seconds() - cpu)
        return figures | {RSS: run.pooler.resident_mb()}


def copy_in(megabytes: int, run: Run) -> Sample:
    one_mb = wire.message(b"d", _ROW * 100) * (_ROWS_PER_MB // 100)

    def step() -> None:
        client.send(wire.query("COPY sink FROM STDIN WHERE line IS NULL"))
        client.expect(b"G")
        for _ in range(megabytes):
            client.send(one_mb)
        client.send(wire.message(b"c"))
        _check(client.expect(b"C"), b"COPY 0\0")
        client.answer()

    with run.connect() as client:
        return _repeat(run, step, megabytes)


def copy_out(megabytes: int, run: Run) -> Sample:
    rows = megabytes * _ROWS_PER_MB
    select = f"SELECT repeat('x', {len(_ROW) - 1}) FROM (SELECT generate_series(1, {rows})) n"

    def step() -> None:
        client.send(wire.query(f"COPY ({select}) TO STDOUT"))
        client.expect(b"H")
        _check(client.drain() // len(wire.message(b"d", _ROW)), rows)

    with run.connect() as client:
        return _repeat(run, step, megabytes)


def prepared_statements(count: int, run: Run) -> Sample:
    numbers = itertools.cycle(range(count))

    def step() -> None:
        number = next(numbers)
        client.send(wire.execute(f"s{number}"))
        _check(client.answer(), str(number))

    with run.connect() as client:
        for n in range(count):
            client.send(wire.prepare(f"s{n}", f"SELECT {n} FROM pgbench_accounts WHERE aid = 1"))
            client.answer()
        return _repeat(run, step)


def pools(run: Run) -> Sample:
    count = run.setup.pools
    with ExitStack() as stack:
        clients = _connect_all(run, stack, map(pool_name, range(count)))

        def step() -> None:
            sql = "SELECT bid FROM pgbench_branches WHERE bid = 1"
            _check(set(_ask_all(clients, sql)), {"1"})

        step()
        return _repeat(run, step, count)


def tenants(count: int, run: Run) -> Sample:
    def step() -> None:
        for number, answer in enumerate(_ask_all(clients, "SELECT id FROM tenant")):
            _check(answer, str(number))

    with ExitStack() as stack:
        clients = _connect_all(run, stack, [MAIN] * count)
        for number, client in enumerate(clients):
            client.ask(f"SET search_path = tenant_{number}, public")
        return _repeat(run, step, count)


def fan_out(count: int, run: Run) -> Sample:
    payloads = itertools.count()

    def step() -> None:
        payload = next(payloads)
        sender.ask(f"NOTIFY news, '{payload}'")
        try:
            for listener in listeners:
                _check(listener.expect(b"A")[4:], f"news\0{payload}\0".encode())
        except TimeoutError:
            raise Failure("a notification did not arrive") from None

    with ExitStack() as stack:
        sender, *listeners = _connect_all(run, stack, [MAIN] * (count + 1))
        for listener in listeners:
            listener.ask("LISTEN news")
            listener.socket.settimeout(2)
        return _repeat(run, step, count)


def scrape(count: int, run: Run) -> Sample:
    """Carpool's /metrics against the console queries that PgBouncer's exporter sends."""
    with ExitStack() as stack:
        _idle_clients(run, stack, count)
        if run.pooler.target.is_carpool:
            return _repeat(run, stack.enter_context(carpool.scraper(run.pooler.place.http_port)))
        console = stack.enter_context(run.connect(_CONSOLE))
        views = ("LISTS", "STATS", "POOLS", "DATABASES")
        return _repeat(run, lambda: [console.ask(f"SHOW {view}") for view in views])


def reload(count: int, run: Run) -> Sample:
    """Every reload changes a setting, so that none can be skipped."""
    config = run.pooler.config
    assert config is not None
    original, timeouts = config.read_text(), itertools.cycle((121, 120))

    def step() -> None:
        edited = config.with_suffix(".new")
        edited.write_text(
            re.sub(r"(query_wait_timeout\D+)\d+", rf"\g<1>{next(timeouts)}", original)
        )
        edited.replace(config)
        console.ask("RELOAD")

    with ExitStack() as stack:
        _idle_clients(run, stack, count)
        console = stack.enter_context(run.connect(_CONSOLE))
        return _repeat(run, step)
