"""Programs that follow the manual of the last release keep working."""

import subprocess

import pytest

from .test_docs import ROOT, run_examples

RELEASE = "025b502"


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8", check=True).stdout


def released_pages():
    try:
        paths = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").splitlines()
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"needs a git clone with the commit {RELEASE}, whose manual it reads"
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    return [path for path in paths if path.endswith(".md") and "```python" in git("show", f"{RELEASE}:{path}")]


@pytest.mark.slow
@pytest.mark.parametrize("page", released_pages())
def test_its_examples_run(page, tmp_path, monkeypatch):
    run_examples(git("show", f"{RELEASE}:{page}"), page, tmp_path, monkeypatch)
