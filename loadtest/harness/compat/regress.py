"""Runs PostgreSQL's own regression suite directly, through Carpool, and through a busy Carpool."""

import argparse
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

from harness.carpool import Jar, start_carpool
from harness.cluster import SUPERUSER, find_binaries, start_cluster
from harness.compat.clients import CACHE
from harness.compat.traffic import backends_seen, traffic
from harness.process import HOST, PROJECT, Exit, Failure, call, give_to_servers, scratch_directory

_MODES = ("direct", "pooled", "moving")
_DATABASE = "regression"
_BACKGROUND_CLIENTS = 8
_TIMEOUT_SECONDS = 1200
_MODULES = ("src/test/regress/regress.c", "contrib/spi/autoinc.c", "contrib/spi/refint.c")

# What pg_regress would do. Done here, the other clients can be running before it starts.
_CREATE_DATABASE = f"CREATE DATABASE {_DATABASE} TEMPLATE template0;" + "".join(
    f"ALTER DATABASE {_DATABASE} SET {key} TO '{value}';"
    for key, value in {
        "lc_messages": "C",
        "lc_monetary": "C",
        "lc_numeric": "C",
        "lc_time": "C",
        "bytea_output": "hex",
        "timezone_abbreviations": "Default",
    }.items()
)


def _download(version: str, major: str, home: Path) -> None:
    """Unpacks Debian's source package. apt gets lists of its own, so the system's are untouched."""
    (home / "lists/partial").mkdir(parents=True)
    apt = Path("/etc/apt")
    for path in [*apt.glob("sources.list"), *apt.glob("sources.list.d/*")]:
        text = path.read_text()
        if "debian" in text or "postgresql" in text:
            (home / path.name).write_text(re.sub(r"(?m)^(Types: )?deb\b(?!-)", r"\1deb-src", text))
    places = {
        "Etc::SourceList": "/dev/null",
        "Etc::SourceParts": home,
        "State::Lists": home / "lists",
        "Cache": home,
    }
    apt_get = ["apt-get", "-q", *(f"-oDir::{key}={path}" for key, path in places.items())]
    call([*apt_get, "update"])
    call([*apt_get, "source", "--download-only", f"postgresql-{major}={version}"], cwd=home)
    (home / "source").mkdir()
    [archive] = home.glob("*.orig.tar.bz2")
    members = ["--wildcards", "*/src/test/regress", "*/contrib/spi"]
    call(["tar", "-xf", archive, "-C", home / "source", "--strip-components=1", *members])


def _build_suite(binaries: Path) -> Path:
    """The suite's directory, with the C modules that it loads."""
    banner = call([binaries / "postgres", "--version"])
    if not (found := re.search(r"\(Debian ((\d+)[^)]*)\)", banner)):
        raise Failure(f"the suite needs Debian's PostgreSQL, not {banner.strip()}: set PG_BIN")
    home = CACHE / "regress" / found[1]
    suite, modules = home / "source/src/test/regress", home / "modules"
    if not (suite / "regress.so").exists():
        shutil.rmtree(home, ignore_errors=True)
        _download(found[1], found[2], home)
        modules.mkdir()
        for source in _MODULES:
            shutil.copy(home / "source" / source, modules)
        pgxs = call([binaries / "pg_config", "--pgxs"]).strip()
        names = " ".join(Path(source).stem for source in _MODULES)
        variables = [
            f"MODULES={names}",
            "PG_CPPFLAGS=-DREFINT_VERBOSE",
            "with_llvm=no",
            f"PGXS={pgxs}",
        ]
        call(["make", "-f", pgxs, f"PG_CONFIG={binaries}/pg_config", *variables], cwd=modules)
        for library in sorted(modules.glob("*.so")):
            shutil.copy(library, suite)
    return suite


def _run(mode: str, suite: Path, jar: Jar | None, output: Path) -> str:
    """Returns pg_regress's report. A lost role change can wreck a cluster, so each gets its own."""
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_directory())
        # The server itself reads the suite's data and writes to the results directory.
        work = Path(shutil.copytree(suite, scratch / "regress"))
        for path in (work / "results", work / "testtablespace"):
            path.mkdir()
            give_to_servers(path)
        cluster = stack.enter_context(start_cluster(scratch, {}))
        cluster.sql(_CREATE_DATABASE)
        port = cluster.port
        if jar and mode != "direct":
            port, _ = stack.enter_context(start_carpool(jar, cluster.port, {}, output))
        env = cluster.env(port, _DATABASE)
        if mode == "moving":
            stack.enter_context(traffic(cluster, env, _BACKGROUND_CLIENTS, output))
            seen = backends_seen(cluster, env)
            print(f"moving: a client's transactions ran on {seen} server connections", flush=True)
            if seen < 2:
                raise Failure("the other clients did not make transactions move")
        pgxs = Path(call([cluster.bin / "pg_config", "--pgxs"]).strip())
        argv = [
            f"{pgxs.parents[1]}/test/regress/pg_regress",
            *(f"--{option}={work}" for option in ("inputdir", "outputdir", "dlpath")),
            *f"--host={HOST} --port={port} --user={SUPERUSER} --use-existing".split(),
            f"--bindir={cluster.bin}",
            f"--schedule={work}/parallel_schedule",
        ]
        try:
            return call(argv, env=env, timeout=_TIMEOUT_SECONDS, cwd=work)
        except Exit as failure:
            return failure.output
        finally:
            for path in (work / "regression.diffs", scratch / "postgres.log"):
                if path.exists():
                    shutil.copy(path, output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", help=f"default: all of {', '.join(_MODES)}")
    parser.add_argument("--allow", default="", metavar="A,B", help="tests that may fail if pooled")
    parser.add_argument("--output", type=Path, default=PROJECT / "target/regress")
    Jar.add_flags(parser)
    flags = parser.parse_args()
    modes = flags.modes or _MODES
    if unknown := set(modes) - set(_MODES):
        parser.error(f"unknown mode: {', '.join(sorted(unknown))}")
    jar = None if set(modes) == {"direct"} else Jar.from_flags(flags)
    suite, status = _build_suite(find_binaries()), 0
    for mode in modes:
        output = flags.output / mode
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        report = _run(mode, suite, jar, output)
        (output / "regression.out").write_text(report)
        verdicts = dict(re.findall(r"(\S+) +\.\.\. (ok|FAILED|failed)", report))
        if not verdicts:
            raise Failure(f"pg_regress ran no test: see {output}")
        failed = [test for test, verdict in verdicts.items() if verdict != "ok"]
        print(f"{mode}: {len(verdicts) - len(failed)} passed, {len(failed)} failed", flush=True)
        if failed:
            print(f"  {' '.join(failed)}\n  see {output}/regression.diffs", flush=True)
        if set(failed) - set([] if mode == "direct" else flags.allow.split(",")):
            status = 1
    return status
