"""The command line of loadtest/run."""

import argparse
import os
import platform
import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from harness import poolers, report
from harness.carpool import Jar, documented_options, java
from harness.chart import chart
from harness.process import PROJECT, Failure, scratch_directory
from harness.results import Result, Results
from harness.runner import Plan, Runner, Timing
from harness.site import POOL_SIZE, start_site
from harness.target import CARPOOL, DIRECT, PGBOUNCER, Target
from harness.workload import Workload
from harness.workloads import IO_URING, STANDBYS, UNSHARED, WORKLOADS

_VARIANTS: dict[str, dict[str, object]] = {
    CARPOOL: {},
    UNSHARED: {"max_streams_per_connection": 1},
    IO_URING: {"transport": "io_uring"},
    STANDBYS: {"standby_reads": True},
}


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Times Carpool beside a direct connection and other poolers."
    )
    add = parser.add_argument
    add("workloads", nargs="*", help="groups, names or globs (default: headline)")
    add("--list", action="store_true", help="list the workloads and stop")
    add("--targets", metavar="A,B", help="direct, carpool and peers to run (default: all found)")
    add("--seconds", type=int, default=5, help="length of a run (default: 5)")
    add("--rounds", type=int, default=3, help="runs per workload and target (default: 3)")
    add("--warm-up", type=int, default=2, help="seconds of each warm-up load (default: 2)")
    add("--loops", type=int, choices=(1, 2), help="event loops, for every workload")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a Carpool setting")
    Jar.add_flags(parser)
    for peer in poolers.PEERS:
        add(f"--{peer}", metavar="PATH", default=shutil.which(peer))
    add("--json", type=Path, default=PROJECT / "target/loadtest.json", help="where results go")
    add("--render", type=Path, action="append", metavar="JSON", help="report on saved results")
    add("--svg", type=Path, help="also draw a chart")
    flags = parser.parse_args()
    if flags.seconds < 1 or flags.rounds < 1 or flags.warm_up < 0:
        parser.error("--seconds and --rounds must be at least 1, and --warm-up at least 0")
    if not all("=" in setting for setting in flags.set):
        parser.error("--set takes KEY=VALUE")
    return flags


def _matches(item: Workload | Result, pattern: str) -> bool:
    return pattern in ("all", item.group) or fnmatch(item.name, pattern)


def _workloads(patterns: list[str]) -> list[Workload]:
    for pattern in patterns:
        if not any(_matches(workload, pattern) for workload in WORKLOADS):
            raise Failure(f"no workload or group matches '{pattern}': see --list")
    return [one for one in WORKLOADS if any(_matches(one, pattern) for pattern in patterns)]


def _target(name: str, flags: argparse.Namespace) -> Target:
    if name == DIRECT:
        return Target(name, None)
    if name in _VARIANTS:
        settings = dict(setting.split("=", 1) for setting in flags.set) | _VARIANTS[name]
        return Target(name, partial(poolers.carpool, Jar.from_flags(flags), settings))
    if name not in poolers.PEERS:
        known = ", ".join([DIRECT, *_VARIANTS, *poolers.PEERS])
        raise Failure(f"unknown target '{name}': choose from {known}")
    if not (binary := shutil.which(getattr(flags, name) or name)):
        raise Failure(f"{name} was not found: put it on the PATH or name it with --{name}")
    return Target(name, partial(poolers.PEERS[name], str(Path(binary).resolve())))


def _plan(flags: argparse.Namespace) -> Plan:
    found = [peer for peer in poolers.PEERS if getattr(flags, peer)]
    chosen = flags.targets.split(",") if flags.targets else [DIRECT, CARPOOL, *found]
    plan = []
    for workload in _workloads(flags.workloads or ["headline"]):
        names = [*chosen, *(workload.variants if CARPOOL in chosen else ())]
        targets = [_target(name, flags) for name in dict.fromkeys(names)]
        if not workload.direct:
            targets = [target for target in targets if target.name != DIRECT]
        # The other peers are configured for no path, and outside the headline only on request.
        if workload.group == "paths" or (workload.group != "headline" and not flags.targets):
            targets = [t for t in targets if t.name == PGBOUNCER or t.name not in poolers.PEERS]
        if flags.loops:
            workload = replace(workload, setup=replace(workload.setup, loops=flags.loops))
        if targets:
            plan.append((workload, targets))
    return plan


def _version(program: str) -> str:
    done = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=30)
    return (done.stdout + done.stderr).strip().partition("\n")[0]


def _conditions(flags: argparse.Namespace, plan: Plan) -> dict[str, str]:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    used = {target.name for _, targets in plan for target in targets}
    changes = " ".join([*flags.set, flags.jvm_options]).strip()
    return {
        "machine": f"{os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()},"
        f" Linux {platform.release()}",
        "runs": f"{flags.rounds} of {flags.seconds} s, pool size {POOL_SIZE}"
        + (f", {flags.loops} event loops" if flags.loops else ""),
        "Java": _version(java()) + (" with conf/jvm.options" if documented_options() else ""),
        **({"changed from the defaults": changes} if changes else {}),
        **{peer: _version(getattr(flags, peer)) for peer in poolers.PEERS if peer in used},
    }


def _measure(flags: argparse.Namespace) -> Results:
    plan = _plan(flags)
    timed = sum(len(targets) for _, targets in plan) * flags.rounds * flags.seconds
    print(f"{len(plan)} workloads: {timed / 60:.1f} minutes of runs, plus warm-up\n", flush=True)
    results = Results(_conditions(flags, plan), [])
    logs = flags.json.with_suffix(".logs")
    logs.mkdir(parents=True, exist_ok=True)
    with scratch_directory() as scratch, start_site(scratch) as site:
        results.conditions["PostgreSQL"] = site.cluster.version()
        runner = Runner(site, Timing(flags.seconds, flags.rounds, flags.warm_up))
        with closing(runner.run(plan)) as finished:
            for result in finished:
                print(report.detail(result), flush=True)
                results.workloads.append(result)
                results.save(flags.json)
                for log in scratch.glob("*/log"):
                    shutil.copy(log, logs / f"{log.parent.name}.log")
    return results


def _render(flags: argparse.Namespace) -> Results:
    saved, patterns = Results.load(flags.render), flags.workloads or ["all"]
    chosen = [one for one in saved.workloads if any(_matches(one, p) for p in patterns)]
    for result in chosen:
        print(report.detail(result))
    return replace(saved, workloads=chosen)


def main() -> int:
    flags = _flags()
    if flags.list:
        rows = [[w.group, w.name, w.title] for w in _workloads(flags.workloads or ["all"])]
        print(report.table([["group", "name", "what it times"], *rows]), end="")
        return 0
    results = _render(flags) if flags.render else _measure(flags)
    print(report.summary(results), end="")
    if flags.svg:
        flags.svg.write_text(chart(results.workloads))
    return int(
        any(
            outcome.failure and target not in poolers.PEERS
            for result in results.workloads
            for target, outcome in result.outcomes.items()
        )
    )
