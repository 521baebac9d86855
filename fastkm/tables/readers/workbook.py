"""Excel and OpenDocument workbooks."""

from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from fastkm.tables.cells import from_objects
from fastkm.tables.errors import explained, listed, quoted
from fastkm.tables.libraries import pa
from fastkm.tables.memory import PYTHON_CELL_BYTES, check_cells, check_zip
from fastkm.tables.numerals import looks_numeric
from fastkm.tables.table import Table

from .body import tidy_table
from .header import HEAD_ROWS, find_layout
from .options import ReadOptions


def read_workbook(path: str, options: ReadOptions) -> Table:
    """The named sheet, or else the first visible one that holds a table rather than a cover note."""
    with explained(f"cannot read {path}", CalamineError):
        with open(path, "rb") as file:
            if file.read(2) == b"PK":  # Every format but .xls is a ZIP archive.
                check_zip(path, file)
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        name, sheet = _find_sheet(path, workbook, options.sheet)
        label = f"{path}: sheet {quoted(name)}"
        last_row, last_column = sheet.end or (0, 0)  # One stray cell far from the table makes all between them count.
        check_cells(label, 0, (last_row + 1) * (last_column + 1), PYTHON_CELL_BYTES)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    head = [list(map(_as_text, row)) for row in rows[: HEAD_ROWS + (options.skip_rows or 0)]]
    layout = find_layout(label, head, options)
    columns = [from_objects([_as_cell(row[at]) for row in rows[layout.body :]]) for at in range(len(head[0]))]
    table = tidy_table(
        path, pa.Table.from_arrays(columns, list(map(str, range(len(columns))))), head[layout.top], layout
    )
    if len(names := workbook.sheet_names) > 1:
        table.notes.append(f"read sheet {quoted(name)} of {listed(names)}; sheet=... chooses another")
    table.needs_bom = True
    return table


def _find_sheet(path: str, workbook: CalamineWorkbook, wanted: str | None) -> tuple[str, Any]:
    if wanted is not None and wanted not in workbook.sheet_names:
        raise ValueError(f"{path} has no sheet {quoted(wanted)}; its sheets are {listed(workbook.sheet_names)}")
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [wanted] if wanted else [one.name for one in workbook.sheets_metadata if (one.typ, one.visible) == shown]
    if not names:
        raise ValueError(f"{path} has no visible sheet; name one of {listed(workbook.sheet_names)} with sheet=...")
    sheets = {}
    for name in names:
        sheet = sheets[name] = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sum(any(looks_numeric(str(cell)) for cell in row) for row in sheet.to_python(nrows=HEAD_ROWS)) > 1:
            return name, sheet
    return max(sheets.items(), key=lambda item: item[1].height)


def _as_cell(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell  # Whole numbers are stored as floats too.
    return cell.value if isinstance(cell, CellError) else cell


def _as_text(cell: Any) -> str:
    return "" if cell is None else str(_as_cell(cell))
