import numpy as np
import pandas as pd
import pytest

import weald
from weald.report import explanation
from weald.report.page import Section

MARKUP = "<b>$x$ & co"


def explained(n_classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            MARKUP: random.choice([MARKUP, "plain"], 300),
            "day": pd.date_range("2020-01-01", periods=300),
            "wait": pd.to_timedelta(random.integers(90, size=300), "min"),
        }
    )
    codes = np.minimum(np.arange(300) + random.integers(20, size=300), 299) * (n_classes or 300) // 300
    y = pd.Series([f"{MARKUP}{code}" for code in codes] if n_classes else codes, name=MARKUP)
    kind = weald.RandomForestClassifier if n_classes else weald.RandomForestRegressor
    return weald.explain(kind(20, random_state=0).fit(X, y), X, y, time=False)


@pytest.mark.parametrize(
    ("n_classes", "errors"), [(0, "Residuals"), (2, "Confusion matrix"), (40, "Commonest mistakes")]
)
def test_the_page_stands_alone_and_names_stay_text(n_classes, errors, tmp_path):
    explained(n_classes).save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for title in (
        "Scores on out-of-bag rows",
        errors,
        "Calibration",
        "Importance of columns",
        "Partial dependence",
    ):
        assert f"<h2>{title}</h2>" in page
    assert "&lt;b&gt;$x$ &amp; co</text>" in page
    assert not any(word in page for word in ("<b>", "<script", "src=", 'href="http'))


def test_a_model_adds_its_own_sections_to_the_notebook_view(monkeypatch):
    monkeypatch.setattr(
        explanation, "MODEL_SECTIONS", [lambda result: [Section(f"{len(result.model)} trees")]]
    )
    fragment = explained(3)._repr_html_()
    assert "<h2>20 trees</h2>" in fragment
    assert "<html" not in fragment
