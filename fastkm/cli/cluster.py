"""`fastkm cluster`."""

import importlib
from argparse import Namespace
from collections.abc import Callable
from typing import Any, BinaryIO

from fastkm.kernels.threads.limits import limit_threads
from fastkm.reports.html import render_page

from .inputs import fit_options
from .numbers import cluster_numbers
from .outputs import announce, check_outputs, write_outputs


def run(arguments: Namespace) -> None:
    if arguments.max_k is not None and arguments.k != "auto":
        raise ValueError("--max-k only applies with -k auto")
    options, others = fit_options(arguments), {"--model": arguments.model, "--report": arguments.report}
    check_outputs(arguments, arguments.output, others, arguments.file)
    if arguments.report:
        importlib.import_module("..plot", __package__)  # Without matplotlib, fail before the fit.

    files: dict[str, Callable[[BinaryIO], Any]] = {}
    with limit_threads(arguments.threads):
        if arguments.text is None:
            findings = cluster_numbers(arguments, options)
        else:
            from .documents import cluster_text  # Imports SciPy.

            findings = cluster_text(arguments, options)
        if arguments.report:
            page = render_page(findings.overview, findings.drawings())
            files[arguments.report] = lambda file: file.write(page.encode())
    if arguments.model:
        files[arguments.model] = lambda file: findings.model.save(file, **findings.attached)
    findings.overview.notes += write_outputs(findings.rows.table, findings.labelling, arguments.output, files)
    if written := [path for path in (arguments.output, *files) if path not in (None, "-")]:
        findings.overview.facts.append(("Wrote", ", ".join(written)))
    announce(arguments, findings.overview, findings.fields, arguments.output)
