import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks import deep_default


def test_regression_scores_are_kept_and_resumed(tmp_path, monkeypatch, capsys):
    X, y = make_friedman1(300, random_state=0)
    (tmp_path / "regression").mkdir()
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "regression" / "friedman.csv", index=False)
    monkeypatch.setattr(deep_default, "COMPARED", ["deep", "forest"])
    command = ["regression", str(tmp_path), "--scores", str(tmp_path / "kept.csv")]
    deep_default.main(command)
    printed = capsys.readouterr().out
    deep, forest = pd.read_csv(tmp_path / "kept.csv")["rmse"]
    assert str(round(deep / forest, 3)) in printed
    monkeypatch.setattr(deep_default, "measure", None)
    deep_default.main(command)
    assert capsys.readouterr().out == printed
