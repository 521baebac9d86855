import json
from typing import NamedTuple

import numpy as np
import pytest

from fastkm.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `fastkm` in this process. An argument that is a str is split at spaces."""

    def __init__(self, capfd):
        self._capfd = capfd

    def run(self, *parts):
        argv = [word for part in parts for word in (part.split(" ") if isinstance(part, str) else [str(part)])]
        try:
            status = main(argv)
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *self._capfd.readouterr())

    def __call__(self, *parts):
        outcome = self.run(*parts)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, *parts):
        return json.loads(self(*parts, "--json").out, parse_constant=pytest.fail)

    def error(self, *parts):
        status, out, err = self.run(*parts)
        assert status != 0 and out == ""
        assert err.startswith("fastkm: error: ") and err.count("\n") == 1
        return err


@pytest.fixture
def fastkm(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capfd)


@pytest.fixture
def blobs(tmp_path):
    """blobs.csv: groups of 10, 30 and 20 rows, in that order. Returns its two features."""
    groups = np.repeat([0, 1, 2], [10, 30, 20])
    X = (np.array([[1, 9], [5, 1], [9, 7]])[groups] + np.random.default_rng(0).normal(0, 0.2, (60, 2))).round(3)
    lines = [f"{i + 1},r{i},{x},{y},{'abc'[g]}\n" for i, ((x, y), g) in enumerate(zip(X, groups, strict=True))]
    (tmp_path / "blobs.csv").write_text("id,name,x,y,kind\n" + "".join(lines))
    return X
