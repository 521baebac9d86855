"""`fastkm cluster`."""

import importlib
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from fastkm.kernels.threads.limits import limit_threads
from fastkm.loading import load_predictor
from fastkm.models.model import Model
from fastkm.reports.html import render_page
from fastkm.reports.overview import Overview
from fastkm.tables.clustering import cluster_table
from fastkm.tables.reporting.summary import table_drawings, table_overview
from fastkm.tables.result import TableClusters

from .inputs import column_roles, fit_options, reading_options, request_options, stop_words
from .outputs import Findings, announce, check_outputs, fit_fields, row_fields, write_outputs
from .terminal import in_command_terms


def run(arguments: Namespace) -> None:
    if arguments.earlier and arguments.init:
        raise ValueError("--from gives the start, so it cannot be combined with --init")
    if arguments.stop_words is not None and arguments.text is None:
        raise ValueError("--stop-words only applies with --text")
    check_outputs(
        arguments, arguments.output, {"--model": arguments.model, "--report": arguments.report}, arguments.file
    )
    if arguments.earlier:  # --model may replace it, as a monthly refit would.
        check_outputs(arguments, arguments.output, {"--report": arguments.report}, arguments.earlier)
    if arguments.report:
        importlib.import_module("..plot", __package__)  # Without matplotlib, fail before the fit.

    files: dict[str, Callable[[BinaryIO], Any]] = {}
    with limit_threads(arguments.threads):
        if arguments.text is None or arguments.vectors:
            findings = _cluster_table(arguments)
        else:
            from .documents import cluster_text  # Imports SciPy.

            findings = cluster_text(arguments)
        if arguments.report:
            findings.overview.notes = list(map(in_command_terms, findings.overview.notes))
            page = render_page(findings.overview, findings.drawings())
            files[arguments.report] = lambda file: file.write(page.encode())
    if arguments.model:
        files[arguments.model] = findings.save
    findings.overview.notes += write_outputs(
        findings.table, findings.labelling, arguments.output, files, findings.names
    )
    if written := [path for path in (arguments.output, *files) if path not in (None, "-")]:
        findings.overview.facts.append(("Wrote", ", ".join(written)))
    announce(arguments, findings.overview, findings.fields, arguments.output)


def _cluster_table(arguments: Namespace) -> Findings:
    options = column_roles(arguments) | fit_options(arguments) | reading_options(arguments)
    options |= {"text": "text"} if arguments.text == "" else {}
    if arguments.earlier:
        options["init"] = load_predictor(arguments.earlier)[0]
        if not isinstance(options["init"], Model | TableClusters):
            raise ValueError(f"--from needs a model of a table, but {arguments.earlier} is one of documents")
    options |= request_options(arguments) | {"names": arguments.names, "stop_words": stop_words(arguments)}
    clusters = cluster_table(arguments.file, **options)
    fit, model = clusters.fitted(), clusters.model
    is_shown = arguments.report or not arguments.json
    overview = table_overview(clusters, bool(arguments.report)) if is_shown else Overview("", [], [], clusters.notes)
    optional = {name: getattr(clusters, name) for name in ("accuracy", "stability", "top_terms")}
    fields = row_fields(fit.rows) | fit_fields(model, fit.labelling, fit.choice, names=clusters.names, **optional)
    fields |= {"centers": clusters.centers, "feature_weights": model.feature_weights, "scale": fit.options.scale}
    if fit.migration is not None:
        fields["migration"] = [dict(zip(("from", "to", "rows"), move, strict=True)) for move in fit.migration.tolist()]
        fields |= {"scale": "earlier", "drift": [found._asdict() for found in fit.drift]}
    drawings = partial(table_drawings, clusters)
    return Findings(fit.rows.table, fit.labelling, overview, fields, drawings, clusters.save, clusters.given_names)
