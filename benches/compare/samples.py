"""Every figure that was measured. The table and the plot are made from these alone."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self


class Series(NamedTuple):
    """What has one value each round. All three names are shown in the table as they are."""

    row: str
    system: str
    measure: str  # with its unit, such as "p99 ms"


@dataclass
class Samples:
    machine: str
    values: dict[Series, list[float]] = field(default_factory=dict)

    def median(self, series: Series) -> float | None:
        return median(self.values[series]) if series in self.values else None

    def rounds(self) -> int:
        return max(map(len, self.values.values()), default=0)

    def save(self, path: Path) -> None:
        series = [{**key._asdict(), "values": values} for key, values in self.values.items()]
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(json.dumps({"machine": self.machine, "series": series}, indent=1))
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        values = {
            Series(it["row"], it["system"], it["measure"]): it["values"] for it in saved["series"]
        }
        return cls(saved["machine"], values)
