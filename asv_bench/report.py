"""Markdown tables and verdicts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

from .contestants import is_ours

# Case, then contestant.
Grid = Mapping[str, Mapping[str, Any]]

ABSENT = "–"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def excess(value: float, reference: float) -> str:
    return f"{value / reference - 1:+.3%}"


def table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for line in (header, ["---"] * len(header), *lines):
        print("| " + " | ".join(map(str, line)) + " |")
    print()


def pluck(grid: Grid, field: str) -> Grid:
    return {case: {name: getattr(cell, field) for name, cell in row.items()} for case, row in grid.items()}


def columns(grid: Grid) -> list[str]:
    return list(dict.fromkeys(name for row in grid.values() for name in row))


def _lines(grid: Grid, show: Callable[[Any], str]) -> list[list[str]]:
    names = columns(grid)
    return [[case, *(show(row[n]) if n in row else ABSENT for n in names)] for case, row in grid.items()]


def grid_table(title: str, grid: Grid, show: Callable[[Any], str] = str) -> None:
    table([title, *columns(grid)], _lines(grid, show))


def rss_table(rss: Grid, reference: str) -> None:
    """Show each RSS against the reference contestant's, where that one ran."""
    shown = {
        case: {
            name: excess(value, row[reference]) if reference in row and name != reference else f"{value:.6g}"
            for name, value in row.items()
        }
        for case, row in rss.items()
    }
    grid_table("RSS", shown)


def leads(seconds: Grid, name: str, rivals: Sequence[str] | None = None) -> list[float]:
    """How many times faster `name` is than the fastest rival (by default any peer), where both ran."""
    ratios = []
    for row in seconds.values():
        others = [value for other, value in row.items() if (other in rivals if rivals else not is_ours(other))]
        if name in row and others:
            ratios.append(min(others) / row[name])
    return ratios


def speed_table(title: str, seconds: Grid, rivals: Sequence[str] | None = None) -> None:
    """Show the times, and each fastkm contestant's lead with its geometric mean."""
    ours = [name for name in columns(seconds) if is_ours(name) and leads(seconds, name, rivals)]
    lines = _lines(seconds, duration)
    for line, (case, row) in zip(lines, seconds.items(), strict=True):
        line += ["".join(map(times, leads({case: row}, name, rivals))) or ABSENT for name in ours]
    if ours and len(lines) > 1:
        means = [f"**{times(geometric_mean(leads(seconds, name, rivals)))}**" for name in ours]
        lines.append(["Geometric mean", *[""] * len(columns(seconds)), *means])
    rival = " or ".join(rivals) if rivals else "fastest peer"
    table([title, *columns(seconds), *(f"{name} vs {rival}" for name in ours)], lines)


def verdict(target: str, measured: str, met: bool) -> None:
    print(f"Target: {target}. Measured: {measured} ({'met' if met else '**missed**'}).\n")


def lead_verdict(what: str, ratios: Sequence[float], each: float = 0, mean: float = 0) -> None:
    if ratios and each:
        verdict(f"{what} ≥ {each:g}× on each", f"lowest {times(min(ratios))}", min(ratios) >= each)
    if ratios and mean:
        measured = geometric_mean(ratios)
        verdict(f"{what} ≥ {mean:g}× in geometric mean", times(measured), measured >= mean)


def limit_verdict(what: str, values: Sequence[float], limit: float, show: Callable[[float], str]) -> None:
    if values:
        verdict(f"{what} ≤ {show(limit)}", f"at most {show(max(values))}", max(values) <= limit)


def rss_verdict(rss: Grid, name: str, reference: str, slack: float) -> None:
    gaps = [row[name] / row[reference] - 1 for row in rss.values() if name in row and reference in row]
    limit_verdict(f"RSS of {name} against {reference}", gaps, slack, "{:+.3%}".format)
