from pathlib import Path

import pytest

import weald


def test_the_training_table_is_scored_out_of_bag(weald_run, plants):
    plants.assign(kind=plants["kind"].mask(plants.index == 3)).to_csv("plants.csv", index=False)
    fitted = weald_run("fit plants.csv -t kind --model forest -o m.weald --json").facts
    facts = weald_run("explain m.weald plants.csv -o r.html --json").facts
    assert (facts["basis"], facts["rows"]) == ("out-of-bag", 119)
    assert facts["scores"]["accuracy"] == fitted["oob_score"]
    assert list(facts["importances"]) == ["height", "soil", "bed"]
    assert "predicting kind" in Path("r.html").read_text(encoding="utf-8")


def test_other_rows_and_a_regression(weald_run, plants):
    plants = plants.drop_duplicates("height")
    plants[:80].to_csv("train.csv", index=False)
    plants[80:].iloc[:, ::-1].to_csv("test.csv", index=False)
    weald_run("fit train.csv -t height -o m.weald")
    assert f"on {len(plants) - 80} held-out rows" in weald_run("explain m.weald test.csv --column soil").out
    assert weald_run("explain m.weald plants.csv --json").facts["basis"] == "partly seen"


def test_refusals_leave_no_page(weald_run, plants):
    weald_run("fit plants.csv -t kind -o m.weald")
    weald_run("explain m.weald plants.csv -o plants.csv").refused("would be overwritten")
    weald_run("explain m.weald plants.csv -o r.html --column depth").refused("no column 'depth'")
    assert not Path("r.html").exists()


@pytest.mark.parametrize("spelling", ["2024-01-{}", "{}/01/2024"])
def test_dates_with_no_end_are_dates(weald_run, plants, spelling):
    no_end = spelling.replace("2024", "9999").replace("01", "12").format(31)
    ends = [
        no_end if kind == "tall" else spelling.format(10 + n % 20) for n, kind in enumerate(plants["kind"])
    ]
    plants.assign(ends=ends).to_csv("plants.csv", index=False)
    assert weald.read_table("plants.csv")["ends"].max().year == 9999
    assert weald_run("fit plants.csv -t kind --model forest -o m.weald --json").facts["oob_score"] > 0.95
    assert weald_run("explain m.weald plants.csv --column ENDS -o page.html").status == 0
