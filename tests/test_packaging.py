"""What users install is the whole package, and works away from this folder, with old and new dependencies."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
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


def test_only_the_runtime_looks_inside_compiled_functions():
    """ruff bans Numba's private modules and `_`-names elsewhere, but cannot see these attributes."""
    private = re.compile(r"\b(get_compile_result|get_pointer_to_function|fndesc|overloads|_nrt)\b")
    paths = [*ROOT.glob("kernels/**/*.py"), *ROOT.glob("fastkm/**/*.py")]
    assert {path.parent.name for path in paths if private.search(path.read_text())} == {"runtime"}


def call(*command, cwd, keep_path=False):
    environment = {name: value for name, value in os.environ.items() if keep_path or name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(folder, *requirements):
    """The Python of an environment that holds only these, and what they need, from the package index."""
    python = folder / "venv" / "bin" / "python"
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements, cwd=folder)
    return python


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A folder with the last commit's source distribution, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("build")
    call("git", "clone", ROOT, "clone", cwd=folder)
    call(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    shutil.rmtree(folder / "clone")
    return folder / "dist"


@pytest.mark.slow
def test_the_distributions_hold_every_module_and_no_other_package(dist):
    committed = call("git", "ls-tree", "-r", "--name-only", "HEAD", "fastkm", "kernels", cwd=ROOT).split()
    modules = {re.sub("^kernels/", "fastkm/kernels/", name) for name in committed if name.endswith(".py")}
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel, tarfile.open(next(dist.glob("*.tar.gz"))) as source:
        assert {name for name in wheel.namelist() if name.endswith(".py")} == modules
        assert {member.name.partition("/")[2] for member in source if member.isfile()} >= modules


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_install_runs_the_library_and_the_command(route, dist, tmp_path):
    source = next(dist.glob("*.whl")).as_uri() if route == "wheel" else f"git+file://localhost{ROOT}"
    python = new_environment(tmp_path, f"fastkm[cli] @ {source}")
    command = python.with_name("fastkm")

    home, inertia, has_no_stray_package = json.loads(call(python, "-c", LIBRARY, cwd=tmp_path))
    assert Path(home).is_relative_to(tmp_path / "venv")
    assert Path(home).with_name("py.typed").exists()
    assert (inertia, has_no_stray_package) == (1, True)
    (tmp_path / "rows.csv").write_text("x,y\n0,0\n1,0\n10,3\n11,3\n")
    call(command, "cluster", "rows.csv", "-k", "2", "-o", "labelled.csv", cwd=tmp_path)
    labels = [line.split(",")[2] for line in (tmp_path / "labelled.csv").read_text().splitlines()[1:]]
    assert labels[0] == labels[1] != labels[2] == labels[3]


#: Quick tests that between them reach every storage, the seeding and training kernels, and old model files.
WIDE_SELECTION = [
    "tests/test_contract.py",
    "tests/test_hard_numbers.py",
    "tests/objectives/test_reference.py",
    "tests/backends/dense/test_exactness.py",
    "tests/fitting/test_seeding.py",
    "tests/fitting/training/test_fits.py",
    "tests/models/test_stored_fixtures.py",
]


@pytest.mark.slow
@pytest.mark.parametrize("versions", ["oldest", "newest"])
def test_the_range_of_versions(versions, tmp_path):
    """The newest may lie past the upper limit in pyproject.toml, and so show that it can be raised."""
    if versions == "oldest" and sys.version_info >= (3, 13):
        pytest.skip("the oldest NumPy needs Python 3.12 or earlier")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    bounds = [re.match(r"([\w-]+)>=([\d.]+)", dependency).groups() for dependency in dependencies]
    requirements = [f"{name}=={oldest}.*" if versions == "oldest" else name for name, oldest in bounds]
    python = new_environment(tmp_path, *requirements, "dask[array,distributed]", "hypothesis", "pandas", "pytest")
    call(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *WIDE_SELECTION, cwd=ROOT, keep_path=True)
