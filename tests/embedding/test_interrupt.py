"""Ctrl-C in a long fit."""

import pytest

from .process import run

CODE = """
    import os, signal, threading, time
    import numpy as np
    import fastkm, workload

    signal.signal(signal.SIGINT, signal.default_int_handler)
    workload.fingerprint()

    def delay(after, n, d, k, options):
        X, sent = np.random.default_rng(0).random((n, d), np.float32), []
        fastkm.kmeans(X[:2000], 3, **options | dict(n_init=1, effort="plain"))

        def press():
            sent.extend([time.perf_counter(), time.process_time()])
            os.kill(os.getpid(), signal.SIGINT)

        threading.Timer(after, press).start()
        try:
            while not sent:
                fastkm.kmeans(X, k, tol=0, **options)
            return 1e9  # The interrupt was lost.
        except KeyboardInterrupt:
            # Time in which other programs had the CPU does not count.
            return min(time.perf_counter() - sent[0], time.process_time() - sent[1])

    print(([delay(*case) for case in {cases}], workload.fingerprint()))
"""
QUICK = [
    (0.3, 200_000, 64, 4000, {}),
    (0.5, 200_000, 64, 4000, {"init": "random", "effort": "plain", "algorithm": "lloyd"}),
    (0.5, 2000, 8, 50, {"effort": "best"}),
    (0.3, 2000, 8, 50, {"effort": "best", "n_init": 4}),
    (0.3, 300, 4, 8, {"n_init": 5000}),
]
THOROUGH = [
    (after, *shape, options)
    for after in (0.4, 1.5)
    for shape in [(10_000_000, 3, 3000), (100_000, 768, 4000)]
    for options in [
        {"effort": "draft"},
        *({"init": init} for init in ("random", "trimmed", "hierarchical", "k-means||")),
    ]
]


@pytest.mark.parametrize("cases", [QUICK, pytest.param(THOROUGH, marks=pytest.mark.slow)], ids=["quick", "thorough"])
def test_returns_within_a_second_and_can_fit_again(cases, expected):
    delays, afterwards = run(CODE.format(cases=cases), 300)
    assert [(case, delay) for case, delay in zip(cases, delays, strict=True) if delay > 1] == []
    assert afterwards == expected
