"""What users install is the whole package, and works away from this folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = """
import json, importlib.util, fastkm
model = fastkm.KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
print(json.dumps([fastkm.__file__, model.inertia_, importlib.util.find_spec("kernels") is None]))
"""


def test_no_subpackage_is_missing_from_the_wheel():
    """setuptools finds a folder only if it has an __init__.py."""
    walk = os.walk(ROOT / "fastkm", followlinks=True)
    with_code = [(folder, names) for folder, _, names in walk if any(name.endswith(".py") for name in names)]
    assert [folder for folder, names in with_code if "__init__.py" not in names] == []


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_install_runs_the_library_and_the_command(route, tmp_path):
    """Installs the last commit, with its dependencies from the package index, into an empty environment."""
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":  # Built from the source distribution, so that is tested too.
        call("git", "clone", ROOT, "clone", cwd=tmp_path)
        call(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=tmp_path)
        shutil.rmtree(tmp_path / "clone")
        source = next(tmp_path.glob("dist/*.whl")).as_uri()
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "fastkm"))
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        f"fastkm[cli] @ {source}",
        cwd=tmp_path,
    )

    home, inertia, has_no_stray_package = json.loads(call(python, "-c", LIBRARY, cwd=tmp_path))
    assert Path(home).is_relative_to(tmp_path / "venv")
    assert Path(home).with_name("py.typed").exists()
    assert (inertia, has_no_stray_package) == (1, True)
    (tmp_path / "rows.csv").write_text("x,y\n0,0\n1,0\n10,3\n11,3\n")
    call(command, "cluster", "rows.csv", "-k", "2", "-o", "labelled.csv", cwd=tmp_path)
    labels = [line.split(",")[2] for line in (tmp_path / "labelled.csv").read_text().splitlines()[1:]]
    assert labels[0] == labels[1] != labels[2] == labels[3]
