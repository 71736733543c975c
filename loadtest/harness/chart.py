"""Results as an SVG bar chart of throughput relative to PgBouncer."""

from collections.abc import Sequence
from html import escape

from harness.process import Failure
from harness.report import TIMES
from harness.results import Result
from harness.target import CARPOOL, DIRECT, PGBOUNCER
from harness.workload import RATE

_COLUMNS = 3
_PANEL, _LABEL, _BAR, _ROW = 320, 80, 185, 17


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _panel(result: Result, longest: float, x: int, y: int) -> list[str]:
    shapes = [_text(x, y, result.title, 'font-weight="bold" font-size="11"')]
    for row, target in enumerate(result.outcomes, 1):
        baseline, ratio = y + 4 + row * _ROW, result.ratio(target, PGBOUNCER, RATE)
        width = (ratio or 0) / longest * _BAR
        color = {CARPOOL: "#0b6bcb", DIRECT: "#d0d5db"}.get(target, "#858e99")
        shapes += [
            _text(x + _LABEL - 6, baseline, target, 'text-anchor="end"'),
            f'<rect x="{x + _LABEL}" y="{baseline - 11}" width="{width:.1f}" height="13"'
            f' fill="{color}"/>',
            _text(x + _LABEL + width + 5, baseline, f"{ratio:.2f}{TIMES}" if ratio else "failed"),
        ]
    return shapes


def chart(results: Sequence[Result]) -> str:
    """One panel a workload, all on one scale."""
    shown = [result for result in results if result.median(PGBOUNCER, RATE)]
    if not shown:
        raise Failure("the chart needs at least one workload that PgBouncer ran")
    longest = max(one.ratio(t, PGBOUNCER, RATE) or 0 for one in shown for t in one.outcomes)
    panel_height = 36 + _ROW * max(len(result.outcomes) for result in shown)
    width = 24 + _PANEL * _COLUMNS
    height = 48 + panel_height * -(-len(shown) // _COLUMNS)
    title = "Throughput relative to PgBouncer (higher is better)"
    shapes = [_text(16, 26, title, 'font-size="16" font-weight="bold"')]
    for index, result in enumerate(shown):
        row, column = divmod(index, _COLUMNS)
        shapes += _panel(result, longest, 16 + column * _PANEL, 58 + row * panel_height)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif"'
            ' font-size="12" fill="#1c2126">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
