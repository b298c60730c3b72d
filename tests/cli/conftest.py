import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from weald import cli


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """One line that holds the words, a failing status and no result."""
        assert self.status != 0
        assert self.out == ""
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(line + "\n")
        assert all(word in line for word in words), line


@pytest.fixture
def weald_run(capsys, tmp_path, monkeypatch):
    """Runs a command line, split at its spaces, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: Outcome(cli.run(line.split()), *capsys.readouterr())


@pytest.fixture
def plants(tmp_path):
    """Also saved as plants.csv."""
    random = np.random.default_rng(0)
    height, soil = random.uniform(1, 9, 120).round(2), random.choice(["clay", "loam", "sand"], 120)
    table = pd.DataFrame(
        {
            "tag": [f"{row:04}" for row in range(120)],
            "height": height,
            "soil": soil,
            "bed": random.integers(1, 5, 120),
            "kind": np.where(height + 3 * (soil == "clay") > 6, "tall", "NA"),
        }
    )
    table.to_csv(tmp_path / "plants.csv", index=False)
    return table
