"""Race fastkm against other k-means libraries, and print the results as Markdown.

Progress goes to standard error. The exit status is 1 if a result is wrong; a missed target is only
reported.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import machine, races
from .arena import Arena
from .contestants import CONTESTANTS
from .worker import WorkerError


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    known = races.discover()
    listing = "\n".join(f"  {name:10} {race.__doc__.splitlines()[0]}" for name, race in known.items())
    parser = argparse.ArgumentParser(
        prog="python -m asv_bench.race",
        description=__doc__,
        epilog=f"races:\n{listing}\n\ncontestants:\n  {', '.join(CONTESTANTS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("races", nargs="*", default=["same-work"], metavar="RACE", help="default: same-work")
    add("--only", nargs="+", metavar="WORKLOAD", help="run these workloads alone")
    add("--contestants", nargs="+", choices=CONTESTANTS, metavar="NAME", help="run these contestants alone")
    add("--repeat", type=positive, default=5, metavar="N", help="best of N runs, fewer if slow (default: 5)")
    add("--seeds", type=positive, default=10, metavar="N", help="seeds to average over (default: 10)")
    add("--avx2", action="store_true", help="hold fastkm and the peers to AVX2")
    add("--charts", type=Path, metavar="FOLDER", help="write the charts of quality and optima here")
    for name, race in known.items():
        if hasattr(race, "add_arguments"):
            race.add_arguments(parser.add_argument_group(name))
    options = parser.parse_args()
    if unknown := [name for name in options.races if name not in known]:
        parser.error(f"no race called {', '.join(unknown)}; choose from {', '.join(known)}")
    return options


def run(name: str, options: argparse.Namespace) -> list[str]:
    """Run one race, and return its failed checks."""
    race = races.discover()[name]
    title, _, description = race.__doc__.partition("\n")
    print(f"## {title.rstrip('.')}\n\n{description.strip()}\n")
    with closing(Arena(options)) as arena:
        try:
            race.run(arena)
        except (WorkerError, FileNotFoundError) as error:
            arena.failures.append(str(error))
        print(machine.hardware(options.avx2), *(f"{used}." for used in arena.libraries()), end="\n\n")
        return [f"{name}: {failure}" for failure in arena.failures]


def main() -> int:
    options = parse_options()
    # The checks' own BLAS threads would spin into the next timing.
    with threadpool_limits(1):
        failures = [failure for name in options.races for failure in run(name, options)]
    for failure in failures:
        print(f"FAILED {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
