"""What a table has that a model never saw: new labels, and numbers beyond the training range."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from weald._columns.encoding import encode_column, new_labels
from weald._columns.errors import LABELS_SHOWN, TableWarning
from weald._columns.inputs import Inputs
from weald._columns.schema import Schema
from weald._text import listed

_MOST_WARNINGS = 3


@dataclass
class Novelty:
    """By column, gathered over the pieces of a table."""

    labels: dict[str, list[object]] = field(default_factory=dict)  # the first few
    n_outside: Counter[str] = field(default_factory=Counter)
    n_filled: Counter[str] = field(default_factory=Counter)

    def look_at(self, features: pd.DataFrame, inputs: Inputs | None) -> None:
        """`features` are the model's columns, in order."""
        if inputs is None:
            return
        columns = (inputs.schema or Schema.of_numbers(features)).columns
        for at, (column, (name, cells)) in enumerate(zip(columns, features.items(), strict=True)):
            if column.levels and name not in self.labels:
                if found := new_labels(cells, encode_column(column, cells)):
                    self.labels[name] = list(found)[:LABELS_SHOWN]
            elif inputs.ranges is not None and not np.isnan(inputs.ranges[0, at]):
                numbers, (low, high) = encode_column(column, cells), inputs.ranges[:, at]
                margin = 1e-6 * (high - low or abs(high))  # the range may be of float32
                self.n_outside[name] += int(((numbers < low - margin) | (numbers > high + margin)).sum())
                self.n_filled[name] += int((numbers == numbers).sum())

    def add(self, later: "Novelty") -> None:
        self.labels = later.labels | self.labels
        self.n_outside += later.n_outside
        self.n_filled += later.n_filled

    def warn(self) -> None:
        messages = [
            f"Column {name!r} has labels that the model never saw or did not keep, such as "
            f"{', '.join(map(repr, labels))}. They count as missing."
            for name, labels in self.labels.items()
        ]
        if len(messages) > _MOST_WARNINGS:
            shown = listed(f"{name!r} ({labels[0]!r})" for name, labels in self.labels.items())
            problem = (
                f"{len(messages)} columns have labels that the model never saw or did not keep: {shown}."
            )
            messages = [f"{problem} They count as missing."]
        shares = {name: self.n_outside[name] / count for name, count in self.n_filled.items() if count}
        if outside := [f"{name!r} ({share:.0%})" for name, share in shares.items() if share > 0.5]:
            messages.append(
                f"Most values lie outside the range that the model was trained on in {listed(outside)}. "
                "Trees do not follow a trend beyond it."
            )
        for message in messages:
            warnings.warn(message, TableWarning, stacklevel=2)
