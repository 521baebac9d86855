import csv
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from fastkm import Model, cluster_table, plot
from fastkm.reports.overview import Grid, number

SCRIPT, IMAGE, ESCAPE = "<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "\x1b[2J\u202e"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_everywhere(fastkm):
    rows = [["名称", SCRIPT, "面积 $x^$" + ESCAPE], [IMAGE, 1.5, 2], ["=1+1", 1.6, 2], [ESCAPE, 9, 9], ["日本", 9, 8]]
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    summary = fastkm("cluster t.csv -k 2 --report r.html -o out.csv").out
    page = Page("r.html")
    for shown in (summary, page.text):
        assert all(text in shown for text in (SCRIPT, IMAGE, "日本", "面积", r"\x1b[2J\u202e"))
        assert "\x1b" not in shown and "\u202e" not in shown
    assert "script" not in page.tags
    assert len(page.addresses) >= 2 and all(address.startswith("data:image/png") for address in page.addresses)
    assert "\n'=1+1,1.6,2," in Path("out.csv").read_text(encoding="utf-8")


def test_a_chosen_k_gets_its_curve(fastkm, blobs):
    fastkm("cluster blobs.csv -k auto --max-k 5 --report r.html")
    assert "The RSS of each k that was tried" in Page("r.html").text


def towns():
    rng = np.random.default_rng(0)
    return pl.DataFrame({"lat": rng.uniform(30, 48, 2000), "lon": rng.uniform(-120, -75, 2000)})


def test_the_report_opens_with_findings_and_ends_with_details(fastkm, blobs):
    fastkm("cluster blobs.csv -k 3 --report r.html")
    text = Page("r.html").text
    parts = (
        "Findings",
        "well separated",
        "coloured by",
        "Cluster 0",
        "set apart by",
        "typical id",
        "Details",
        "Left out",
    )
    assert sorted(parts, key=text.index) == list(parts)


@pytest.mark.parametrize("options", [{"coordinates": ("lat", "lon")}, {}])
def test_maps_have_north_up(options):
    ax = plot.clusters(cluster_table(towns(), 5, **options), towns(), Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")
    assert ax.collections[0].get_offsets()[:, 1].tolist() == pytest.approx(towns()["lat"].to_list())


def test_an_outlier_does_not_squeeze_the_plot():
    X = np.r_[np.random.default_rng(0).normal(size=(300, 2)), [[0, 99999]]]
    ax = plot.clusters(Model.from_centers(X[-3:]), X, Figure().subplots())
    assert ax.get_ylim()[1] < 5 and "1 remote row outside" in ax.get_title()


@pytest.mark.slow
def test_a_browser_prints_all_of_forty_clusters(tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (browser and shutil.which("pdftotext")):
        pytest.skip("needs Chromium or Chrome, and pdftotext from poppler-utils")
    cluster_table(towns(), 40, coordinates=("lat", "lon")).report(tmp_path / "r.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync no-pdf-header-footer" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    paths = f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={tmp_path / 'r.pdf'}"
    command = [browser, *(f"--{flag}" for flag in flags.split()), *paths, (tmp_path / "r.html").as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "r.pdf", "-"], encoding="utf-8", timeout=60)
    before, details = text.split("Details")
    # Each has a card, a row among the sizes, and a column among the centres.
    for pattern, part in (r"Cluster (\d+)", before), (r"(?m)^\s*(\d+) .*%", details), (r"cluster\s(\d+)", details):
        assert set(map(int, re.findall(pattern, part))) == set(range(40))


def test_a_cut_grid_says_what_it_omits():
    part = Grid("t", ["a", "b", "c"], [[1, 2, 3]] * 5).head(2, 2)
    assert (part.rows, part.omitted) == ([["1", "2"]] * 2, "3 more rows and 1 more column")


@pytest.mark.parametrize(
    ("value", "text"), [(1234567, "1,234,567"), (1234567.8, "1,234,568"), (0.123456, "0.12346"), (1e20, "1e+20")]
)
def test_numbers_are_readable(value, text):
    assert number(value) == text
