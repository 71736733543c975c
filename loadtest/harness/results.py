"""The results of a run, and their JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.target import CARPOOL, DIRECT
from harness.workload import RATE, Sample


@dataclass
class Outcome:
    """One target's rounds of one workload, or why it has none."""

    samples: list[Sample] = field(default_factory=list)
    failure: str = ""

    def values(self, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples if figure in sample]


@dataclass(frozen=True)
class Result:
    name: str
    group: str
    title: str
    unit: str
    outcomes: dict[str, Outcome]

    def median(self, target: str, figure: str) -> float | None:
        values = self.outcomes.get(target, Outcome()).values(figure)
        return statistics.median(values) if values else None

    def ratio(self, target: str, base: str, figure: str) -> float | None:
        ours, theirs = self.median(target, figure), self.median(base, figure)
        return ours / theirs if ours is not None and theirs else None

    def spread(self, target: str, figure: str) -> float | None:
        """Half the range of the rounds, as a share of their median."""
        values, median = self.outcomes[target].values(figure), self.median(target, figure)
        return (max(values) - min(values)) / 2 / median if median and len(values) > 1 else None

    def fastest_peer(self) -> str:
        """Empty if no peer ran."""
        peers = [
            name
            for name, outcome in self.outcomes.items()
            if outcome.samples and name != DIRECT and not name.startswith(CARPOOL)
        ]
        return max(peers, key=lambda peer: self.median(peer, RATE) or 0, default="")


@dataclass(frozen=True)
class Results:
    conditions: dict[str, str]
    workloads: list[Result]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(paths: list[Path]) -> "Results":
        """Merges files. Where a workload is in several, the last one counts."""
        conditions: dict[str, str] = {}
        workloads: dict[str, Result] = {}
        for path in paths:
            saved = json.loads(path.read_text())
            for key, value in saved["conditions"].items():
                earlier = conditions.setdefault(key, value)
                if value not in earlier.split("; "):
                    conditions[key] = f"{earlier}; {value}"
            for entry in saved["workloads"]:
                outcomes = {name: Outcome(**fields) for name, fields in entry["outcomes"].items()}
                workloads[entry["name"]] = Result(**{**entry, "outcomes": outcomes})
        return Results(conditions, list(workloads.values()))
