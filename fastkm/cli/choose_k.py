"""`fastkm choose-k`."""

from argparse import Namespace
from pathlib import Path

from fastkm.core.files import atomic_write
from fastkm.kernels.threads.limits import limit_threads
from fastkm.reports.html import render_image
from fastkm.reports.overview import Grid, Overview, counted
from fastkm.tables.choosing import Roles
from fastkm.tables.clustering import prepare, problem_for
from fastkm.tables.reporting.summary import column_facts, distance_fact, row_notes
from fastkm.tables.request import Request

from .inputs import column_roles, fit_options, reading_options
from .outputs import announce, check_outputs, choice_fields, row_fields

_HEADINGS = {
    "k": "k",
    "rss": "RSS",
    "reference_rss": "RSS without clusters",
    "calinski_harabasz": "Calinski-Harabasz",
    "bic": "BIC",
    "silhouette": "silhouette",
}


def run(arguments: Namespace) -> None:
    check_outputs(arguments, None, {"--plot": arguments.plot}, arguments.file)
    if arguments.plot:
        from fastkm.plot import rss_curve

        image_format = Path(arguments.plot).suffix.lower().removeprefix(".")
        if image_format not in ("png", "svg", "pdf"):
            raise ValueError(f"cannot write {arguments.plot}: the name must end in .png, .svg or .pdf")
    roles, request = Roles(**column_roles(arguments)), Request("auto", arguments.min_k, arguments.max_k)
    rows, options = prepare(arguments.file, roles, **fit_options(arguments), **reading_options(arguments))
    with limit_threads(arguments.threads):
        choice = request.choose(problem_for(rows, options), rows.table.label)
    if arguments.plot:
        with atomic_write(arguments.plot) as file:
            file.write(render_image(lambda ax: rss_curve(choice, ax), image_format))

    lines = [{name: line[name].item() for name in _HEADINGS} for line in choice.table]
    marks = dict.fromkeys(choice.candidates, "candidate") | {choice.best: "best" if choice.is_clear else "suggested"}
    cells = [[*line.values(), marks.get(line["k"], "")] for line in lines]
    overview = Overview(
        f"{rows.table.label}: {counted(rows.table.n_rows, 'row')}",
        [*column_facts(rows), distance_fact(rows, options), ("Choice of k", choice.verdict)],
        [Grid("Each k", [*_HEADINGS.values(), ""], cells)],
        row_notes(rows),
    )
    fields = {
        "scale": options.scale,
        "best": choice.best,
        **choice_fields(choice),
        "table": lines,
    }
    announce(arguments, overview, row_fields(rows) | fields)
