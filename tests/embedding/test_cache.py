"""The disk cache of compiled kernels, on a private copy of the package. Most cases compile one small kernel."""

import compileall
import shutil

import pytest

from .process import ROOT, finish, run, start

# The weights, and how many kernels had to be compiled for them.
CODE = """
    import fastkm
    from fastkm.kernels.dense.moments import column_moments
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
    blocked = package / "fastkm" / "kernels" / "dense" / "__pycache__"
    shutil.rmtree(blocked)
    blocked.touch()
    assert run(CODE, package=package, HOME=blocked, XDG_CACHE_HOME=blocked) == (WEIGHTS, 1)


def test_a_truncated_file_is_replaced(package):
    (path,) = package.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-100])
    assert run(CODE, package=package) == (WEIGHTS, 1)
    assert run(CODE, package=package) == (WEIGHTS, 0)


def change_a_callee(package):
    """Only a file that the kernel calls into changes, which Numba's own cache would not notice."""
    with open(package / "fastkm" / "kernels" / "simd" / "vector.py", "a") as file:
        # The deviations then cancel, and every weight is 1.
        file.write("\nabsolute = instruction(lambda a: lanewise((a,), lambda _, value: value))\n")


def test_an_upgrade_never_runs_old_code(package):
    change_a_callee(package)
    assert run(CODE, package=package) == ([1, 1], 1)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_a_change_in_a_subfolder_compiles_again(package):
    module = package / "fastkm" / "kernels" / "family" / "member.py"
    module.parent.mkdir()
    module.write_text("SIZE = 1")
    assert run(CODE, package=package) == (WEIGHTS, 1)
    module.write_text("SIZE = 2")
    assert run(CODE, package=package) == (WEIGHTS, 1)


def test_a_frozen_program_never_runs_old_code(package, tmp_path):
    """Like a freezer, this ships bytecode alone and sets sys.frozen. The second release changes a callee."""
    code, program = "    import sys; sys.frozen = True" + CODE, tmp_path / "program"
    for weights in WEIGHTS, [1, 1]:
        shutil.copytree(package, program, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(program, quiet=1, force=True, legacy=True)
        for source in list(program.rglob("*.py")):
            source.unlink()
        assert run(code, package=program, XDG_CACHE_HOME=tmp_path / "cache") == (weights, 1)
        change_a_callee(package)


def test_a_full_disk_leaves_no_draft(package, tmp_path):
    code = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + CODE
    assert run(code, package=package, NUMBA_CACHE_DIR=tmp_path / "full", PYTHONDONTWRITEBYTECODE=1) == (WEIGHTS, 1)
    assert [path.is_dir() for path in (tmp_path / "full").rglob("*")] == [True]


def test_disabling_the_compiler_is_refused_with_the_reason():
    process = start("from fastkm import kmeans", NUMBA_DISABLE_JIT=1)
    assert "ImportError: fastkm cannot run with NUMBA_DISABLE_JIT set, because" in process.communicate()[1]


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
