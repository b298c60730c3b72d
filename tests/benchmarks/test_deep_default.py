import pandas as pd
import pytest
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


def test_arena_times_are_ratios_to_catboosts(tmp_path, monkeypatch, capsys):
    X, y = make_friedman1(30, random_state=0)
    (arena := tmp_path / "arena").mkdir()
    pd.DataFrame(X).assign(target=y).to_csv(arena / "price.csv.gz", index=False)
    pd.DataFrame(X).assign(target=y > 14).to_csv(arena / "churn.csv.gz", index=False)
    (arena / "index.csv").write_text("dataset,task\nprice,regression\nchurn,binary\n")

    def measure(model, split, classifies):
        assert [len(part) for part in split] == [20, 10, 20, 10]
        return {"seconds": 1.0 if model == "deep" else 8.0 if classifies else 2.0}

    def ratios(*options):
        deep_default.main(["arena-time", str(tmp_path), *options])
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[3:]]

    monkeypatch.setattr(deep_default, "measure", measure)
    assert ratios() == [0.5, 0.125, 0.25]
    assert ratios("--sets", "churn") == [0.125, 0.125]
    with pytest.raises(SystemExit, match="no set named fraud"):
        ratios("--sets", "fraud")
