"""Each pooler's configuration: the same routes, pool size and event loops, and no logging."""

import json
from collections.abc import Callable, Mapping

from harness.carpool import Jar, config_file
from harness.cluster import SUPERUSER
from harness.process import HOST
from harness.site import MAX_CLIENTS, MD5_USER, POOL_SIZE, SCRAM_USER, Setup, Site
from harness.target import PGBOUNCER, Launch, Place

_PREPARED = 1000
_WAIT_SECONDS = 120
_AUTH_QUERY = "SELECT usename, passwd FROM pg_shadow WHERE usename = $1"


def _table(header: str, **values: object) -> str:
    """One TOML table."""
    return header + "\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())


def carpool(
    jar: Jar, overrides: Mapping[str, object], site: Site, setup: Setup, place: Place
) -> Launch:
    settings: dict[str, object] = {
        "poolers": setup.loops,
        "max_pool_size": POOL_SIZE // setup.loops,
        "max_client_connections": MAX_CLIENTS,
        "query_wait_timeout": _WAIT_SECONDS,
        "backend_sslmode": "disable",
        "tls_cert_file": str(site.certificate),
        "tls_key_file": str(site.key),
        "admin_users": [MD5_USER],
        "databases": {
            name: {
                "backend": [f"{HOST}:{port}" for port in (to.port, *to.standby_ports)],
                "name": to.database,
                "pool_mode": to.mode,
            }
            for name, to in site.routes(setup).items()
        },
    }
    if setup.login == "query":
        settings |= {"auth_user": SUPERUSER, "auth_query": _AUTH_QUERY}
        settings["auth_password_file"] = f"{place.directory}/password"
    elif setup.login != "password":
        settings["auth_file"] = f"{place.directory}/userlist.txt"
    config = config_file(place.port, place.http_port, site.cluster.port, {**settings, **overrides})
    return Launch(
        [*jar.command(), "--config", f"{place.directory}/carpool.yaml"],
        {
            "carpool.yaml": config,
            "userlist.txt": site.userlist(),
            "password": site.cluster.password,
        },
    )


def _pgbouncer(binary: str, site: Site, setup: Setup, place: Place) -> Launch:
    settings = {
        "listen_addr": HOST,
        "listen_port": place.port,
        "listen_backlog": 4096,
        "so_reuseport": 1,
        "unix_socket_dir": "",
        "auth_type": "plain" if setup.login == "password" else "md5",
        "auth_file": f"{place.directory}/userlist.txt",
        "default_pool_size": POOL_SIZE // setup.loops,
        "max_client_conn": MAX_CLIENTS,
        "max_prepared_statements": _PREPARED,
        "query_wait_timeout": _WAIT_SECONDS,
        "track_extra_parameters": "search_path",
        "client_tls_sslmode": "allow",
        "client_tls_cert_file": site.certificate,
        "client_tls_key_file": site.key,
        "server_tls_sslmode": "disable",
        "admin_users": MD5_USER,
        "log_connections": 0,
        "log_disconnections": 0,
        "log_stats": 0,
    }
    users = site.userlist()
    if setup.login == "password":
        # A stored verifier would leave it no way to log in to PostgreSQL.
        users = f'"{SCRAM_USER}" "{site.cluster.password}"\n'
    if setup.login == "query":
        settings |= {"auth_user": SUPERUSER, "auth_query": _AUTH_QUERY}
        users = f'"{SUPERUSER}" "{site.cluster.password}"\n'
    lines = ["[databases]"]
    for name, to in site.routes(setup).items():
        lines += [f"{name} = host={HOST} port={to.port} dbname={to.database} pool_mode={to.mode}"]
    lines += ["[pgbouncer]", *(f"{key} = {value}" for key, value in settings.items()), ""]
    return Launch(
        [binary, f"{place.directory}/pgbouncer.ini"],
        {"pgbouncer.ini": "\n".join(lines), "userlist.txt": users},
        copies=setup.loops,
        unprivileged=True,
    )


