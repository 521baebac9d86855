"""How much memory Linux's control groups leave to this process, in either version of their interface."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MOUNTS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# Version 1 writes "no limit" as a number close to 2**63.
_UNLIMITED = 1 << 62


class _Interface(NamedTuple):
    limits: tuple[str, ...]
    usage: str
    #: The entries of memory.stat that the kernel can reclaim. Its "file" and "cache" also count tmpfs, which stays.
    page_cache: tuple[str, ...]


_V1 = _Interface(("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_active_file", "total_inactive_file"))
_V2 = _Interface(("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file"))


def free_in_cgroups() -> Iterator[int]:
    """For this process's cgroup and each above it that has a limit: the limit, less all use but the page cache."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        interface = _V1 if controllers else _V2
        for level in Path(group), *Path(group).parents:
            folder = _MOUNTS / controllers / level.relative_to("/")
            limit = min(_number(folder / name, _UNLIMITED) for name in interface.limits)
            if limit < _UNLIMITED:
                statistics = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                page_cache = sum(int(statistics.get(name, 0)) for name in interface.page_cache)
                yield limit - max(0, _number(folder / interface.usage, 0) - page_cache)


def _number(path: Path, default: int) -> int:
    text = _read(path).strip()
    return int(text) if text.isdigit() else default


def _read(path: Path) -> str:
    """A file's text. It is empty if the kernel has no such file, or a container hides it."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
