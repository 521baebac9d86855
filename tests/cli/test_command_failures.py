import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    return subprocess.Popen([sys.executable, *arguments], env=os.environ | {"PYTHONPATH": str(ROOT)}, **options)


def folder_contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (
            "x,y\n1,2\n3,\n5,6\n",
            "--missing error",
            "'y': the cell is empty; fill it, leave the column out with --ignore, or use --missing ignore",
        ),
        ("x;y\n1.200;2\n950;4\n", "", "say which mark is decimal with --decimal"),
        ("x,y\n1,2\n3,4\n", "--lat x", "--lat and --lon go together"),
        (
            "x,y\n1,2\n3,4\n",
            "--lat x --lon y --log x",
            "--lat and --lon gives all of the features, so it cannot be combined with --log",
        ),
        ("x,y\n1,2\n3,4\n", "--categorical x --weights cv", "--categorical cannot be combined with --weights cv"),
        ("x,y\n1,2\n3,\n", "--row-weight y", "row 3, column 'y': a row's weight must be"),
        ("x,y\n1,2\n3,4\n", "--vectors x", "'x' does not hold lists"),
        ("x,log=...\n1,2\n3,4\n", "--columns z", "its columns are 'x', 'log=...'"),
        ("x,y\n1,2\n3,abc\n5,6\n", "", "row 3, column 'y': 'abc' is not a finite number"),
        ("x,y\n1,2\n3,4\n", "--columns x,z", "no column 'z'"),
        ("x,y\na,b\nc,d\n", "", "no numeric column"),
        ("", "", "t.csv is empty"),
        ("x,y\n", "", "no data rows"),
        ("x,y\n1,2\n", "", "-k 2 asks for more clusters than the 1 row(s)"),
        ("x,y\n-1,2\n3,4\n", "--weights cv", "('x'), which holds both signs. Use --scale minmax"),
        ("x,y\n1,2\n3,4\n", "--weights x=-1", "Expected --weights to be finite and not negative"),
        ("x,y\n1,2\n3,4\n", "--weights x=2 --ignore x", "'x', which is not a feature"),
        ("x,y\n1,2\n3,4\n", "--weights heavy", "expected std, var, cv, mad"),
        ("x,y\n1,2\n3,4\n", "--metric cosine --scale minmax", "Expected --scale none with --metric cosine"),
        ("x,y\n1,2\n3,4\n", "--init best", "--init"),
        ("x,y\n1,2\n3,4\n", "-k 0", "at least 1 or auto"),
        ("x,y\n1,2\n3,4\n", "--max-k 5", "only applies with -k auto"),
        ("x,y\n1,2\n3,4\n", "-o t.csv", "is an input file"),
        ("x,y\n1,2\n3,4\n", "--model ./t.csv", "is an input file"),
        ("x,y\n1,2\n3,4\n", "--report t.csv", "is an input file"),
        ("x,y\n1,2\n3,4\n", "--model out.csv", "--model and -o both name out.csv"),
        ("x,y\n1,2\n3,4\n", "--report none/r.html", "its folder does not exist"),
        ("x,y\n1,2\n3,4\n", "-o - --json", "cannot both use standard output"),
        ("x,y\na b,2\nc d,4\n", "--text x", "usable term"),
        ("x,y\n1,2\n3,4\n", "--text x --scale minmax", "--scale applies to numeric columns"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(fastkm, content, options, cause):
    Path("t.csv").write_text(content)
    Path("out.csv").write_text("an earlier result")
    before = folder_contents()
    assert cause in fastkm.error(f"cluster t.csv -k 2 -o out.csv --model m {options}".strip())
    assert folder_contents() == before


def test_a_missing_file(fastkm):
    assert "none.csv: No such file" in fastkm.error("cluster none.csv -k 2")


def test_predict_failures(fastkm, blobs):
    fastkm("cluster blobs.csv -k 3 --model m")
    Path("cut").write_bytes(Path("m").read_bytes()[:-40])
    Path("narrow.csv").write_text("x\n1\n")
    before = folder_contents()
    assert "no column 'y'" in fastkm.error("predict m narrow.csv -o out.csv")
    assert "cut is truncated or damaged" in fastkm.error("predict cut blobs.csv -o out.csv")
    assert "not a fastkm model" in fastkm.error("predict blobs.csv m -o out.csv")
    assert "is an input file" in fastkm.error("predict m blobs.csv -o m")
    assert folder_contents() == before


@pytest.mark.parametrize(("fault", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt(), 130)])
def test_no_output_appears_unless_all_do(fastkm, blobs, monkeypatch, fault, status):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr("fastkm.tables.writing._as_csv", fail)
    outcome = fastkm.run("cluster blobs.csv -k 3 -o out.csv --model m")
    assert (outcome.status, outcome.err.count("\n"), os.listdir()) == (status, 1, ["blobs.csv"])


def test_a_warning_is_one_line(fastkm):
    Path("t.csv").write_text("x,y\n1.5,2\n1.5,2\n1.5,2\n")
    _, out, err = fastkm("cluster t.csv -k 2 --report r.html")
    assert err.startswith("fastkm: warning: Number of distinct clusters (1)") and err.count("\n") == 1
    assert "3 rows in 2 clusters" in out


@pytest.mark.parametrize(("module", "extra"), [("polars", "fastkm[cli]"), ("matplotlib", "fastkm[plot]")])
def test_a_missing_extra_is_named(fastkm, blobs, module, extra):
    script = f"import sys, fastkm.cli; sys.modules[{module!r}] = None; sys.exit(fastkm.cli.main())"
    process = python("-c", script, "cluster", "blobs.csv", "-k", "3", "--report", "r.html", stderr=subprocess.PIPE)
    message = process.communicate()[1].decode()
    assert (process.returncode, message.count("\n")) == (1, 1) and extra in message


def test_a_reader_that_stops_early_causes_no_noise(fastkm):
    Path("t.csv").write_text("x,y\n" + "1.5,2\n2.5,1\n" * 50_000)
    command = ["-m", "fastkm", "cluster", "t.csv", "-k", "2", "-o", "-"]
    with python(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"x,y,cluster,distance\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "numba", "polars"}),
        ("cluster blobs.csv -k 3 --model m -o out.csv", {"sklearn", "matplotlib", "pandas"}),
        (f"predict {Path('fixtures', 'weighted-v1.fastkm')} blobs.csv --columns x,y --json", {"sklearn"}),
        ("cluster texts.csv --text text -k 2", {"sklearn"}),
    ],
)
def test_slow_libraries_are_not_imported_in_vain(fastkm, blobs, command, unwanted):
    Path("texts.csv").write_text("text\nred apples\ngreen apples\nfast cars\n")
    Path("fixtures").symlink_to(ROOT / "tests" / "fixtures")
    process = python("-X", "importtime", "-m", "fastkm", *command.split(), stderr=subprocess.PIPE, text=True)
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "argparse" in imported and not imported & unwanted
