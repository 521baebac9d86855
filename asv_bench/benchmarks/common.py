"""Generated data for each regime, so that the suite needs no downloads."""

from asv_bench.cases import start_rows
from asv_bench.workloads import blobs

SHAPES = {
    "low-d": (200_000, 2, 256),
    "small-k": (500_000, 16, 8),
    "mid-d": (100_000, 64, 128),
    "high-d": (20_000, 512, 256),
}


class Regimes:
    params = [list(SHAPES), ["float32", "float64"]]
    param_names = ["shape", "dtype"]

    def setup(self, shape: str, dtype: str) -> None:
        n, d, self.k = SHAPES[shape]
        self.X = blobs(n, d, 50, dtype)
        self.centers = start_rows(self.X, self.k)
        self.prepare()
        # Compile outside the timings.
        for name in dir(self):
            if name.startswith("time_"):
                getattr(self, name)()

    def prepare(self) -> None:
        """Build whatever else the benchmarks need."""
