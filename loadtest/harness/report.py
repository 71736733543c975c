"""Results as Markdown tables, padded so that they also read well in a terminal."""

from collections.abc import Sequence

from harness.results import Result, Results
from harness.target import CARPOOL, DIRECT, PGBOUNCER
from harness.workload import CPU, OPERATIONS, P99, RATE, RSS, SHARED, TRIPS

TIMES = "\N{MULTIPLICATION SIGN}"
_COMPARED = (RATE, P99, CPU, RSS)


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. A column with nothing under its header is left out."""
    columns = [
        [cell.replace("|", "\\|") for cell in column]
        for column in zip(*rows, strict=True)
        if any(column[1:])
    ]
    padded = [[cell.ljust(max(3, *map(len, column))) for cell in column] for column in columns]
    lines = [list(row) for row in zip(*padded, strict=True)]
    lines.insert(1, ["-" * len(column[0]) for column in padded])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}{TIMES}"


def _cell(result: Result, target: str, figure: str) -> str:
    words = [_number(result.median(target, figure))]
    if (spread := result.spread(target, figure)) is not None:
        words.append(f"±{spread:.0%}")
    ratio = result.ratio(target, PGBOUNCER, figure)
    if ratio is not None and figure in _COMPARED and target != PGBOUNCER:
        words.append(f"({_ratio(ratio)})")
    return " ".join(words)


def detail(result: Result) -> str:
    """Every target's medians, with the spread and the ratio to PgBouncer."""
    seen = (key for outcome in result.outcomes.values() for one in outcome.samples for key in one)
    figures = [key for key in dict.fromkeys([*_COMPARED, *seen]) if key != OPERATIONS]
    rows = [["target", f"{result.unit}/s", *figures[1:], "to fastest peer"]]
    failures = ""
    for target, outcome in result.outcomes.items():
        cells = [_cell(result, target, figure) for figure in figures]
        if outcome.failure:
            cells[0] = "failed"
            failures += f"\n{target} failed: `{outcome.failure}`\n"
        rows.append([target, *cells, _ratio(result.ratio(target, result.fastest_peer(), RATE))])
    return f"### {result.name}: {result.title}\n\n{table(rows)}{failures}"


def _summary_row(result: Result) -> list[str]:
    def rate(target: str) -> str:
        failed = target in result.outcomes and result.outcomes[target].failure
        return "failed" if failed else _number(result.median(target, RATE))

    fastest = result.fastest_peer()
    to_fastest = _ratio(result.ratio(CARPOOL, fastest, RATE))
    has_rivals = any(t not in (DIRECT, PGBOUNCER) and CARPOOL not in t for t in result.outcomes)
    return [
        result.title + ("" if result.unit == "transactions" else f" ({result.unit})"),
        *map(rate, (DIRECT, PGBOUNCER, CARPOOL)),
        *(_ratio(result.ratio(CARPOOL, PGBOUNCER, figure)) for figure in (RATE, P99, CPU)),
        _number(result.median(CARPOOL, RSS)),
        _number(result.median(CARPOOL, SHARED)),
        " / ".join(filter(None, (_number(result.median(t, TRIPS)) for t in (PGBOUNCER, CARPOOL)))),
        f"{to_fastest} {fastest}" if to_fastest and has_rivals else "",
    ]


def summary(results: Results) -> str:
    """The conditions, then a table for each group with Carpool's ratios to PgBouncer."""
    header = ["workload", "direct/s", "PgBouncer/s", "Carpool/s", "throughput", "p99", "CPU"]
    header += [RSS, SHARED, "round trips, PgBouncer / Carpool", "to fastest peer"]
    parts = ["".join(f"- {key}: {value}\n" for key, value in results.conditions.items())]
    for group in dict.fromkeys(result.group for result in results.workloads):
        rows = [_summary_row(result) for result in results.workloads if result.group == group]
        parts.append(f"## {group}\n\n{table([header, *rows])}")
    return "\n".join(parts)
