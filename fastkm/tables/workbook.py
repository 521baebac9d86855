"""Excel and OpenDocument workbooks."""

from python_calamine import CalamineWorkbook

from .errors import listed, quoted
from .header import HEAD_ROWS, count_filled, find_top, table_below, text_frame
from .memory import PYTHON_CELL_BYTES, check_cells, check_zip
from .table import Table


def read_workbook(source: str, sheet: str | None, header: bool | None) -> Table:
    """The named sheet, or else the first that holds a table rather than a cover note."""
    with open(source, "rb") as file:
        if file.read(2) == b"PK":  # Every format but .xls is a ZIP archive.
            check_zip(source, file)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
    names = workbook.sheet_names
    if sheet is None:
        sheet = next((name for name in names if _holds_table(workbook, name)), names[0])
    elif sheet not in names:
        raise ValueError(f"{source} has no sheet {quoted(sheet)}; its sheets are {listed(names)}")

    cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
    last_row, last_column = cells.end or (0, 0)  # One stray cell far from the table makes all between them count.
    check_cells(f"{source}: sheet {quoted(sheet)}", 0, (last_row + 1) * (last_column + 1), PYTHON_CELL_BYTES)
    rows = [list(map(_as_text, row)) for row in cells.to_python(skip_empty_area=False)]
    if not any(map(count_filled, rows[:HEAD_ROWS])):
        raise ValueError(f"{source}: sheet {quoted(sheet)} is empty")
    top, found_header = find_top(rows[:HEAD_ROWS])
    table = table_below(source, text_frame(rows[top:]), top, found_header if header is None else header)
    if len(names) > 1:
        table.notes.append(f"read sheet {quoted(sheet)} of {listed(names)}; --sheet chooses another")
    return table


def _holds_table(workbook: CalamineWorkbook, name: str) -> bool:
    rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD_ROWS)
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1


def _as_text(cell: object) -> str:
    # A workbook stores whole numbers as floats too.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
