"""Every workload, by group."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from harness import datasets, drivers
from harness.frameworks import FRAMEWORKS
from harness.pgbench import SCALE, Pgbench
from harness.site import CATALOG, DELAYED, MAIN, REPLICATED, SESSION, Login, Setup
from harness.standbys import OnStandbys, replicated
from harness.workload import Run, Sample, Workload

UNSHARED = "carpool-unshared"
IO_URING = "carpool-io_uring"
STANDBYS = "carpool-standbys"

_ACCOUNT = f"\\set aid random(1, {SCALE * 100_000})\n"
_READ = "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
_SELECT = Pgbench("select-only")
_TIDY = "TRUNCATE pgbench_history; VACUUM pgbench_branches, pgbench_tellers"
_TPCB = Pgbench("tpcb-like", logged=1, before=_TIDY)
_LOGIN = Pgbench("select-only", 8, reconnect=True, thread_each=True, logged=1)
_MOST_DIRECT_CLIENTS = 300

WARM_UP = [
    *(replace(_SELECT, protocol=protocol) for protocol in ("simple", "extended", "prepared")),
    _TPCB,
]


def _rows(kilobytes: int) -> str:
    """About that much in rows of 120 bytes."""
    return f"SELECT * FROM pgbench_accounts WHERE aid <= {kilobytes * 1000 // 120};"


def _transaction(*statements: str) -> str:
    return f"BEGIN;\n{''.join(statements)}COMMIT;"


def _applications() -> Iterator[Workload]:
    """The shapes that frameworks send."""
    tenant = (
        f"\\set t random(0, {datasets.NOTE_TENANTS - 1})\n"
        f"\\set n :t + {datasets.NOTE_TENANTS} * random(0, {datasets.NOTES_EACH - 1})\n"
    )
    enter = "SELECT set_config('app.tenant', :t::text, {});\n".format
    note = "SELECT body FROM note WHERE id = :n;\n"
    three = f"{_ACCOUNT}\\set t random(1, {SCALE * 10})\n\\set b random(1, {SCALE})\n"
    three += _transaction(
        _READ,
        "SELECT tbalance FROM pgbench_tellers WHERE tid = :t;\n",
        "SELECT bbalance FROM pgbench_branches WHERE bid = :b;\n",
    )
    write = f"\\set p random(1, {datasets.PROFILES})\n"
    write += _transaction("UPDATE profile SET visits = visits + 1 WHERE id = :p;\n")
    shapes = {
        "one-read": ("A read in a transaction", _ACCOUNT + _transaction(_READ)),
        "three-reads": ("Three reads in a transaction", three),
        "one-write": ("A write with a trigger", write),
        "function": ("A read through a function", f"{_ACCOUNT}SELECT balance_of(:aid);"),
        "tenant-per-request": ("A tenant per request", tenant + enter("false") + note),
        "tenant-in-transaction": (
            "A tenant per transaction",
            tenant + _transaction(enter("true"), note),
        ),
    }
    extended = Pgbench("", protocol="extended", before="VACUUM profile")
    forms = {
        "extended": ("extended", extended),
        "distant": ("256 clients, 1 ms away", replace(extended, clients=256, route=DELAYED)),
        "simple": ("simple", replace(extended, protocol="simple")),
        "prepared": ("prepared", replace(extended, protocol="prepared")),
    }
    for form, (words, like) in forms.items():
        for name, (title, script) in shapes.items():
            blocks = like.protocol == "prepared" and "BEGIN" in script
            load = replace(like, scripts=script, thread_each=blocks)
            data = [datasets.applications]
            yield Workload(f"{name}-{form}", "headline", f"{title}, {words}", load, data=data)


def _frameworks() -> Iterator[Workload]:
    for route, suffix, words in ((MAIN, "", ""), (DELAYED, "-1ms", ", 1 ms away")):
        for one in FRAMEWORKS:
            title = f"{one.title}, {one.threads} threads{words}"
            measure, data = partial(one.measure, route), [datasets.tenants]
            yield Workload(one.name + suffix, "frameworks", title, measure, "requests", data=data)


def _headline() -> Iterator[Workload]:
    def row(name: str, title: str, load: Pgbench, login: Login = "md5") -> Workload:
        direct = load.clients <= _MOST_DIRECT_CLIENTS
        return Workload(name, "headline", title, load, setup=Setup(login), direct=direct)

    for protocol in ("prepared", "extended", "simple"):
        yield row(protocol, f"Reads, 64 clients, {protocol}", replace(_SELECT, protocol=protocol))
    yield row("simple-1000", "Reads, 1,000 clients, simple", replace(_SELECT, clients=1000))
    distant = Pgbench("select-only", 256, "prepared", DELAYED, logged=0.25, settle=2)
    yield row("distant", "Reads, 256 clients, prepared, backend 1 ms away", distant)
    yield row("large", "2 MB results, 120-byte rows, 8 clients", Pgbench(_rows(2000), 8, logged=1))
    wide = Pgbench(f"SELECT '{'x' * 2000}' FROM generate_series(1, 1000);", 8, logged=1)
    yield row("wide", "2 MB results, 2 kB rows, 8 clients", wide)
    yield row("tpcb", "TPC-B, 64 clients", _TPCB)
    yield row("connect", "A new connection per query, SCRAM", _LOGIN, "scram")
    yield row("single", "Reads, one client", replace(_SELECT, clients=1))


_SHAPES = {
    "join": "SELECT c.name, p.total FROM purchase p JOIN customer c ON c.id = p.customer_id"
    " WHERE p.id = :p",
    "range": "SELECT id, total FROM purchase WHERE id BETWEEN :p AND :p + 20",
    "in-list": "SELECT id, name FROM customer WHERE id IN (:c, :c + 1, :c + 7, :c + 30, 12, 99)",
    "top": "SELECT id, placed FROM purchase WHERE customer_id = :c ORDER BY placed DESC LIMIT 5",
    "aggregate": "SELECT status, count(*), sum(total), max(placed) FROM purchase"
    " WHERE customer_id = :c GROUP BY status",
    "cast": "SELECT total::float8, CAST(placed AS date), id::text FROM purchase"
    " WHERE id = CAST(:p AS bigint)",
    "view": "SELECT name, total FROM receipt WHERE id = :p",
    "orm": '/* controller=customers */ SELECT "c1_0"."id", "c1_0"."name" AS "name_1",'
    ' COALESCE("c1_0"."profile" ->> \'tier\', \'0\') AS "tier", EXISTS(SELECT 1 AS "a" FROM'
    ' "public"."purchase" "U0" WHERE "U0"."customer_id" = "c1_0"."id" LIMIT 1) AS "buyer"'
    ' FROM "public"."customer" "c1_0" WHERE ("c1_0"."active" AND "c1_0"."id" = :c)'
    ' ORDER BY "c1_0"."id" ASC FETCH FIRST 1 ROWS ONLY',
}


def _shapes() -> Iterator[Workload]:
    keys = f"\\set c random(1, {datasets.CUSTOMERS})\n\\set p random(1, {datasets.ORDERS})\n"
    for name, sql in _SHAPES.items():
        load = Pgbench(f"{keys}{sql};", protocol="prepared")
        yield Workload(name, "shapes", f"{name}, 64 clients, prepared", load, data=[datasets.shop])


def _mixed() -> Iterator[Workload]:
    load = Pgbench({"select-only": 9, "simple-update": 1}, logged=0.5, before=_TIDY)
    slow = "SELECT sum(aid % 7) FROM pgbench_accounts"
    title = "90% reads, 10% write transactions and a slow query a second; the reads' p99"
    measure = partial(drivers.with_slow_query, load, slow)
    yield Workload("mixed", "mixed", title, measure, variants=[UNSHARED])
    title = "One tenant's SELECT 1, while 600 clients of another run 50 ms queries"
    measure = partial(drivers.beside_noisy_tenant, 600)
    yield Workload("fairness", "mixed", title, measure, unit="queries", direct=False)


def _classes() -> Iterator[Workload]:
    statements = {
        "inert": _READ,
        "unknown": "CALL look_up(:aid);\n",
        "stateful": "SELECT set_config('app.account', aid::text, false)"
        " FROM pgbench_accounts WHERE aid = :aid;\n",
    }
    for name, sql in statements.items():
        load = Pgbench(_ACCOUNT + _transaction(sql))
        title = f"BEGIN, one {name} read, COMMIT; 64 clients"
        yield Workload(name, "classes", title, load, data=[datasets.routines])


def _transports() -> Iterator[Workload]:
    for name, load in (("reads", replace(_SELECT, protocol="prepared")), ("tpcb", _TPCB)):
        title = f"epoll against io_uring: {name}, 64 clients"
        yield Workload(f"transport-{name}", "transport", title, load, variants=[IO_URING])


def _standbys() -> Iterator[Workload]:
    def row(name: str, title: str, load: OnStandbys, standbys: int) -> Workload:
        like = Workload(f"standby-{name}", "standbys", title, load, direct=False)
        return replace(like, setup=Setup(standbys=standbys), data=[replicated], variants=[STANDBYS])

    reads = replace(_SELECT, route=REPLICATED)
    heavy = f"\\set aid random(1, {SCALE * 100_000 - 20_000})\n"
    heavy += "SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :aid AND :aid + 20000;"
    title = "Reads, {}, beside 100 commits a second; one standby".format
    yield row("share", title("64 clients"), OnStandbys(reads, commits=100), 1)
    yield row("single", title("one client"), OnStandbys(replace(reads, clients=1), commits=100), 1)
    load = OnStandbys(Pgbench(heavy, 16, route=REPLICATED, logged=1), cpu_share=0.25)
    yield row("scale", "Sums of 20,000 rows, 16 clients; a quarter CPU for each server", load, 2)


def _scale() -> Iterator[Workload]:
    for loops in (1, 2):
        for clients in (10, 100, 1000, 10_000):
            yield Workload(
                f"clients-{clients}x{loops}",
                "scale",
                f"Reads, {clients:,} clients, event loops: {loops}",
                replace(_SELECT, clients=clients),
                setup=Setup(loops=loops),
                direct=loops == 1 and clients <= _MOST_DIRECT_CLIENTS,
            )
    cold = partial(Workload, group="scale", direct=False, cold=True)
    for clients in (1000, 10_000):
        title, idle = f"{clients:,} idle clients", partial(drivers.idle, clients)
        yield cold(f"idle-{clients}", title=title, measure=idle, unit="logins")
    start_up = partial(drivers.start_up, replace(_SELECT, first_seconds=3))
    yield cold("start-up", title="Start-up, then reads from 64 clients", measure=start_up)


def _path(name: str, title: str, size: int, at: Callable[[int], Workload]) -> Iterator[Workload]:
    """A path at its usual size and at ten times that."""
    for n in (size, size * 10):
        yield replace(at(n), name=f"{name}-{n}", title=title.format(f"{n:,}"))


_timed = partial(Workload, "", "paths", "")


def _logins() -> Iterator[Workload]:
    def logins(login: Login, tls: bool, clients: int) -> Workload:
        return _timed(replace(_LOGIN, clients=clients, tls=tls), "logins", Setup(login))

    methods: dict[str, tuple[str, Login, bool]] = {
        "md5": ("MD5", "md5", False),
        "scram": ("SCRAM", "scram", False),
        "tls": ("MD5 over TLS", "md5", True),
        "password": ("a plain password", "password", False),
        "query": ("SCRAM and auth_query", "query", False),
    }
    for name, (words, login, tls) in methods.items():
        title = f"Logins with {words}, {{}} at a time"
        yield from _path(f"login-{name}", title, 2, partial(logins, login, tls))


def _statements() -> Iterator[Workload]:
    def bench(load: Pgbench) -> Workload:
        return _timed(load, data=[datasets.routines])

    def pipeline(n: int) -> Workload:
        script = f"{_ACCOUNT}\\startpipeline\n{_READ * n}\\endpipeline"
        return bench(Pgbench(script, 4, "extended", logged=1))

    def statement(kilobytes: int) -> Workload:
        # Half is one literal, and half is tokens that a lexer must take one by one.
        text, numbers = "x" * (kilobytes * 500), "1234," * (kilobytes * 100)
        return bench(Pgbench(f"SELECT length('{text}'), 0 IN ({numbers}0);", 4, logged=1))

    def inserts(n: int) -> Workload:
        script = f"{_ACCOUNT}INSERT INTO event (account) VALUES {', '.join(['(:aid)'] * n)};"
        return bench(Pgbench(script, before="TRUNCATE event"))

    def calls(n: int) -> Workload:
        return bench(Pgbench(f"{_ACCOUNT}SELECT {', '.join(['balance(:aid)'] * n)};"))

    def tls(n: int) -> Workload:
        return bench(Pgbench(_rows(n), 8, tls=True, logged=1))

    def session(n: int) -> Workload:
        return bench(replace(_SELECT, clients=n, route=SESSION))

    def catalog(n: int) -> Workload:
        script = f"\\set n random(1, {n})\nSELECT id FROM t_:n;"
        return _timed(Pgbench(script, 16, route=CATALOG), data=[datasets.tables])

    def local_tenants(n: int) -> Workload:
        script = f"\\set n random(0, {n - 1})\nBEGIN;\nSET LOCAL search_path = tenant_:n;\n"
        return _timed(Pgbench(script + "SELECT id FROM tenant;\nCOMMIT;"), data=[datasets.tenants])

    def tls_reads(n: int) -> Workload:
        return bench(replace(_SELECT, clients=n, tls=True))

    yield from _path("tls-reads", "Reads over TLS, {} clients", 10, tls_reads)
    yield from _path("tls-rows", "{} kB results over TLS", 200, tls)
    yield from _path("session", "Session mode, {} clients", 2, session)
    yield from _path("pipeline", "Pipelines of {} reads", 100, pipeline)
    yield from _path("statement", "{} kB statements", 100, statement)
    yield from _path("insert", "Autocommit INSERT, rows: {}", 1, inserts)
    yield from _path("function", "User function, calls a statement: {}", 1, calls)
    yield from _path("tenants-local", "{} schemas, by SET LOCAL", 200, local_tenants)
    yield from _path("tables", "Reads of {} tables among 50,000", datasets.TABLES // 10, catalog)


def _driven() -> Iterator[Workload]:
    def driven(driver: Callable[[int, Run], Sample], like: Workload, n: int) -> Workload:
        return replace(like, measure=partial(driver, n))

    def pools(n: int) -> Workload:
        return _timed(drivers.pools, setup=Setup(pools=n))

    plain = _timed(_SELECT)
    copy = replace(plain, unit="MB", data=[datasets.routines])
    tenant = replace(plain, data=[datasets.tenants])
    notify = replace(plain, unit="notifications")
    admin = replace(plain, unit="requests", direct=False)
    for name, title, size, driver, like in (
        ("copy-in", "COPY in, {} MB", 5, drivers.copy_in, copy),
        ("copy-out", "COPY out, {} MB", 5, drivers.copy_out, copy),
        ("statements", "{} prepared statements", 1000, drivers.prepared_statements, plain),
        ("tenants", "{} clients, each with its own search_path", 100, drivers.tenants, tenant),
        ("notify", "Notifications to {} listeners", 100, drivers.fan_out, notify),
        ("scrape", "A metrics scrape with {} clients", 1000, drivers.scrape, admin),
        ("reload", "A reload with {} clients", 1000, drivers.reload, admin),
    ):
        yield from _path(name, title, size, partial(driven, driver, like))
    yield from _path("pools", "{} pools", 100, pools)


WORKLOADS = [
    *_applications(),
    *_headline(),
    *_frameworks(),
    *_shapes(),
    *_mixed(),
    *_classes(),
    *_transports(),
    *_standbys(),
    *_scale(),
    *_logins(),
    *_statements(),
    *_driven(),
]
