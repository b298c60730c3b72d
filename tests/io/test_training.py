import pandas as pd
import pytest

import weald
from weald.explanation.answers import Answers
from weald.io.saved import SavedModel
from weald.io.tables.base import ReadOptions
from weald.io.training import read_training_table


@pytest.fixture
def path(tmp_path):
    kinds = [None, *["007", "7x"] * 60]
    table = pd.DataFrame({"id": range(121), "size": [0, *[1, 2] * 60], "kind": kinds})
    table.assign(tag="t" + table["id"].astype(str)).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_from_a_file_to_predictions_without_the_command_line(path, tmp_path, capsys):
    data = read_training_table(path, "kind", None, ReadOptions())
    assert (data.task, data.n_rows, data.n_without_target) == ("classification", 120, 1)
    assert data.left_out == {"id": "identifier", "tag": "identifier"}
    weald.save(weald.RandomForestClassifier(3).fit(data.X, data.y), tmp_path / "m.weald")
    saved, notes = SavedModel.load(tmp_path / "m.weald"), []
    assert (
        saved.scores(*saved.read_labelled(path, "kind", ReadOptions(), notes.append)[:2]).scores["accuracy"]
        == 1
    )
    assert notes == ["Left out 1 row with no target."]
    (piece,) = saved.predictions(path, ReadOptions(), ["id"], Answers(saved.estimator))
    assert piece.to_pylist()[1] == {"id": "1", "prediction": "007"}
    assert capsys.readouterr() == ("", "")


def test_errors_name_arguments_and_not_flags(path):
    with pytest.raises(ValueError, match="pass task classification"):
        read_training_table(path, "tag", None, ReadOptions())
