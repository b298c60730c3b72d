"""What `weald fit` says of its model."""

from typing import TYPE_CHECKING, Any

from weald._text import counted, listed
from weald.cli.console import with_flags
from weald.evaluation.models import DECIDING_MODELS

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from weald.evaluation.refits import TiedTable
    from weald.io.training import TrainingTable


def fit_facts(data: "TrainingTable", estimator: "BaseEstimator", seconds: float) -> dict[str, Any]:
    """The object that --json prints."""
    from weald._base.metrics import metrics_for

    classifies = data.task == "classification"
    facts = {
        "task": data.task,
        "rows": data.n_rows,
        "columns": list(data.X.columns),
        "left_out_columns": data.left_out,
        "rows_without_target": data.n_without_target,
        "classes": estimator.classes_.tolist() if classifies else None,
        "metric": metrics_for(data.task)[0].name,
        "basis": None,
        "scores": None,
        "oob_score": None,
        "oob_from_twin": False,
        "baseline": data.target_counts.max() / data.n_rows if classifies else 0.0,
        "fit_seconds": seconds,
    }
    if hasattr(estimator, "rows_per_tree_"):
        facts["rows_per_tree"] = estimator.rows_per_tree_
    if hasattr(estimator, "level_scores_"):
        facts |= {"level_scores": estimator.level_scores_.tolist(), "levels": estimator.n_levels_}
    return facts


def _tie_lines(table: "TiedTable") -> list[str]:
    lines = [with_flags(line) for line in table.ties.findings()]
    if table.ties.copies is not None:
        n_copies = int((table.ties.copies.counts == 0).sum())
        lines.append(
            f"{n_copies:,} rows are copies of others. They are held out with those, and scored once."
        )
    return lines


def _decision_lines(facts: dict[str, Any], data: "TrainingTable", is_rare: bool) -> list[str]:
    from weald._base.metrics import what_is_caught

    scores, label, lines = facts["scores"], facts.get("positive_class"), []
    if label is None:
        if not is_rare:
            return []
        means = ", ".join(f"{name} {scores[name]:.4f}" for name in ("average_precision", "roc_auc", "recall"))
        return [f"One class has most of the rows. Held out, on average over the classes: {means}."]
    share = data.target_counts[label] / data.n_rows
    if is_rare := is_rare and share < 0.5:
        lines = what_is_caught(label, share, scores)
    if facts["decision"] is not None:
        lines.append(f"It predicts {label!r} from a probability of {facts['threshold']:.3g} on.")
        if not is_rare:
            lines.append(
                f"That catches {scores['recall']:.0%} of them, and {scores['precision']:.0%} are right."
            )
    elif is_rare:
        able = "" if facts["model"] in DECIDING_MODELS else "--model deep and "
        lines.append(f"To catch more, pass {able}--decision f1, or costs such as --decision fn=20,fp=1.")
    return lines


def fit_summary(facts: dict[str, Any], data: "TrainingTable", tied: "TiedTable | None") -> list[str]:
    from weald._base.metrics import has_rare_class
    from weald._base.validation import BASES

    values = data.target_counts.index
    if classes := facts["classes"]:
        found, other = f"{counted(len(classes), 'class')} ({listed(classes)})", "regression"
        metric, guess = facts["metric"], "the commonest class"
    else:
        found, other = f"numbers from {values.min():.6g} to {values.max():.6g}", "classification"
        found += f", in {unit}" if (unit := data.target_spelling.unit) else ""
        metric, guess = facts["metric"].upper(), "the mean"
    could_be_either = values.dtype.kind in "if" and len(classes or ()) != 2
    doubt = f" If that is wrong, pass --task {other}." if could_be_either else ""
    lines = [
        f"Task: {data.task}. {facts['target']} holds {found}.{doubt}",
        *data.omissions(),
        *(_tie_lines(tied) if tied else ()),
        f"Fitted {facts['model']} on {counted(facts['rows'], 'row')} and "
        f"{counted(len(facts['columns']), 'column')} in {facts['fit_seconds']:.2f} s.",
    ]
    if n_rows := facts.get("rows_per_tree"):
        drawn = f"a random {counted(n_rows, 'row')}" if n_rows < facts["rows"] else "the whole table"
        lines.append(f"Each tree drew from {drawn}. For a score, run weald evaluate on held-out rows.")
    is_rare = tied.has_rare_class if tied else bool(classes) and has_rare_class(data.target_counts.to_numpy())
    if scores := facts.get("level_scores"):
        each = "" if is_rare else f", which scored {', '.join(f'{score:.4f}' for score in scores)}"
        lines.append(f"Kept {facts['levels']} of {counted(len(scores), 'level')}{each}.")
    if facts["oob_score"] is not None:
        lines += _decision_lines(facts, data, is_rare)
        is_out_of_bag = tied and tied.is_plain and facts["model"] not in ("boosted", "deep")
        copy = " of a bootstrapped copy" if is_out_of_bag and facts["oob_from_twin"] else ""
        baseline = f"always guessing {guess} gives {facts['baseline']:.4f}"
        if tied is None and facts["classes"]:
            baseline += " on the whole table"
        kind = "Out-of-bag" if is_out_of_bag else "Held-out"
        lines.append(f"{kind} {metric}{copy}: {facts['oob_score']:.4f} ({baseline}).")
        lines.append(f"That is its score {BASES[facts['basis']]}.")
    return [*lines, f"Saved {facts['output']}."]
