"""A write that a signal or a full disk cuts short leaves nothing behind."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastkm.core.files import atomic_write
from tests.embedding.process import run, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_the_drafts_and_still_ends_the_process(tmp_path, name):
    (tmp_path / "old").write_text("old")
    process = start(f"""
        import os, signal
        from fastkm.core.files import atomic_write
        os.chdir({str(tmp_path)!r})
        signal.signal(signal.{name}, signal.SIG_DFL)
        with atomic_write("old") as first, atomic_write("new"):
            first.write(b"half")
            signal.raise_signal(signal.{name})
    """)
    process.communicate()
    assert process.returncode == -getattr(signal, name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "old"}


@pytest.mark.parametrize(
    "setup", ["signal.signal(15, lambda *_: None)", "signal.signal(15, signal.SIG_IGN)", "faulthandler.register(15)"]
)
def test_a_programs_own_handler_works_during_and_after_a_write(tmp_path, setup):
    assert run(f"""
        import faulthandler, signal
        from fastkm.core.files import atomic_write
        {setup}
        with atomic_write({str(tmp_path / "out")!r}) as file:
            signal.raise_signal(15)
            file.write(b"all")
        signal.raise_signal(15)
        print(True)
    """)
    assert (tmp_path / "out").read_text() == "all"


def test_handlers_are_as_they_were_after_a_write_from_any_thread(tmp_path):
    def write(name):
        with atomic_write(tmp_path / name) as file:
            file.write(b"all")

    before = list(map(signal.getsignal, signal.valid_signals()))
    write("main")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, "other").result()
    with pytest.raises(FileNotFoundError, match="none/out'"):
        write("none/out")
    assert list(map(signal.getsignal, signal.valid_signals())) == before
    assert sorted(os.listdir(tmp_path)) == ["main", "other"]
