"""From a file to rows that a model can learn from."""

import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from weald._engine.buffers import LARGEST_FLOAT32, Array
from weald.cli.console import counted, listed
from weald.cli.options import Reading
from weald.cli.targets import kind_of_target, understand_target
from weald.io.tables import TEXT, TableError, match_columns, read_table
from weald.io.tables.names import position_name

_FEWEST_ROWS = 10  # among fewer, distinct values prove nothing
_NEARLY_ALL = 0.9
_FEW_LABELS = 30
_PROSE_CHARACTERS = 40
_FINGERPRINT_BYTES = 1 << 20
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key)$|^(id[\W_]|(no|nr|index|row|row.?names|unnamed: 0)\.?$))|[a-z]I[Dd]$"
)


@dataclass
class TrainingTable:
    X: pd.DataFrame
    y: Array
    task: str
    left_out: dict[str, str]  # the reason, by column
    n_without_target: int
    groups: Array | None = None

    def label_columns(self) -> list[str]:
        """Estimators must be told, or they take a table whose labels are all digits for numbers."""
        return [name for name, values in self.X.items() if _holds_labels(values)]

    def with_labels_by_dtype(self) -> pd.DataFrame:
        """X for `categorical_features="from_dtype"`, which would ignore a categorical's order."""
        X = self.X.astype(dict.fromkeys(self.label_columns(), "category"))
        for name, values in X.select_dtypes("category").items():
            if values.cat.ordered:
                X[name] = values.cat.codes.where(values.notna())
        return X

    def omissions(self) -> list[str]:
        lines = []
        if self.left_out:
            columns = listed(f"{name} ({reason})" for name, reason in self.left_out.items())
            lines.append(f"Left out {counted(len(self.left_out), 'column')}: {columns}.")
        if self.n_without_target:
            lines.append(f"Left out {counted(self.n_without_target, 'row')} with no target.")
        return lines


def read_training_table(
    path: Path,
    target: str,
    task: str | None,
    reading: Reading,
    *,
    ignore: Iterable[str] | None = None,
    keep: Iterable[str] | None = None,
    categories: Iterable[str] | None = None,
    group: str | None = None,
    sample: Callable[[dict[str, str]], pd.DataFrame] | None = None,
) -> TrainingTable:
    """`sample` stands in for the reader: given the kinds, it returns some rows of a Parquet table."""
    ignore, keep, categories = list(ignore or ()), list(keep or ()), list(categories or ())
    unused = dict.fromkeys(ignore, "ignored") | ({group: "groups"} if group else {})
    if target in (*unused, *keep, *categories):
        raise ValueError(f"{target!r} is the target, so no other option can name it.")
    # Any column can be read as labels, even one of lists.
    kinds = dict.fromkeys([*categories, *ignore], "category") | ({group: TEXT} if group else {})
    kinds[target] = kind_of_target(task)
    X = sample(kinds) if sample else read_table(path, kinds=kinds, **vars(reading))
    column = understand_target(X.pop(target), task, path, None if sample else reading)
    if column.task == "classification" and (column.values == column.values[0]).all():
        raise ValueError(f"{path}: the target {target!r} has only one value, so there is nothing to learn.")

    wanted = {*_named(keep, X, path), *categories}
    # pandas and R write their row numbers first, under no name, and keep them when rows are sampled.
    has_header = not all(re.fullmatch(r"column_\d+", name) for name in (*X.columns, target))
    aliases = {position_name(0): "index"} if has_header else {}
    reasons = {
        name: _why_useless(aliases.get(name, name), values)
        for name, values in X.items()
        if name not in wanted
    }
    left_out = {name: reason for name, reason in reasons.items() if reason} | unused
    X = X if column.present.all() else X[column.present]
    groups, X = X[group].to_numpy() if group else None, X.drop(columns=list(left_out))
    table = TrainingTable(X, column.values, column.task, left_out, int((~column.present).sum()), groups)
    if not X.shape[1]:
        advice = " --keep keeps one." if len(left_out) > len(unused) else ""
        raise ValueError(f"{path}: there is no column to learn from. {' '.join(table.omissions())}{advice}")
    table.X = X.astype({name: "category" for name in categories if name in X})
    refuse_infinities(table.X, path)
    return table


def _holds_labels(values: pd.Series) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return not values.cat.ordered
    return values.dtype.kind == "O" and pd.api.types.infer_dtype(values) == "string"


def _named(names: list[str], X: pd.DataFrame, path: Path) -> Iterable[str]:
    try:
        return match_columns(names, X.columns).values()
    except TableError as error:
        raise error.within(path) from None


def _why_useless(name: str, values: pd.Series) -> str | None:
    """Trees can learn rows by heart from an identifier, and its order may give the target away."""
    values = values.dropna()
    if values.empty:
        return "empty"
    if len(values) < _FEWEST_ROWS:
        return None
    if values.dtype.kind in "iuf":
        counts_rows = values.iloc[-1] in (len(values) - 1, len(values)) and (np.diff(values) == 1).all()
        first = values.iloc[0] - values.index[0]  # a sample has gaps, but its index has them too
        counts_rows = counts_rows or (first in (0, 1) and (values - values.index == first).all())
        is_named_so = _IDENTIFIER_NAME.search(name) and (values % 1 == 0).all()
        is_identifier = counts_rows or (is_named_so and values.nunique() >= _NEARLY_ALL * len(values))
        return "identifier" if is_identifier else None
    if not pd.api.types.is_string_dtype(values):
        return None
    n_labels = values.nunique()
    if n_labels < _NEARLY_ALL * len(values) and (n_labels <= _FEW_LABELS or 2 * n_labels <= len(values)):
        return None
    if values.str.len().mean() > _PROSE_CHARACTERS:
        return "free text"
    return "identifier" if n_labels >= _NEARLY_ALL * len(values) else None


def fingerprint(path: Path) -> int | None:
    """Enough to know a training file again, whatever it is then called."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return zlib.crc32(stream.read(_FINGERPRINT_BYTES), path.stat().st_size % 2**32)


def refuse_infinities(X: pd.DataFrame, path: Path) -> None:
    """The estimators refuse them too, but cannot say where they are."""
    floats = X.select_dtypes("floating")
    too_large = np.abs(floats.to_numpy(np.float64, na_value=np.nan)) > LARGEST_FLOAT32
    if too_large.any():
        row, column = np.argwhere(too_large)[0]
        raise ValueError(
            f"{path}: column {floats.columns[column]!r} has {floats.iat[row, column]} in data row "
            f"{floats.index[row] + 1}, which is too large for a model. Correct or empty that cell."
        )
