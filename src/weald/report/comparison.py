"""The page of a model comparison."""

from weald.evaluation import Comparison, wording
from weald.report import comparison_plots as plots
from weald.report.page import Section, render_page


def comparison_page(result: Comparison, *, embedded: bool = False) -> str:
    tables = [Section(table.title, table.note, table.cells, table.labels) for table in wording.tables(result)]
    data = result.datasets[0] if len(result.datasets) == 1 else f"{len(result.datasets)} data sets"
    subtitle = (
        f"{result.task.capitalize()} on {data}, judged by {result.metric} at the {result.level:g} level"
    )
    sections = tables[:2] + _plot_sections(result) + tables[2:]
    return render_page("Model comparison", subtitle, wording.verdict(result), sections, embedded=embedded)


def _plot_sections(result: Comparison) -> list[Section]:
    sections = []
    if len(result.pairs):
        note = (
            f"Each model's {result.metric} minus that of '{result.leaders[0]}', with the corrected "
            "t-test's interval. Blue is better and orange is worse; grey intervals include zero."
        )
        sections.append(Section("Differences on each data set", note, plots=plots.differences(result)))
    if min(result.ranks.shape) > 1:
        note = (
            f"Mean rank over {len(result.ranks)} data sets; 1 is best. A bar joins models that are within "
            f"Nemenyi's critical difference, {result.critical_difference:.2f}. That test sees only places, "
            "so it can differ from the verdict, which also weighs the size of each difference."
        )
        sections.append(Section("Critical-difference diagram", note, plots=[plots.mean_ranks(result)]))
    if len(result.ranks):
        note = "Seconds to fit and predict one fold, with any tuning, on a logarithmic scale."
        sections.append(Section(f"Time and {result.metric}", note, plots=[plots.score_against_time(result)]))
    return sections
