import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.model_selection import cross_val_score

from benchmarks import arena


def test_errors_are_cross_validated_and_set_against_the_published_ones(tmp_path, capsys):
    X, y = make_friedman1(90, random_state=0)
    (folder := tmp_path / "arena").mkdir()
    pd.DataFrame(X).assign(target=y).to_csv(folder / "price.csv.gz", index=False)
    (folder / "index.csv").write_text("dataset,task\nprice,regression\n")
    (folder / "errors.csv").write_text("dataset,model,error\nprice,CatBoost (default),7\n")
    spec = "forest:n_estimators=5"
    arena.main([str(tmp_path), "--models", spec, "--output", str(tmp_path / "out.csv")])
    error = pd.read_csv(tmp_path / "out.csv", header=None).iloc[0, 2]
    X, y = arena.read(folder, "price")
    scoring, folds = "neg_root_mean_squared_error", list(arena.splits(y))
    assert len(folds) == 9
    assert error == pytest.approx(
        -cross_val_score(arena.build(spec, "regression"), X, y, cv=folds, scoring=scoring).mean()
    )
    assert f"{7 / error:.3f}".rstrip("0") in capsys.readouterr().out
