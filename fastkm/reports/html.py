"""One self-contained HTML page with an overview and its plots."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastkm import __version__
from fastkm.core.display import printable

from .overview import Grid, Overview

_MOST_ROWS, _MOST_COLUMNS = 1000, 52
_NO_FONT = "some names in a plot appear as boxes; install a font that has their characters, such as Noto Sans CJK"
# Even markup that escaped `_text` could neither run nor fetch anything.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .2rem 1.5rem }
dt, footer, figcaption, .omitted { color: #566070 } dd { margin: 0 }
.grid { overflow: auto; max-height: 60rem }
table { border-collapse: collapse }
th, td { padding: .3rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid #dde2e8 }
th { position: sticky; top: 0; background: #f1f4f7 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.note { background: #fff7e0; padding: .4rem .8rem; margin: .4rem 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0 } img { width: 100% } footer { margin-top: 2rem }
"""

#: Draws on the matplotlib axes that it is given.
Drawing = Callable[[Any], Any]


def render_page(overview: Overview, drawings: Mapping[str, Drawing]) -> str:
    """`drawings` are named by their captions."""
    return "\n".join(_page(overview, drawings))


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
    yield f"<h1>{_text(overview.title)}</h1><dl>"
    yield from (f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>" for name, value in overview.facts)
    yield "</dl>"
    yield from (f'<p class="note">Note: {_text(note)}</p>' for note in overview.notes)
    for grid in overview.grids:
        yield from _table(grid.head(_MOST_ROWS, _MOST_COLUMNS))
    yield '<h2>Plots</h2><div class="plots">'
    for caption, draw in drawings.items():
        image = base64.b64encode(render_image(draw, "png")).decode()
        yield f'<figure><img alt="{_text(caption)}" src="data:image/png;base64,{image}">'
        yield f"<figcaption>{_text(caption)}</figcaption></figure>"
    yield f"</div><footer>Made with fastkm {__version__}</footer></body></html>\n"


def _table(grid: Grid) -> Iterator[str]:
    yield f'<h2>{_text(grid.title)}</h2><div class="grid"><table>'
    kinds = [' class="number"' if is_numeric else "" for is_numeric in grid.is_numeric]
    for tag, row in [("th", grid.header), *(("td", row) for row in grid.rows)]:
        cells = (f"<{tag}{kind}>{_text(cell)}</{tag}>" for cell, kind in zip(row, kinds, strict=True))
        yield f"<tr>{''.join(cells)}</tr>"
    yield "</table></div>"
    if grid.omitted:
        yield f'<p class="omitted">Not shown: {grid.omitted}.</p>'


def _text(text: str) -> str:
    return html.escape(printable(text))
