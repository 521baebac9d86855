"""`fastkm cluster`."""

import importlib
from argparse import Namespace
from collections.abc import Callable
from typing import Any, BinaryIO

from fastkm.kernels.threads.limits import limit_threads
from fastkm.reports.html import render_page
from fastkm.reports.overview import Overview
from fastkm.reports.tables import table_drawings, table_overview
from fastkm.tables.clustering import cluster_table

from .inputs import column_roles, fit_options, reading_options, stop_words
from .outputs import Findings, announce, check_outputs, fit_fields, row_fields, write_outputs
from .terminal import in_command_terms


def run(arguments: Namespace) -> None:
    if arguments.max_k is not None and arguments.k != "auto":
        raise ValueError("--max-k only applies with -k auto")
    if arguments.stop_words is not None and arguments.text is None:
        raise ValueError("--stop-words only applies with --text")
    check_outputs(
        arguments, arguments.output, {"--model": arguments.model, "--report": arguments.report}, arguments.file
    )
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
    findings.overview.notes += write_outputs(findings.table, findings.labelling, arguments.output, files)
    if written := [path for path in (arguments.output, *files) if path not in (None, "-")]:
        findings.overview.facts.append(("Wrote", ", ".join(written)))
    announce(arguments, findings.overview, findings.fields, arguments.output)


def _cluster_table(arguments: Namespace) -> Findings:
    options = column_roles(arguments) | fit_options(arguments) | reading_options(arguments)
    options |= {"text": "text"} if arguments.text == "" else {}
    clusters = cluster_table(
        arguments.file, arguments.k, max_k=arguments.max_k, stop_words=stop_words(arguments), **options
    )
    fit, model = clusters.fitted(), clusters.model
    is_shown = arguments.report or not arguments.json
    overview = table_overview(clusters) if is_shown else Overview("", [], [], clusters.notes)
    fields = row_fields(fit.rows) | fit_fields(model, fit.labelling, fit.choice, clusters.accuracy)
    fields |= {"centers": clusters.centers, "feature_weights": model.feature_weights, "scale": fit.options.scale}
    if fit.top_terms:
        fields["top_terms"] = fit.top_terms
    return Findings(fit.rows.table, fit.labelling, overview, fields, lambda: table_drawings(clusters), clusters.save)
