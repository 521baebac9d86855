"""Public tables and awkward files, untouched."""

import polars as pl
import pytest


@pytest.mark.parametrize(
    ("name", "options", "n_rows"),
    [("penguins", "", 344), ("credit_data", "", 4454), ("credit_data", "--categorical auto --log Income,Assets", 4454)],
)
def test_from_file_to_labelled_file_and_back(fastkm, shared_data, name, options, n_rows):
    path = shared_data / "tables" / f"{name}.csv"
    summary = fastkm("cluster", path, f"-k 3 -o out.csv --model m {options}".strip()).out
    assert "standardised" in summary and "missing cells are left out" in summary
    written = pl.read_csv("out.csv")
    assert written.height == n_rows and written.drop("cluster", "distance").equals(pl.read_csv(path))
    assert pl.read_csv(fastkm("predict m", path).out.encode()).equals(written)


@pytest.mark.parametrize(
    ("name", "n_rows", "features"),
    [
        ("already_clustered.csv", 40, "x y"),
        ("decimal256.parquet", 60, "x y z"),
        ("embeddings.parquet", 60, "emb"),
        ("error_cells.xlsx", 60, "x y"),
        ("flags.npy", 60, " ".join(f"column_{j}" for j in range(1, 9))),
        ("folder.parquet", 60, "x y"),
        ("gaps.csv", 40, "length mass"),
        ("hidden_sheet.xlsx", 60, "x y"),
        ("ids_and_years.csv", 40, "spend visits"),
        ("int96.parquet", 60, "x y"),
        ("mixed_cells.xlsx", 60, "x y price"),
        ("numeric_header.csv", 40, "400 405 410 415 420 425 430 435"),
        ("offset_zone.parquet", 60, "x y"),
        ("pandas_index.parquet", 60, "x y"),
        ("period.parquet", 60, "x y"),
        ("semicolons_in_text.csv", 60, "x y"),
        ("sorted_income.csv", 40, "income age"),
        ("units_row.csv", 40, "length mass"),
    ],
)
def test_awkward_files(fastkm, shared_data, name, n_rows, features):
    path = shared_data.parent / "cases" / name
    fastkm("cluster", path, "-k 2 -o out.csv --model m")
    result = fastkm.json("predict m", path, "-o out.parquet")
    assert (result["n_rows"], result["features"]) == (n_rows, features.split())
    assert sum(result["sizes"]) == n_rows - (name == "error_cells.xlsx")
    assert pl.read_csv("out.csv", infer_schema=False).height == n_rows
