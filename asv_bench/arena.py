"""Runs contestants one at a time, each in its own process, and collects failed checks."""

import math
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any, NamedTuple

from . import jobs, machine, verify
from .cases import WORKLOADS, Case, rows
from .contestants import CONTESTANTS, Fit, is_ours
from .worker import Worker, WorkerError

# Idle thread pools spin for about a tenth of a second.
PAUSE = 0.12


class Result(NamedTuple):
    seconds: float
    rss: float
    n_iter: int | None


class Arena:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.env = machine.environment(options.avx2)
        self.failures: list[str] = []
        self._workers: dict[str, Worker] = {}
        self._last: str | None = None

    def cases(self, cases: Iterable[Case] = WORKLOADS.values()) -> list[Case]:
        """The cases that `--only` leaves."""
        cases = list(cases)
        chosen = [case for case in cases if not self.options.only or case.name in self.options.only]
        self.check(bool(chosen), f"--only names none of: {', '.join(case.name for case in cases)}")
        return chosen

    def contestants(self, *names: str) -> list[str]:
        """The contestants that `--contestants` leaves and that are installed."""
        chosen = [name for name in names if name in (self.options.contestants or names)]
        missing = [name for name in chosen if not find_spec(CONTESTANTS[name].module.partition(".")[0])]
        for name in missing:
            print(f"{name} is not installed.\n")
            self.check(not is_ours(name), f"{name} cannot be imported")
        return [name for name in chosen if name not in missing]

    def check(self, holds: bool, failure: str) -> None:
        """Record a wrong result. It makes the command fail, which a missed speed target does not."""
        if not holds:
            self.failures.append(failure)

    def call(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call a module-level function in a contestant's process."""
        if name not in self._workers:
            self._workers[name] = Worker(self.env)
        if name != self._last:
            time.sleep(PAUSE)
        self._last = name
        try:
            return self._workers[name].call(function, *args)
        except WorkerError as error:
            self._workers.pop(name).close()
            raise WorkerError(f"{name}: {error}") from None

    def time(
        self,
        name: str,
        case: Case,
        job: jobs.Job,
        *,
        repeat: int | None = None,
        patience: float = 1.5,
        **options: Any,
    ) -> jobs.Timing:
        """Time a job; see `jobs.measure`."""
        repeat = repeat or self.options.repeat
        timing = self.call(name, jobs.measure, job, name, case, options, repeat, patience)
        print(f"  {case.name}, {name}: {timing.seconds:.4g} s", file=sys.stderr)
        return timing

    def fit(self, name: str, case: Case, job: jobs.Job, **options: Any) -> Result:
        """Time a job that returns a `Fit`, recompute its RSS, and check it if it is fastkm's."""
        seconds, fit = self.time(name, case, job, **options)
        rss = verify.rss(rows(case), fit)
        if is_ours(name):
            claim = f"{name} on {case.name}: inertia {fit.inertia}, recomputed {rss}"
            self.check(math.isclose(fit.inertia, rss, rel_tol=1e-6), claim)
            self.check_labels(name, case, fit)
        return Result(seconds, rss, fit.n_iter)

    def check_labels(self, name: str, case: Case, fit: Fit) -> None:
        wrong = verify.mislabelled(rows(case), fit)
        self.check(not wrong, f"{name} on {case.name}: {wrong} sampled rows are not at their nearest centre")

    def libraries(self) -> list[str]:
        """The version and BLAS kernel of each library that ran."""
        found = (worker.call(machine.library, name) for name, worker in self._workers.items())
        return list(dict.fromkeys(found))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
