"""The disk cache of compiled kernels, on a private copy of the package. Most cases compile one small kernel."""

import shutil

import pytest

from .process import ROOT, finish, run, start

# The weights, and how many kernels had to be compiled for them.
CODE = """
    import fastkm
    from fastkm.kernels.moments import column_moments
    weights = fastkm.dispersion_weights([[0, 0], [2, 6]], "mad").tolist()
    print((weights, column_moments.stats.cache_misses.total()))
"""
WEIGHTS = [0.5, 1.5]


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warmed")
    shutil.copytree(ROOT / "fastkm", folder / "fastkm", ignore=shutil.ignore_patterns("__pycache__"))
    assert run(CODE, package=folder) == (WEIGHTS, 1)
    return folder


@pytest.fixture
def package(warmed, tmp_path):
    return shutil.copytree(warmed, tmp_path / "site")


def test_the_next_process_compiles_nothing(package):
    assert run(CODE, package=package) == (WEIGHTS, 0)


def test_nowhere_to_write(package):
    # A file in place of each folder stops even root, whom permissions do not.
    blocked = package / "fastkm" / "kernels" / "__pycache__"
    shutil.rmtree(blocked)
    blocked.touch()
    assert run(CODE, package=package, HOME=blocked, XDG_CACHE_HOME=blocked) == (WEIGHTS, 1)


def test_a_truncated_file_is_replaced(package):
    (path,) = package.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-100])
    assert run(CODE, package=package) == (WEIGHTS, 1)
    assert run(CODE, package=package) == (WEIGHTS, 0)


def test_an_upgrade_never_runs_old_code(package):
    """Only a file that the kernel calls into changes, which Numba's own cache would not notice."""
    with open(package / "fastkm" / "kernels" / "vector.py", "a") as file:
        file.write(
            "\nabsolute = instruction(lambda a: lanewise((a,), lambda _, value: value))\n"
        )  # The deviations then cancel, and every weight is 1.
    assert run(CODE, package=package) == ([1, 1], 1)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_cold_processes_at_once(package, tmp_path):
    settings = {"package": package, "NUMBA_CACHE_DIR": tmp_path / "cold"}
    processes = [start(CODE, **settings) for _ in range(3)]
    assert [finish(process)[0] for process in processes] == [WEIGHTS] * 3
    assert run(CODE, **settings) == (WEIGHTS, 0)
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.slow
def test_whole_fits_in_cold_processes_at_once(tmp_path, expected):
    code = "import workload; print(workload.fingerprint())"
    processes = [start(code, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    assert [finish(process, 300) for process in processes] == [expected] * 2
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == expected
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")} == written
