import csv
from html.parser import HTMLParser
from pathlib import Path

import pytest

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


def test_a_cut_grid_says_what_it_omits():
    part = Grid("t", ["a", "b", "c"], [[1, 2, 3]] * 5).head(2, 2)
    assert (part.rows, part.omitted) == ([["1", "2"]] * 2, "3 more rows and 1 more column")


@pytest.mark.parametrize(
    ("value", "text"), [(1234567, "1,234,567"), (1234567.8, "1,234,568"), (0.123456, "0.12346"), (1e20, "1e+20")]
)
def test_numbers_are_readable(value, text):
    assert number(value) == text
