"""Free memory under control groups, read from a copy of the kernel's files."""

import sys

import pytest

from fastkm.core import cgroups, memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")

V1 = {
    "own": "4:memory:/a/b\n3:cpu:/\n0::/",
    "memory/a/b/memory.limit_in_bytes": 9223372036854771712,
    "memory/a/memory.limit_in_bytes": 1000,
    "memory/a/memory.usage_in_bytes": 900,
    "memory/a/memory.stat": "inactive_file 1\ntotal_cache 500\ntotal_active_file 100\ntotal_inactive_file 200",
}
V2 = {
    "own": "0::/a/b",
    "a/b/memory.max": 1000,
    "a/b/memory.high": "max",
    "a/b/memory.current": 900,
    "a/b/memory.stat": "anon 400\nfile 500\nshmem 200\nactive_file 100\ninactive_file 200",
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_MOUNTS", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "own")
    return tmp_path


@pytest.mark.parametrize(
    ("files", "free"),
    [
        pytest.param(V1, 400, id="version 1"),
        pytest.param(V2, 400, id="version 2"),
        pytest.param(V2 | {"a/b/memory.high": 700}, 100, id="memory.high"),
        pytest.param(V2 | {"a/b/memory.high": 500}, 0, id="over memory.high"),
        pytest.param(V2 | {"a/memory.max": 5000, "a/memory.current": 4950}, 50, id="a busy sibling"),
        pytest.param({"own": "0::/hidden", "memory.max": 1000, "memory.current": 250}, 750, id="a container's view"),
    ],
)
def test_free_memory_is_the_limit_less_all_use_but_the_page_cache(mount, files, free):
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    assert memory.free_bytes() == free


def test_a_kernel_without_cgroups_sets_no_limit(mount):
    assert memory.free_bytes() > 1 << 20
