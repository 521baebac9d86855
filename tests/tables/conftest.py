from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path: Path) -> Callable[..., Path]:
    """Save text as UTF-8, or bytes as they are, and return the path."""

    def save(content: str | bytes, name: str = "table.csv") -> Path:
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("fastkm.tables.table.BATCH_CELLS", 21)
    monkeypatch.setattr("fastkm.tables.table.LEAST_BATCH_ROWS", 1)
