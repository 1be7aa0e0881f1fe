"""False alarms and processor time of the checks of rows and fit, on the real tables.

    OMP_NUM_THREADS=1 python benchmarks/checks.py

A default forest is judged out-of-bag, and then on a random half that it has not seen.
The last columns say whether rows of its fit are found: all of them, a half or a fifth.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import speed_tables
from timing import ours

from sklearn_condimp import _losses
from sklearn_condimp._diagnostics import diagnose
from sklearn_condimp._holdout import choose
from sklearn_condimp._models import model

CHECKS = {
    choose: ["with_copies"],
    diagnose: [
        "check_coverage",
        "interpolated_rows",
        "training_rows",
        "worse_than_constant",
        "extreme_units",
    ],
    _losses: ["check_scale"],
    model: ["missing_codes"],
}


def measure(*arguments: Any, **options: Any) -> tuple[bool, float]:
    """Whether any check has a finding, and their share of the call's time."""
    seconds, findings = [], []

    def timed(check: Callable) -> Callable:
        def call(*arguments: Any) -> Any:
            start = time.process_time()
            found = check(*arguments)
            seconds.append(time.process_time() - start)
            findings.extend(found if isinstance(found, list) else [])
            return found

        return call

    with ExitStack() as stack:
        for module, names in CHECKS.items():
            for name in names:
                check = timed(getattr(module, name))
                stack.enter_context(patch.object(module, name, check))
        start = time.process_time()
        ours(*arguments, **options)
    return bool(findings), sum(seconds) / (time.process_time() - start)


def main() -> None:
    warnings.simplefilter("ignore")
    rows: dict[str, dict] = {}
    for name in speed_tables.TABLES:
        forest, X, y = speed_tables.load(name)
        row = rows[name] = {}
        row["alarm, oob"], row["time, oob"] = measure(forest.fit(X, y), X, y)
        order, half = np.random.default_rng(0).permutation(len(y)), len(y) // 2
        forest.fit(X[order[:half]], y[order[:half]])
        held_out = forest, X[order[half:]], y[order[half:]]
        row["alarm, held-out"], row["time, held-out"] = measure(*held_out, oob=False)
        for share in 1, 0.5, 0.2:
            at = np.sort(order[round((1 - share) * half) :][:half])
            quick = {"oob": False, "conditioning": "none", "features": [0]}
            row[f"{share:.0%} seen"] = measure(forest, X[at], y[at], **quick)[0]
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(3).to_string(), end="\n\n")
    print(table.select_dtypes(bool).sum().to_string())
    print(table.select_dtypes(float).agg(["median", "max"]).round(3))


if __name__ == "__main__":
    main()
