"""Time the measures that fit every subset of the features.

Run ``OMP_NUM_THREADS=1 python benchmarks/linear_speed.py [MEASURE ...]``. Each case
has a process of its own, so that its peak memory is its own. Needs Linux or macOS.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from sklearn_condimp.datasets import make_correlated_regression
from sklearn_condimp.linear import (
    dominance_analysis,
    hierarchical_partitioning,
    relative_importance,
)

MEASURES = {
    "lmg": (relative_importance, [15, 20, 24]),
    "pmvd": (partial(relative_importance, method="pmvd"), [15, 20, 24]),
    "dominance": (dominance_analysis, [15, 20, 24]),
    "binomial": (partial(hierarchical_partitioning, family="binomial"), [10, 15]),
}


def run(measure, n_features):
    """The seconds for one call on 1,000 rows, and the process's peak megabytes."""
    X, y = make_correlated_regression(
        coefficients=np.ones(n_features), noise=n_features, random_state=0
    )
    start = time.perf_counter()
    MEASURES[measure][0](X, y > 0 if measure == "binomial" else y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(MEASURES)}")
    print("measure    features   seconds   peak MB")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for measure in parser.parse_args().measures or MEASURES:
            for n_features in MEASURES[measure][1]:
                seconds, peak = pool.submit(run, measure, n_features).result()
                print(f"{measure:10} {n_features:8} {seconds:9.3f} {peak:9.0f}")


if __name__ == "__main__":
    main()