def _odyssey(binary: str, site: Site, setup: Setup, place: Place) -> Launch:
    config = f"""
        workers {setup.loops}
        locks_dir "{place.directory}"
        enable_online_restart no
        bindwith_reuseport no
        cache_coroutine 1024
        log_format "%l %m\\n"
        log_to_stdout yes
        log_session no
        log_stats no
        listen {{
            host "{HOST}"
            port {place.port}
            backlog 4096
        }}"""
    for name, to in site.routes(setup).items():
        config += f"""
        storage "{name}" {{
            type "remote"
            host "{HOST}"
            port {to.port}
        }}
        database "{name}" {{"""
        for user, method in ((MD5_USER, "md5"), (SCRAM_USER, "scram-sha-256")):
            config += f"""
            user "{user}" {{
                authentication "{method}"
                password "{site.secrets[user]}"
                storage "{name}"
                storage_db "{to.database}"
                storage_user "{user}"
                storage_password "{site.cluster.password}"
                pool "{to.mode}"
                pool_size {POOL_SIZE}
                pool_discard no
                pool_reserve_prepared_statement {"yes" if to.mode == "transaction" else "no"}
            }}"""
        config += "\n}\n"
    return Launch([binary, f"{place.directory}/odyssey.conf"], {"odyssey.conf": config})


def _pg_doorman(binary: str, site: Site, setup: Setup, place: Place) -> Launch:
    config = _table(
        "[general]",
        host=HOST,
        port=place.port,
        worker_threads=setup.loops,
        max_connections=MAX_CLIENTS,
        query_wait_timeout=_WAIT_SECONDS * 1000,
        server_tls_mode="disable",
        log_client_connections=False,
        log_client_disconnections=False,
        admin_username="admin",
        admin_password=site.cluster.password,
    )
    for name, to in site.routes(setup).items():
        config += _table(
            f"[pools.{name}]",
            server_host=HOST,
            server_port=to.port,
            server_database=to.database,
            pool_mode=to.mode,
        )
        for user in (MD5_USER, SCRAM_USER):
            header = f"[[pools.{name}.users]]"
            secret = site.secrets[user]
            config += _table(header, username=user, password=secret, pool_size=POOL_SIZE)
    argv = [binary, "--log-level", "warn", f"{place.directory}/pg_doorman.toml"]
    return Launch(argv, {"pg_doorman.toml": config})


def _pgcat(binary: str, site: Site, setup: Setup, place: Place) -> Launch:
    """PgCat has no SCRAM for clients: it asks every user for MD5."""
    config = _table(
        "[general]",
        host=HOST,
        port=place.port,
        worker_threads=setup.loops,
        connect_timeout=_WAIT_SECONDS * 1000,
        enable_prometheus_exporter=False,
        admin_username="admin",
        admin_password=site.cluster.password,
    )
    for name, to in site.routes(setup).items():
        config += _table(
            f"[pools.{name}]",
            pool_mode=to.mode,
            query_parser_enabled=False,
            prepared_statements_cache_size=_PREPARED,
        )
        config += _table(
            f"[pools.{name}.users.0]",
            username=MD5_USER,
            password=site.cluster.password,
            pool_size=POOL_SIZE,
        )
        servers = [[HOST, to.port, "primary"]]
        config += _table(f"[pools.{name}.shards.0]", servers=servers, database=to.database)
    argv = [binary, "--log-level", "warn", f"{place.directory}/pgcat.toml"]
    return Launch(argv, {"pgcat.toml": config})


def _pgdog(binary: str, site: Site, setup: Setup, place: Place) -> Launch:
    config = _table(
        "[general]",
        host=HOST,
        port=place.port,
        # With no workers, everything runs on the main thread.
        workers=0 if setup.loops == 1 else setup.loops,
        default_pool_size=POOL_SIZE,
        min_pool_size=0,
        checkout_timeout=_WAIT_SECONDS * 1000,
        auth_type=setup.login,
    )
    users = ""
    for name, to in site.routes(setup).items():
        config += _table(
            "[[databases]]",
            name=name,
            host=HOST,
            port=to.port,
            database_name=to.database,
            pooler_mode=to.mode,
        )
        users += _table("[[users]]", name=setup.user, database=name, password=site.cluster.password)
    return Launch(
        [binary, "-c", f"{place.directory}/pgdog.toml", "-u", f"{place.directory}/users.toml"],
        {"pgdog.toml": config, "users.toml": users},
        env={"RUST_LOG": "warn"},
    )


PEERS: dict[str, Callable[[str, Site, Setup, Place], Launch]] = {
    PGBOUNCER: _pgbouncer,
    "odyssey": _odyssey,
    "pg_doorman": _pg_doorman,
    "pgcat": _pgcat,
    "pgdog": _pgdog,
}
