"""The examples in the manual run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)


def run_examples(text, name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "example"}
    for example in examples(text):
        if '__name__ == "__main__"' in example:  # It starts processes that import it, so it must be a script.
            Path("example.py").write_text(example, encoding="utf-8")
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            subprocess.run([sys.executable, "example.py"], env=environment, check=True, timeout=600)
        else:
            exec(compile(example, name, "exec"), namespace)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    run_examples(page.read_text(encoding="utf-8"), str(page), tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_page_has_the_layers_of_the_import_contract_and_the_example_that_runs():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    cells = re.findall(r"^\| (`.*?) \|", page.split("\n## ")[1], re.M)
    layers = [set(layer.split(" : ")) - {"__main__"} for layer in contract["layers"]]
    assert [set(re.findall(r"`(\w+)/?`", cell)) for cell in cells] == layers
    (shown,) = re.findall(r"^```python notest\n(.*?)^```", page, re.M | re.S)
    assert shown in (ROOT / "examples" / "poisson.py").read_text(encoding="utf-8")
