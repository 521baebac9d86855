"""Pictures of a fit. Each function draws on `ax`, or on a new figure, and returns the axes."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastkm.analysis.summary import as_model, checked_labels, names_of, summarize
from fastkm.backends import open_source
from fastkm.backends.dense.gaps import GappedPoints
from fastkm.backends.dense.points import joined
from fastkm.backends.projection import coordinates, project
from fastkm.backends.trimming import trimmed_labels
from fastkm.core.display import printable
from fastkm.core.hints import Fitted, Matrix, SampleWeight
from fastkm.fitting.sampling import Sample, gather, sampler_around
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model

if TYPE_CHECKING:
    from fastkm.selection import Choice

try:
    from matplotlib import colormaps, font_manager, patheffects, rcParams, ticker
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('Plots need matplotlib: pip install "fastkm[plot]"', name=error.name) from None

# More dots than this only cover each other.
_MOST_DOTS = 20_000
_MOST_NUMBERED = 60
_MOST_PROFILE_FEATURES = 24
_MOST_PROFILE_CLUSTERS = 40
_MOST_WRITTEN_CELLS = 160
_MOST_CANDIDATES = 5
_LONGEST_NAME = 28
# An axis leaves out this share of the rows at either end, if they would stretch it by more than this factor.
_REMOTE_SHARE, _MOST_STRETCH = 0.01, 2.5
# Standard deviations at which the colours are saturated, so that a cluster of outliers does not bleach the rest.
_STRONGEST_CONTRAST = 3
_LATITUDE = re.compile(r"(.*[\W_])?lat(itude)?([\W_].*)?|纬度", re.IGNORECASE)
_TRIMMED = 0.0, 0.0, 0.0, 1.0
_LINE, _ACCENT, _GREY = "#1f77b4", "#d62728", "#777777"


def rss_curve(choice: "Choice", ax: Axes | None = None) -> Axes:
    """RSS against k from `choose_k`, with its candidates and the curve of data without clusters.

    Parameters
    ----------
    choice : Choice
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> fastkm.plot.rss_curve(fastkm.choose_k(X, range(1, 5))).figure.savefig("rss.png")
    """
    ax, table = _axes(ax), choice.table
    ax.plot(table.k, table.reference_rss, "--", color=_GREY, linewidth=1, label="without clusters")
    ax.plot(table.k, table.rss, "o-", color=_LINE, markersize=3, label="the data")
    for k in choice.candidates[:_MOST_CANDIDATES]:
        for rss in table.rss[table.k == k]:
            ax.plot(k, rss, "o", color=_ACCENT, markersize=9, fillstyle="full" if k == choice.best else "none")
            above = k == choice.best or k < table.k[0] + 0.15 * np.ptp(table.k)
            offset, side = ((5, 7), "left") if above else ((-7, -10), "right")
            ax.annotate(f"k = {k}", (k, rss), offset, textcoords="offset points", ha=side, color=_ACCENT)
    _rss_axis(ax, table.rss)
    title = f"Best k: {choice.best}" if choice.is_clear else f"Suggested k: {choice.best}, on weak evidence"
    ax.set(xlabel="clusters, k", title=title if choice.best > 1 else "No clusters found")
    ax.legend(frameon=False)
    return ax


def clusters(
    model: Fitted,
    X: Matrix,
    ax: Axes | None = None,
    *,
    labels: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """The rows, coloured by cluster, and the centres.

    Over two columns are shown on their first two principal axes in the model's distance. Many rows are
    represented by a sample that keeps small, remote clusters. Trimmed rows are black, and a missing cell is drawn
    at its centre's value. A few rows that would squeeze the others into a corner are left outside the frame, and
    counted in the title. A map has north up.

    Parameters
    ----------
    model : Model or fitted estimator
    X : as for `fastkm.kmeans`
    ax : matplotlib.axes.Axes, optional
    labels : array of shape (n_samples,), optional
        As for `fastkm.summarize`.
    feature_names : list of str, optional
        By default those of the model or of X.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> fastkm.plot.clusters(fastkm.kmeans(X, 3), X).figure.savefig("clusters.png")
    """
    model, source = as_model(model), open_source(X)
    with limit_threads(model.n_threads):
        points, names = model.bind(source), names_of(model, source, feature_names)
        centers = model.space.internal(model.centers)
        sample = gather(points, sampler_around(points, centers, _MOST_DOTS, np.random.default_rng(0)))
        if labels is not None or model.prices is not None:
            drawn = checked_labels(model.predict(source) if labels is None else labels, model, source)[sample.indices]
        else:
            drawn = sample.points.nearest(centers)
        dots, marks, titles = _plane(model, sample, np.maximum(drawn, 0), names)
        drawn = drawn if model.cutoff is None else trimmed_labels(sample.points, centers, model.cutoff)
    ax, colours = _axes(ax), np.vstack([palette(model.n_clusters), _TRIMMED])
    area = float(np.clip(24_000 / len(dots), 2, 30))
    ax.scatter(dots[:, 0], dots[:, 1], c=colours[drawn], s=area, alpha=0.7, linewidths=0, rasterized=len(dots) > 2000)
    if model.n_clusters > _MOST_NUMBERED:
        ax.scatter(marks[:, 0], marks[:, 1], c="black", s=6, linewidths=0)
    else:
        for c, mark in enumerate(marks):
            halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
            ax.text(
                mark[0],
                mark[1],
                str(c),
                ha="center",
                va="center",
                fontsize=8,
                weight="bold",
                path_effects=halo,
                clip_on=True,
            )
        ax.update_datalim(marks)
    ax.set_xlabel(_shorten(titles[0]), **_as_text(titles))
    ax.set_ylabel(_shorten(titles[1]), **_as_text(titles))
    if model.space.d == 1:
        ax.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    shown = "" if sample.is_whole else f", {len(dots):,} of {source.shape[0]:,} rows"
    if model.space.metric == "geographic":  # A degree of longitude is shorter away from the equator.
        ax.set_aspect(1 / max(np.cos(np.radians(np.median(dots[:, 1]))), 0.2), adjustable="datalim")
    elif n_outside := _frame_the_bulk(ax, dots, sample.points.weights):
        shown += f", {n_outside:,} remote row{'s' * (n_outside > 1)} outside the frame"
    ax.set_title(f"{model.n_clusters} cluster{'s' * (model.n_clusters > 1)}{shown}")
    return ax


def profiles(
    model: Fitted,
    X: Matrix,
    ax: Axes | None = None,
    *,
    sample_weight: SampleWeight = None,
    labels: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """A grid of the centres' values, coloured by how far each is from the overall mean.

    Of many clusters it shows the largest, and of many features those that differ most between them.

    Parameters
    ----------
    model : Model or fitted estimator
    X : as for `fastkm.kmeans`
    ax : matplotlib.axes.Axes, optional
    sample_weight : array-like of shape (n_samples,), optional
    labels : array of shape (n_samples,), optional
        As for `fastkm.summarize`.
    feature_names : list of str, optional
        By default those of the model or of X.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> fastkm.plot.profiles(fastkm.kmeans(X, 3), X).figure.savefig("profiles.png")
    """
    summary = summarize(model, X, sample_weight=sample_weight, labels=labels, feature_names=feature_names, n_rows=1)
    rows = np.sort(np.argsort(-summary.shares, kind="stable")[:_MOST_PROFILE_CLUSTERS])
    strengths = np.abs(summary.contrasts[rows]).max(axis=0)
    columns = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_PROFILE_FEATURES])
    ax, contrasts = _axes(ax), summary.contrasts[np.ix_(rows, columns)]
    limit = min(strengths.max(), _STRONGEST_CONTRAST) or 1.0
    image = ax.imshow(contrasts, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    if contrasts.size <= _MOST_WRITTEN_CELLS and len(columns) <= 10:
        for (i, j), contrast in np.ndenumerate(contrasts):
            colour = "white" if abs(contrast) > 0.6 * limit else "black"
            value = summary.centers[rows[i], columns[j]]
            text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"
            ax.text(j, i, text, ha="center", va="center", fontsize=min(9, 56 / len(columns)), color=colour)
    names = [_shorten(summary.feature_names[j]) for j in columns]
    slant = 40 if len(names) <= 12 else 70
    ax.set_xticks(range(len(names)), names, rotation=slant, ha="right", rotation_mode="anchor", **_as_text(names))
    ax.set_yticks(range(len(rows)), [f"{c} ({summary.sizes[c]:,})" for c in rows], fontsize=min(10, 240 / len(rows)))
    parts = zip(contrasts.shape, summary.contrasts.shape, ("clusters", "features"), strict=True)
    cuts = [f"{shown} of {whole:,} {unit}" for shown, whole, unit in parts if shown < whole]
    ax.set(ylabel="cluster (rows)", title=", ".join(["Centres", *cuts]))
    unit = "difference" if as_model(model).space.objective.normalizes_rows else "standard deviations"
    ax.figure.colorbar(image, ax=ax, label=f"{unit} from the mean")
    return ax


def convergence(model: Fitted, ax: Axes | None = None) -> Axes:
    """The RSS at each iteration of the winning run, over bars for the rows that changed cluster.

    Parameters
    ----------
    model : Model or fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> fastkm.plot.convergence(fastkm.kmeans(X, 3)).figure.savefig("convergence.png")
    """
    model = as_model(model)
    if not model.history:
        raise ValueError("Expected a model with a history of iterations, but this one has none.")
    ax, steps = _axes(ax), np.arange(1, model.n_iter + 1)
    rss, moved = np.array([(step.inertia, step.moved) for step in model.history]).T
    ax.plot(steps, rss, "o-", color=_LINE, markersize=3)
    _rss_axis(ax, rss)
    ax.set(xlabel="iteration", xlim=(0.4, model.n_iter + 0.6), title=f'Stopped by "{model.stop_reason}"')
    bars = ax.twinx()
    bars.bar(steps, moved, color=_GREY, alpha=0.25)
    bars.set_yscale("symlog", linthresh=1, linscale=0.3)
    bars.set_ylabel("rows that moved (bars)", color=_GREY)
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Picks a backend, which a caller with its own axes may not want.

    return pyplot.subplots(layout="constrained")[1]


def _rss_axis(ax: Axes, rss: np.ndarray) -> None:
    ax.set(ylabel="RSS", yscale="log" if 0 < 50 * rss.min() < rss.max() else "linear")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _frame_the_bulk(ax: Axes, dots: np.ndarray, weights: np.ndarray) -> int:
    """Narrow each axis that a few remote dots would stretch. Returns how many dots that hides."""
    is_outside = np.zeros(len(dots), bool)
    for values, limits in zip(dots.T, ("xlim", "ylim"), strict=True):
        order = np.argsort(values)
        shares = np.cumsum(weights[order]) / weights.sum()
        low, high = values[order[np.searchsorted(shares, [_REMOTE_SHARE, 1 - _REMOTE_SHARE])]]
        if 0 < _MOST_STRETCH * (high - low) < np.ptp(values):
            is_near = np.abs(values - (low + high) / 2) <= high - low
            margin = (high - low) / 20
            ax.update({limits: (values[is_near].min() - margin, values[is_near].max() + margin)})
            is_outside |= ~is_near
    return int(is_outside.sum())


def _plane(model: Model, sample: Sample, labels: np.ndarray, names: list[str]) -> tuple[Any, Any, list[str]]:
    """Where the sample's rows and the centres are drawn, and the titles of the two axes."""
    space, points, centers = model.space, sample.points, model.space.internal(model.centers)
    if isinstance(points, GappedPoints):
        filled = np.where(np.isnan(points.source.X), model.centers[labels], points.source.X)
        points = joined([filled], points.sample_weight).bind(space)
    if space.n_features <= 2:
        dots = space.external(points.values(np.arange(points.n)))
        if space.metric == "geographic" or (space.d == 2 and _LATITUDE.fullmatch(names[0])):  # North is up.
            return dots[:, ::-1], model.centers[:, ::-1], names[::-1]
        if space.d == 2:
            return dots, model.centers, names
        heights = labels + np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
        return np.c_[dots, heights], np.c_[model.centers, np.arange(model.n_clusters)], [names[0], "cluster"]
    scores, axes, _ = project(coordinates(points), points.weights, 2)
    # A centre of unit length lies far outside its rows, so it is drawn at their mean.
    rss, sizes = (np.bincount(labels, each, len(centers)) for each in (points.own_distances(centers, labels), None))
    centers *= space.objective.mean_over_center(rss, sizes)[:, None]
    offsets = (centers - points.values(np.zeros(1, np.intp))) * np.sqrt(space.weights)
    marks = offsets[:, : space.d] @ axes + scores[0]
    dots, marks = (np.pad(part, [(0, 0), (0, 2 - part.shape[1])]) * 2.0**space.exponent for part in (scores, marks))
    return dots, marks, ["first principal axis", "second principal axis"]


def palette(k: int) -> np.ndarray:
    """Each cluster's colour in `clusters`, as RGBA. Colours repeat after 40."""
    pairs, shades = (colormaps[name](np.arange(20)) for name in ("tab20", "tab20b"))
    return np.resize(np.concatenate([pairs[::2], pairs[1::2], *(shades[first::4] for first in range(4))]), (k, 4))


def _shorten(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _as_text(names: Iterable[str]) -> dict[str, Any]:
    """Text properties that show names as they are, with installed fonts for what the default one lacks."""
    missing = {ord(c) for name in names for c in printable(name)}
    missing -= _characters(font_manager.findfont(font_manager.FontProperties()))
    families = list(rcParams["font.family"])
    for font in font_manager.fontManager.ttflist:
        # The last-resort font claims every character, and draws boxes.
        if missing and not font.name.startswith("Last Resort") and missing & _characters(font.fname):
            families.append(font.name)
            missing -= _characters(font.fname)
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@functools.lru_cache(maxsize=8)
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files.
        return frozenset()
