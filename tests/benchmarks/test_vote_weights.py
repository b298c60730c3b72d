import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

from benchmarks import vote_weights
from benchmarks.vote_variants import Adam, all_variants
from weald import WeightedForestClassifier


def test_the_shared_variants_are_what_the_estimator_gives():
    X, y = load_wine(return_X_y=True)
    found = all_variants(X[::2], y[::2], X[1::2], ["published"])
    for name, options in {
        "order 0.7": {},
        "nested": {"alpha": "auto"},
        "top 1": {"alpha": "auto", "top_k": 1},
    }.items():
        model = WeightedForestClassifier.as_published(random_state=0, **options).fit(X[::2], y[::2])
        assert np.array_equal(found[name], model.predict_proba(X[1::2]))


def test_adams_first_step_is_its_learning_rate():
    np.testing.assert_allclose(Adam(0.1)(None, np.array([3.0, -0.01])), [0.1, -0.1], rtol=1e-5)


def test_a_table_replaces_the_one_under_its_name(tmp_path):
    accuracies = {"forest": [0.8, 0.7], "order 0.1": [0.9, 0.6], "order 1.9": [0.5, 0.7]}
    scores = pd.DataFrame(accuracies).melt(var_name="model", value_name="accuracy", ignore_index=False)
    scores = scores.reset_index(names="dataset").assign(log_loss=1.0, classes=2)
    table = vote_weights.answer(vote_weights.with_maximum(scores), [("maximum", "forest")])
    assert "| +5.00 | 1/1/0 | +0.0% |" in table
    page = tmp_path / "page.md"
    page.write_text("<!-- orders -->\n| old |\n\nText\n")
    vote_weights.fill_page(page, {"orders": table})
    assert page.read_text() == f"<!-- orders -->\n{table}\n\nText\n"
