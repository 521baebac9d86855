"""Each public function and class documents its parameters, and has an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest
from matplotlib import pyplot

import fastkm

PUBLIC = [
    *(getattr(fastkm, name) for name in fastkm.__all__),
    *(getattr(fastkm.metrics, name) for name in fastkm.metrics.__all__),
    *(getattr(fastkm.plot, name) for name in ("rss_curve", "clusters", "profiles", "convergence")),
    fastkm.text.cluster_documents,
    fastkm.text.split_terms,
]
pytestmark = pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)


def sections(public):
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(public), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_the_sections_are_complete(public):
    found, signature = sections(public), inspect.signature(public)
    assert ">>>" in found["Examples"]
    if inspect.isclass(public):
        assert "Attributes" in found
    elif signature.return_annotation is not None:
        assert "Returns" in found
    if public is not fastkm.Model:  # Users do not call its constructor.
        headings = re.findall(r"^(\S[^:\n]*)", found.get("Parameters", ""), re.M)
        assert set(re.findall(r"\w+", " ".join(headings))) == set(signature.parameters)


def test_the_examples_run(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    names = {"fastkm": fastkm, "np": np, public.__name__: public}
    tests = doctest.DocTestFinder().find(public, module=False, globs=names)
    runner = doctest.DocTestRunner()
    assert [test.name for test in tests if runner.run(test).failed] == []
    pyplot.close("all")
