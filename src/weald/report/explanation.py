"""The page of a model's explanation."""

from collections.abc import Callable

from weald.evaluation.explaining import Explanation, wording
from weald.evaluation.wording import Table
from weald.report import explanation_plots as plots
from weald.report.levels import level_sections
from weald.report.page import Section, render_page
from weald.report.vote_weights import vote_sections

# Sections on one kind of model's insides, at the end of the page. Each function gets every explanation, and
# returns nothing unless `result.model` is of its kind.
MODEL_SECTIONS: list[Callable[[Explanation], list[Section]]] = [level_sections, vote_sections]

_MOST_CLASSES_IN_MATRIX = 26


def explanation_page(result: Explanation, *, embedded: bool = False) -> str:
    importance = wording.importance_table(result)
    note = f"{importance.note} Lines reach two standard errors each way; grey bars may be chance."
    sections = [
        _as_section(wording.scores_table(result)),
        _errors(result),
        _calibration(result),
        Section(importance.title, note, plots=[plots.importances(result)]),
        *_dependence(result),
        *(section for sections_of in MODEL_SECTIONS for section in sections_of(result)),
    ]
    n_rows, n_columns = result.shape
    subtitle = (
        f"{type(result.model).__name__} predicting {result.target}; {n_rows:,} rows, {n_columns:,} columns"
    )
    return render_page("Model report", subtitle, wording.summary(result), sections, embedded=embedded)


def _as_section(table: Table) -> Section:
    return Section(table.title, table.note, table.cells, table.labels)


def _errors(result: Explanation) -> Section:
    if not result.classes:
        note = f"A residual is the actual value minus the predicted one, here on {result.basis} rows."
        return Section("Residuals", note, plots=[plots.residuals(result)])
    if len(result.classes) > _MOST_CLASSES_IN_MATRIX:
        return _as_section(wording.mistakes_table(result))
    note = f"Counts of {result.basis} rows, shaded by their share of the actual class. The diagonal is right."
    return Section("Confusion matrix", note, plots=[plots.confusion(result)])


def _calibration(result: Explanation) -> Section:
    if not result.classes:
        groups = "Rows in ten groups by their prediction, against each group's actual mean."
    elif len(result.classes) == 2:
        groups = (
            f"Rows grouped by the probability given to '{result.classes[1]}', against how often it came true."
        )
    else:
        groups = "Rows grouped by the probability of the predicted class, against how often it was right."
    note = f"{groups} On the diagonal, the figures can be taken at face value. Lines are 95% intervals."
    return Section("Calibration", note, plots=[plots.calibration(result)])


def _dependence(result: Explanation) -> list[Section]:
    if not result.dependence:
        return []
    note = (
        "The mean prediction when a sample of rows is given each value in turn, with their other columns "
        "left alone. It shows what the model does, not what causes what. Of many categories, the commonest "
        "are shown."
    )
    if len(result.classes) > plots.MOST_CURVES:
        note += f" These are the {plots.MOST_CURVES} classes that move most."
    return [Section("Partial dependence", note, plots=[plots.dependence(result)])]
