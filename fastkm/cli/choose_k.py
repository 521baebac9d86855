"""`fastkm choose-k`."""

from argparse import Namespace
from pathlib import Path

from fastkm.core.files import atomic_write
from fastkm.kernels.threads.limits import limit_threads
from fastkm.reports.html import render_image
from fastkm.reports.overview import Grid, Overview, counted
from fastkm.selection import choose

from .findings import verdict
from .inputs import fit_options, k_values, read_rows
from .outputs import announce, check_outputs

_HEADINGS = {
    "k": "k",
    "rss": "RSS",
    "reference_rss": "RSS without clusters",
    "calinski_harabasz": "Calinski-Harabasz",
    "bic": "BIC",
    "silhouette": "silhouette",
}


def run(arguments: Namespace) -> None:
    options = fit_options(arguments)
    check_outputs(arguments, None, {"--plot": arguments.plot}, arguments.file)
    if arguments.plot:
        from fastkm.plot import rss_curve

        image_format = Path(arguments.plot).suffix.lower().removeprefix(".")
        if image_format not in ("png", "svg", "pdf"):
            raise ValueError(f"cannot write {arguments.plot}: the name must end in .png, .svg or .pdf")
    rows = read_rows(arguments)
    with limit_threads(arguments.threads):
        choice = choose(rows.problem(arguments, options), k_values(arguments.max_k, rows.table))
    if arguments.plot:
        with atomic_write(arguments.plot) as file:
            file.write(render_image(lambda ax: rss_curve(choice, ax), image_format))

    lines = [{name: line[name].item() for name in _HEADINGS} for line in choice.table]
    marks = dict.fromkeys(choice.candidates, "candidate") | {choice.best: "best"}
    cells = [[*line.values(), marks.get(line["k"], "")] for line in lines]
    overview = Overview(
        f"{rows.table.label}: {counted(rows.table.n_rows, 'row')}",
        [*rows.facts, ("Choice of k", verdict(choice))],
        [Grid("Each k", [*_HEADINGS.values(), ""], cells)],
        rows.table.notes,
    )
    announce(arguments, overview, rows.fields | {"best": choice.best, "candidates": choice.candidates, "table": lines})
