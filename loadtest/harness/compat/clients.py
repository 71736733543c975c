"""The clients under test, and how their dependencies are installed outside the repository."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.carpool import java
from harness.process import PROJECT, call

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "carpool"
_SOURCES = PROJECT / "loadtest/compat/clients"
_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"

_INSTALL = {
    "java": [
        ["mvn", "-q", "-B", f"{_DEPENDENCY_PLUGIN}:copy-dependencies", "-DoutputDirectory=lib"],
        ["sh", "-c", "javac --release 17 -proc:none -cp 'lib/*' *.java"],
    ],
    "python": [
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "--quiet", "-r", "requirements.txt"],
    ],
    "node": [["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]],
    "go": [["go", "build", "-mod=mod", "-o", "pgx"]],
}


def install(language: str) -> Path:
    """Copies the language's scripts to the cache and builds there, again after any edit."""
    source, home = _SOURCES / language, CACHE / "clients" / language
    files = sorted(path for path in source.iterdir() if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    if not (home / digest).exists():
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(source, home)
        for step in _INSTALL.get(language, []):
            call(step, cwd=home)
        (home / digest).touch()
    return home


Command = Callable[[Path], list[str]]
"""Gives a client's command line, from the directory that `install` returned."""


def java_command(main: str, *options: str) -> Command:
    return lambda home: [java(), *options, "-cp", f"{home}:{home}/lib/*", main]


def python_command(script: str, *arguments: str) -> Command:
    return lambda home: [f"{home}/venv/bin/python", f"{home}/{script}", *arguments]


@dataclass(frozen=True)
class Client:
    """A script that takes `check` or `reads`, and connects by libpq's variables.

    `check` prints what it sees of the client's features. `reads` has READERS threads each read
    the prices of the first READS items, in the client's ordinary way, and prints the sum.
    """

    name: str
    language: str
    command: Command
    version: Callable[[Path], str]
    reads: bool = True


def _pinned(manifest: str, *packages: str) -> Callable[[Path], str]:
    def versions(home: Path) -> str:
        text = (home / manifest).read_text()
        found = (re.findall(rf"{re.escape(name)}\D+([\d.]+\d)", text)[0] for name in packages)
        return ", ".join(found)

    return versions


def _printed(*argv: str) -> Callable[[Path], str]:
    return lambda _: str(re.findall(r"\d[\d.]+", call(argv))[0])


def _java(name: str, main: str, *artifacts: str, reads: bool = True) -> Client:
    version = _pinned("pom.xml", *(f"<artifactId>{artifact}<" for artifact in artifacts))
    return Client(name, "java", java_command(main), version, reads)


def _python(name: str) -> Client:
    script = f"with_{name.lower()}.py"
    version = _pinned("requirements.txt", name)
    return Client(name, "python", python_command(script), version)


def _node(name: str, package: str, reads: bool = True) -> Client:
    version = _pinned("package.json", f'"{package}"')
    return Client(name, "node", lambda home: ["node", f"{home}/{package}.mjs"], version, reads)


def _tool(name: str, reads: bool = False) -> Client:
    version = _printed(name, "--version")
    return Client(name, "tools", lambda home: ["bash", f"{home}/{name}.sh"], version, reads)


CLIENTS = [
    _java("pgjdbc-HikariCP", "WithJdbc", "postgresql", "HikariCP"),
    _java("Hibernate", "WithHibernate", "hibernate-core"),
    _java("Flyway", "WithFlyway", "flyway-database-postgresql", reads=False),
    _java("vertx-pg-client", "WithVertx", "vertx-pg-client"),
    *map(_python, ("psycopg", "asyncpg", "SQLAlchemy", "Django")),
    _node("node-postgres", "pg"),
    _node("postgres.js", "postgres"),
    _node("graphile-worker", "graphile-worker", reads=False),
    Client("pgx", "go", lambda home: [f"{home}/pgx"], _pinned("go.mod", "pgx/v5")),
    Client("PDO", "php", lambda home: ["php", f"{home}/pdo.php"], _printed("php", "--version")),
    _tool("psql", reads=True),
    _tool("pg_dump"),
    _tool("pg_restore"),
]
