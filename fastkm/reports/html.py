"""One self-contained HTML page with an overview and its plots."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fastkm import __version__
from fastkm.core.display import printable

from .findings import TECHNICAL_CAPTIONS
from .overview import Card, Grid, Overview

_MOST_ROWS, _MOST_COLUMNS = 1000, 203
# A wider grid is split, so that it fits a printed page.
_COLUMNS_A_PAGE = 9
_NO_FONT = "some names in a plot appear as boxes; install a font that has their characters, such as Noto Sans CJK"
# Even markup that escaped `_text` could neither run nor fetch anything.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.25rem; margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin: 1.5rem 0 .4rem }
h2, h3 { break-after: avoid } tr, figure, .card, .note { break-inside: avoid }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .2rem 1.5rem }
dt, footer, figcaption, .omitted { color: #566070 } dd { margin: 0 }
.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(19rem, 100%), 1fr)); gap: .8rem }
.card { border: 1px solid #dde2e8; border-radius: .4rem; padding: .6rem .9rem; min-width: 0 }
.card h3 { margin: 0; display: flex; justify-content: space-between; gap: 1rem; overflow-wrap: anywhere }
.card h3 span { font-weight: normal; white-space: nowrap } .card dl { display: block; margin: 0 }
.card dt { font-size: .8em; margin-top: .4rem } .card dt::first-letter { text-transform: uppercase }
.bar { height: .45rem; min-width: .45rem; border-radius: .2rem; margin: .3rem 0; print-color-adjust: exact }
.grid { overflow-x: auto; margin-bottom: 1rem }
table { border-collapse: collapse }
th, td { padding: .3rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid #dde2e8 }
th { background: #f1f4f7 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.note { background: #fff7e0; padding: .4rem .8rem; margin: .4rem 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); gap: 1.5rem;
         margin-top: 1rem }
figure { margin: 0; max-width: 50rem } .grid ~ .plots figure { max-width: 28rem }
img { width: 100% } footer { margin-top: 2rem }
@media print {
  body { font-size: 9pt; margin: 0; padding: 0; max-width: none } .grid { overflow: visible }
  th, td { padding: .15rem .4rem } th, td:not(.number) { max-width: 18em }
  th.number { white-space: normal } .plots { grid-template-columns: repeat(auto-fit, minmax(45%, 1fr)) }
  .cards { grid-template-columns: repeat(3, 1fr) } .card h3 { font-size: 1em } footer { margin: 0 }
}
"""

#: Draws on the matplotlib axes that it is given.
Drawing = Callable[[Any], Any]


def render_page(overview: Overview, drawings: Mapping[str, Drawing]) -> str:
    """`drawings` are named by their captions. Those of `TECHNICAL_CAPTIONS` go last."""
    return "\n".join(_page(overview, drawings))


def render_grids(grids: Iterable[Grid]) -> str:
    """Bare tables for a notebook, which has its own style, and would typeset text between dollar signs."""
    tables = "\n".join(line for grid in grids for line in _table(grid))
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables.replace("$", "<span>$</span>")}</div>'


def render_image(draw: Drawing, image_format: str) -> bytes:
    """Needs no display, and leaves pyplot's state alone."""
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(6.4, 4.4), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        draw(figure.subplots())
        figure.savefig(image, format=image_format, dpi=150)
    # matplotlib warns once for each character that it cannot draw.
    for message in {_NO_FONT if str(found.message).startswith("Glyph") else str(found.message) for found in caught}:
        warnings.warn(message, stacklevel=2)
    return image.getvalue()


def _page(overview: Overview, drawings: Mapping[str, Drawing]) -> Iterator[str]:
    yield '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{_text(overview.title)}</title><style>{_STYLE}</style></head><body>"
    yield f"<h1>{_text(overview.title)}</h1><h2>Findings</h2>"
    yield from (f"<p>{_text(finding)}</p>" for finding in overview.findings)
    yield from (f'<p class="note">Note: {_text(note)}</p>' for note in overview.notes)
    yield from _plots({caption: draw for caption, draw in drawings.items() if caption not in TECHNICAL_CAPTIONS})
    yield from _cards(overview.cards)
    yield f"<h2>Details</h2>{_facts(overview.facts)}"
    yield from (line for grid in overview.grids if not grid.is_on_cards for line in _table(grid))
    yield from _plots({caption: draw for caption, draw in drawings.items() if caption in TECHNICAL_CAPTIONS})
    yield f"<footer>Made with fastkm {__version__}</footer></body></html>\n"


def _plots(drawings: Mapping[str, Drawing]) -> Iterator[str]:
    yield '<div class="plots">'
    for caption, draw in drawings.items():
        image = base64.b64encode(render_image(draw, "png")).decode()
        yield f'<figure><img alt="{_text(caption)}" src="data:image/png;base64,{image}">'
        yield f"<figcaption>{_text(caption)}</figcaption></figure>"
    yield "</div>"


def _cards(cards: list[Card]) -> Iterator[str]:
    """A card's bar shows the cluster's size, in its colour in the plot."""
    from matplotlib.colors import to_hex

    from fastkm.plot import palette

    largest = max((card.share for card in cards), default=0) or 1
    yield '<h2>The clusters</h2><div class="cards">'
    for card, colour in zip(cards[:_MOST_ROWS], palette(len(cards)), strict=False):
        yield f'<section class="card"><h3>{_text(card.title)}<span>{_text(card.size)}</span></h3>'
        yield f'<div class="bar" style="width: {card.share / largest:.1%}; background: {to_hex(colour)}"></div>'
        yield f"{_facts(card.facts)}</section>"
    yield "</div>"
    if len(cards) > _MOST_ROWS:
        yield f'<p class="omitted">Not shown: {len(cards) - _MOST_ROWS:,} more clusters.</p>'


def _facts(facts: list[tuple[str, str]]) -> str:
    return f"<dl>{''.join(f'<dt>{_text(name)}</dt><dd>{_text(value)}</dd>' for name, value in facts)}</dl>"


def _table(grid: Grid) -> Iterator[str]:
    grid = grid.head(_MOST_ROWS, _MOST_COLUMNS)
    yield f"<h3>{_text(grid.title)}</h3>"
    kinds, rows = [' class="number"' if is_numeric else "" for is_numeric in grid.is_numeric], grid.rows
    width, step = len(grid.header), _COLUMNS_A_PAGE - grid.n_headings
    for first in range(grid.n_headings, width, step):
        columns = [*range(grid.n_headings), *range(first, min(first + step, width))]
        header, *body = (
            f"<tr>{''.join(f'<{tag}{kinds[j]}>{_text(row[j])}</{tag}>' for j in columns)}</tr>"
            for tag, row in [("th", grid.header), *(("td", row) for row in rows)]
        )
        yield from (f'<div class="grid"><table><thead>{header}</thead>', *body, "</table></div>")
    if grid.omitted:
        yield f'<p class="omitted">Not shown: {grid.omitted}.</p>'


def _text(text: str) -> str:
    return html.escape(printable(text))
