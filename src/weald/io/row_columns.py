"""The columns of a file that say something of each row and are no target: its group, time and weight."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from weald._base.ties import Tie
from weald._columns.column import NUMBER, TEXT
from weald._engine.buffers import Array


class RowValues(NamedTuple):
    groups: Tie = None
    time: Tie = None
    weights: Array | None = None


def _is_none(name: str | None) -> bool:
    return name is not None and name.lower() == "none"


def _require(by_row: pd.Series, problem: str) -> None:
    if not by_row.all():
        raise ValueError(f"{problem} in data row {by_row.index[by_row.argmin()] + 1}.")


@dataclass(frozen=True)
class RowColumns:
    """By name. For the group and the time, None looks for one, and "none" says that there is none."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None

    @property
    def kinds(self) -> dict[str, Any]:
        """What to ask the reader for. A time is of whatever kind it is found to be."""
        asked = ((self.time, None), (self.group, TEXT), (self.weight, NUMBER))
        return {name: kind for name, kind in asked if name and not _is_none(name)}

    @property
    def unused(self) -> dict[str, str]:
        """Those that no model is to learn from, with the reason."""
        roles = {self.group: "groups", self.weight: "weights"}
        return {name: role for name, role in roles.items() if name in self.kinds and name}

    def values(self, table: pd.DataFrame, path: Path) -> RowValues:
        """`table` has the file's row numbers, from 0, as its index."""
        if self.group in self.kinds:
            _require(
                table[self.group].notna(), f"{path}: {self.group!r} gives the groups, so it needs a value"
            )
        weights = None
        if self.weight in self.kinds:
            weights = table[self.weight].to_numpy(np.float64, na_value=np.nan)
            problem = f"{path}: {self.weight!r} gives the weights, so it needs a number of 0 or more"
            _require(pd.Series(np.isfinite(weights) & (weights >= 0), table.index), problem)
        groups, time = (
            False if _is_none(name) else name and table[name].reset_index(drop=True)
            for name in (self.group, self.time)
        )
        return RowValues(groups, time, weights)


NO_ROW_COLUMNS = RowColumns()
