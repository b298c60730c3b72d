"""`--scheduler`."""

import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import weald
from weald.boosting import stages
from weald.dask import folders
from weald.io.tables import parquet
from weald.io.tables.reading import read_row_groups, split_table


@pytest.fixture
def on_cluster(client):
    return f"--scheduler {client.scheduler.address}"


@pytest.fixture
def folder(table, tmp_path):
    """Sorted by label, with a row counter, some rows without a target, and a column in its folders' names."""
    table = table.sort_values("kind").reset_index(drop=True).assign(line=np.arange(len(table)))
    table.loc[::100, ["kind", "amount"]] = None
    for number in range(4):
        (place := tmp_path / "plants" / f"farm={number // 2}").mkdir(parents=True, exist_ok=True)
        table[1250 * number :][:1250].to_parquet(place / f"{number}.parquet", row_group_size=500, index=False)
    table[:0].to_parquet(place / "empty.parquet", index=False)
    return tmp_path / "plants"


def test_row_group_ranges_add_up_to_the_table(folder, monkeypatch):
    monkeypatch.setattr(parquet, "_BLOCK_CELLS", 9 * 600)
    ranges = split_table(folder)
    assert [row_range.n_rows for row_range in ranges] == [1000, 250] * 4
    whole = pd.concat(read_row_groups(folder, row_range) for row_range in ranges)
    pd.testing.assert_frame_equal(whole, weald.read_table(folder))


@pytest.mark.parametrize("columns", ["-t kind --ignore amount --category count", "-t amount --ignore kind"])
def test_a_folder_that_fits_gives_the_local_results(weald_run, folder, on_cluster, columns, monkeypatch):
    fit = f"fit plants {columns} --set n_estimators=5 --set oob_score=False --json"
    local = weald_run(f"{fit} --model forest -o local.weald").facts
    monkeypatch.setattr(folders, "_SAMPLE_CELLS", 20_000)
    facts = weald_run(f"{fit} --model forest -o m.weald {on_cluster}").facts
    assert facts.pop("rows_per_tree") == facts["rows"] == 4950
    assert facts["left_out_columns"]["line"] == "identifier"
    assert facts | {"output": "", "fit_seconds": 0} == local | {"output": "", "fit_seconds": 0}
    options = "plants --id line --id count" + " --proba" * (facts["task"] == "classification")
    assert weald_run(f"predict m.weald {options} {on_cluster}") == weald_run(f"predict local.weald {options}")


@pytest.mark.parametrize("beside", ["", "--group plot --weight count", "--time sown"])
@pytest.mark.parametrize("large_rows", [400_000, 4000], ids=["whole", "in blocks"])
def test_a_folder_is_boosted_as_it_is_locally(weald_run, folder, on_cluster, beside, large_rows, monkeypatch):
    monkeypatch.setattr(stages, "LARGE_ROWS", large_rows)
    settings = "--set made_features=False --set learning_rate=0.5"
    fit = f"fit plants -t amount --ignore kind {beside} {settings} --json"
    local = weald_run(f"{fit} --model boosted -o local.weald").facts
    facts = weald_run(f"{fit} -o m.weald {on_cluster}").facts
    assert facts | {"output": "", "fit_seconds": 0} == local | {"output": "", "fit_seconds": 0}
    assert weald_run("predict m.weald plants").out == weald_run("predict local.weald plants").out


def test_a_small_folder_keeps_its_words(weald_run, on_cluster, tmp_path):
    random = np.random.default_rng(0)
    notes = pd.Series([" ".join(each) for each in random.choice(list("abcdefghijkl"), (400, 8)) + "oo"])
    (tmp_path / "notes").mkdir()
    table = pd.DataFrame({"note": notes, "x": random.random(400), "y": notes.str.contains("goo")})
    table.to_parquet(tmp_path / "notes" / "0.parquet")
    assert weald_run(f"fit notes -t y -o m.weald --json {on_cluster}").facts["oob_score"] > 0.9


def test_shards_are_reported_and_give_no_score(weald_run, folder, on_cluster):
    fit = f"fit plants -t kind -o m.weald --set n_estimators=5 {on_cluster}"
    printed = weald_run(f"{fit} --rows-per-tree 1000").out
    assert "a random 990 rows" in printed and "Out-of-bag" not in printed
    weald_run(f"{fit} --model forest --set oob_score=True").refused("oob_score needs the table in memory")
    weald_run(f"{fit} --model deep --rows-per-tree 9").refused("--rows-per-tree needs")


def test_a_file_is_fitted_as_it_is_locally(weald_run, table, on_cluster, tmp_path):
    table[:500].to_csv(tmp_path / "t.csv", index=False)
    fit = "fit t.csv -t kind --model extra-trees --json -o m.weald"
    assert weald_run(f"{fit} {on_cluster}").facts["oob_score"] == weald_run(fit).facts["oob_score"]
    weald_run(f"predict m.weald t.csv {on_cluster}").refused("must be Parquet")


def test_workers_warnings_and_errors_reach_the_user(weald_run, table, on_cluster, tmp_path):
    weald.save(weald.RandomForestClassifier(2).fit(table[["size", "soil"]], table["kind"]), "m.weald")
    table.assign(soil="peat").to_parquet("new.parquet")
    assert (
        "'soil' has labels that the model never saw"
        in weald_run(f"predict m.weald new.parquet {on_cluster}").err
    )
    table.drop(columns="size").to_parquet("new.parquet")
    weald_run(f"predict m.weald new.parquet -o out.csv {on_cluster}").refused("new.parquet", "'size'")
    assert not (tmp_path / "out.csv").exists()


def test_compare(weald_run, folder, on_cluster):
    line = "compare plants -t kind --ignore amount --models forest --folds 2 --json"
    scores = [
        [fold["log_loss"] for fold in weald_run(each).facts["scores"]]
        for each in (f"{line} {on_cluster}", line)
    ]
    assert scores[0] == scores[1]


def test_an_unreachable_scheduler(weald_run, monkeypatch):
    monkeypatch.setattr(weald.dask.cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        weald_run(f"fit t.csv -t y -o m.weald --scheduler {address}").refused("No Dask scheduler", address)


def test_without_an_address_dask_is_not_even_loaded(folder):
    script = """
import sys, weald.cli
assert weald.cli.run("fit plants -t kind -o m.weald --model forest".split()) == 0
assert weald.cli.run("predict m.weald plants -o out.csv".split()) == 0
assert "distributed" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=folder.parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
