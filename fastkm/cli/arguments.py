"""The commands and their options. Nothing slow is imported here, so that `--help` answers at once."""

import argparse
import contextlib
import csv
import re
from collections.abc import Callable
from typing import Any, NoReturn

from fastkm import __version__

from .terminal import tell

_FILE = "CSV or TSV (also .gz), Parquet (also a folder), JSON Lines, xlsx or .npy; - for standard input"
_OUTPUT = "write the rows with `cluster` and `distance` added: .csv, .tsv (also .gz) or .parquet; - for standard output"
_DISPERSIONS = ("std", "var", "cv", "mad")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"error: {message} (see `{self.prog} --help`)")
        self.exit(2)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        arguments, rest = super().parse_known_args(args, namespace)
        if "earlier" in arguments and arguments.earlier is None and arguments.k is None:
            self.error("the following arguments are required: -k")
        return arguments, rest


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastkm",
        description="Exact, feature-weighted k-means for tables and documents.",
        epilog="example: fastkm cluster customers.csv -k auto -o clustered.csv --report report.html",
    )
    parser.add_argument("--version", action="version", version=f"fastkm {__version__}")
    parser.set_defaults(weights=None, truth=None, text=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_arguments in (
        ("cluster", "group the rows of a file", _add_cluster),
        ("predict", "label the rows of a file with a saved model", _add_predict),
        ("choose-k", "find how many clusters a file has", _add_choose_k),
        ("breaks", "split one column into its optimal classes, as for a map's legend", _add_breaks),
        ("compare", "show which feature weights best recover known classes", _add_compare),
        ("warmup", "compile the kernels ahead of time, as in a container build", lambda command: None),
    ):
        add_arguments(commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}."))
    return parser


def _add_cluster(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=_FILE)
    add("-k", type=_count_or_auto, metavar="N|auto", help="the number of clusters; required without --from")
    _add_range_of_k(command)
    purpose = "refit from a saved model, under its numbers, names and preparation"
    add("--from", dest="earlier", metavar="MODEL", help=purpose)
    columns = _add_columns(command)
    _add_kinds(columns)
    columns("--truth", metavar="COL", help="known classes: left out of the features, and used to report accuracy")
    _add_text(columns)
    _add_method(command)
    add = command.add_argument_group("sizes, in rows or in total --row-weight").add_argument
    add("--balance", action="store_true", help="make the sizes equal, unless limits are given")
    add("--min-size", type=_sizes, metavar="N", help="the least size of a cluster, or one for each as A,B")
    add("--max-size", type=_sizes, metavar="N", help="the greatest size of a cluster, or one for each as A,B")
    add = command.add_argument_group("output").add_argument
    _add_list(add, "--names", "a name for each cluster, in the order of their numbers")
    add("--stability", action="store_true", help="refit on resampled rows, to see which clusters are found again")
    add("-o", "--output", metavar="OUT", help=_OUTPUT)
    add("--model", metavar="M", help="save the model for `fastkm predict` and `fastkm.load`")
    add("--report", metavar="R.html", help="write one self-contained page with the summary and plots")
    _add_json(add)
    _add_reading(command)


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file from `fastkm cluster --model` or `save`")
    add("file", metavar="FILE", help=_FILE)
    add("-o", "--output", metavar="OUT", help=f"{_OUTPUT} (the default)")
    _add_json(add)
    add("--columns", type=_names, metavar="A,B", help="the columns that stand for the model's, if named otherwise")
    add("--text", nargs="?", const="", metavar="COL", help="the column of documents, if not the model's")
    _add_threads(add)
    _add_reading(command)


def _add_choose_k(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=_FILE)
    _add_range_of_k(command)
    add("--plot", metavar="P.png", help="draw RSS against k: .png, .svg or .pdf")
    _add_json(add)
    _add_kinds(_add_columns(command))
    _add_method(command)
    _add_reading(command)


def _add_breaks(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=_FILE)
    add("--column", required=True, metavar="COL", help="the numbers to split, by name or by position from 1")
    add("-k", type=_count_or_auto, required=True, metavar="N|auto", help="the number of classes")
    add("--row-weight", metavar="COL", help="how much each row counts")
    add("-o", "--output", metavar="OUT", help=_OUTPUT.replace(" and `distance`", ""))
    _add_json(add)
    _add_threads(add)
    _add_reading(command)


def _add_compare(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=_FILE)
    _add_json(add)
    _add_columns(command)("--truth", metavar="COL", required=True, help="the known classes")
    add = command.add_argument_group("method").add_argument
    _add_scale(add)
    add("-k", type=_at_least(1), metavar="N", help="the number of clusters (default: as many as classes)")
    add("--runs", type=_at_least(1), metavar="N", help="random starts for each weighting (default: 200 or more)")
    _add_seed(add)
    _add_threads(add)
    _add_reading(command)


Add = Callable[..., Any]


def _add_columns(command: argparse.ArgumentParser) -> Add:
    add = command.add_argument_group("columns, by name or by position from 1").add_argument
    _add_list(add, "--columns", "the features (default: every numeric column that is no ID or date)")
    _add_list(add, "--ignore", "columns that are not features")
    _add_list(add, "--log", "cluster these on a logarithmic scale, which allows zeros and negative values")
    add("--vectors", metavar="COL", help="a column of lists that is the features (default: the only one)")
    add("--missing", choices=("ignore", "error"), help="leave empty cells out of the distance (the default), or stop")
    return add


def _add_kinds(add: Add) -> None:
    _add_list(add, "--categorical", "categories that count as features, or auto for all")
    add("--lat", metavar="COL", help="latitude in degrees; with --lon, cluster places by their distance on the globe")
    add("--lon", metavar="COL", help="longitude in degrees")
    add("--row-weight", metavar="COL", help="how much each row counts")


def _add_list(add: Add, option: str, purpose: str) -> None:
    add(option, type=_names, action="extend", metavar="A,B", help=purpose)


def _add_text(add: Add) -> None:
    purpose = (
        "cluster the documents in this column, or with --vectors describe the clusters by them; "
        "without COL, FILE is plain text with one document a line"
    )
    add("--text", nargs="?", const="", metavar="COL", help=purpose)
    purpose = "words to leave out besides the English stop words: a file, or A,B; none keeps every word"
    add("--stop-words", metavar="WORDS", help=purpose)


def _add_method(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("method").add_argument
    purpose = f"let features count more that spread more ({', '.join(_DISPERSIONS)}) or separate the clusters (learned)"
    add("--weights", type=_weights, metavar="W", help=f"{purpose}, or give weights as A=2,B=0.5")
    _add_scale(add)
    add("--metric", choices=("euclidean", "cosine"), help="default: euclidean")
    add("--outliers", type=_share, metavar="SHARE", help="give the farthest rows, such as 1%%, cluster -1 and no say")
    add("--effort", choices=("auto", "draft", "plain", "best"), help="how hard to search (default: auto)")
    add("--init", metavar="METHOD", help="k-means++ (the default), random, trimmed, hierarchical or 'k-means||'")
    add("--n-init", type=_at_least(1), metavar="N", help="restarts; the lowest RSS wins")
    add("--max-iter", type=_at_least(1), metavar="N", help="the most iterations of a run (default: 300)")
    _add_seed(add)
    _add_threads(add)


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading, for files that leave it unclear").add_argument
    add("--encoding", metavar="NAME", help="such as gbk or cp1252 (default: UTF-8, -16 or -32)")
    add("--separator", metavar="MARK", help="what separates the cells: a character, tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table's first row holds names")
    add("--skip-rows", type=_at_least(0), metavar="N", help="the number of rows above the table")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _add_range_of_k(command: argparse.ArgumentParser) -> None:
    command.add_argument("--min-k", type=_at_least(1), metavar="N", help="the least k to try when choosing it")
    command.add_argument("--max-k", type=_at_least(1), metavar="N", help="the largest k to try when choosing it")


def _add_json(add: Add) -> None:
    add("--json", action="store_true", help="print one JSON object instead of the summary")


def _add_scale(add: Add) -> None:
    purpose = "put the features on one scale first (default: auto, which standardises a table's columns)"
    add("--scale", choices=("auto", "standard", "minmax", "robust", "none"), help=purpose)


def _add_seed(add: Add) -> None:
    add("--seed", type=_at_least(0), default=0, metavar="N", help="the same seed gives the same result (default: 0)")


def _add_threads(add: Add) -> None:
    add("--threads", type=_at_least(1), metavar="N", help="threads to cluster on (default: every core)")


def _at_least(least: int, alternative: str = "") -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}{alternative}, not {text!r}")
        return int(text)

    return parse


def _count_or_auto(text: str) -> int | str:
    return text if text == "auto" else _at_least(1, " or auto")(text)


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"expected a share of the rows such as 1% or 0.01, not {text!r}")


def _sizes(text: str) -> float | list[float]:
    if re.search(r",0\d", text):
        raise argparse.ArgumentTypeError(f"a comma separates the clusters' limits, so write {text!r} without one")
    with contextlib.suppress(ValueError):
        sizes = [float(part) for part in text.split(",")]
        if all(size >= 0 for size in sizes):
            return sizes if sizes[1:] else sizes[0]
    raise argparse.ArgumentTypeError(f"expected a number of at least 0, or one for each cluster, not {text!r}")


def _names(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in a CSV header."""
    names = [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise argparse.ArgumentTypeError("expected a column's name")
    return list(filter(None, names))


def _weights(text: str) -> str | dict[str, float] | None:
    if text in (*_DISPERSIONS, "learned", "none"):
        return None if text == "none" else text
    try:
        return {name.strip(): float(weight) for name, weight in (pair.rsplit("=", 1) for pair in _names(text))}
    except ValueError:
        expected = f"{', '.join(_DISPERSIONS)}, learned, or weights as A=2,B=0.5"
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}") from None
