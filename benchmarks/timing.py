"""Clocks for the speed benchmarks, and the calls that they compare."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from sklearn_condimp import conditional_permutation_importance

Shape = tuple[Any, Any, np.ndarray]  # a forest, X, y
ours = partial(conditional_permutation_importance, random_state=0)


def medians(*calls: Callable, repeats: int = 5) -> list[float]:
    """Time the calls in turns, so that a slow spell of the machine hits them alike."""
    seconds = np.empty((repeats, len(calls)))
    for repeat, position in np.ndindex(seconds.shape):
        start = time.perf_counter()
        calls[position]()
        seconds[repeat, position] = time.perf_counter() - start
    return np.median(seconds, axis=0).tolist()


def peak_bytes(call: Callable) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def fitted(forest: Any, X: np.ndarray, y: np.ndarray) -> Shape:
    return forest.set_params(n_jobs=-1).fit(X, y).set_params(n_jobs=1), X, y


def hidimstat_cfi(forest: Any, X: np.ndarray, y: np.ndarray) -> None:
    from hidimstat import CFI

    classes = {"method": "predict_proba", "loss": log_loss}
    cfi = CFI(
        forest,
        imputation_model_continuous=RidgeCV(),
        feature_types="continuous",
        n_permutations=5,
        **(classes if is_classifier(forest) else {}),
    )
    cfi.fit(X, y).importance(X, y)


def time_in_r(forest: Any, X: np.ndarray, y: np.ndarray, party: bool) -> dict:
    """Seconds that R's importances take for a like forest, if R is installed."""
    if not shutil.which("Rscript"):
        return {}
    settings = len(forest), forest[0].max_features_, is_classifier(forest), party
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.column_stack([X, y]), delimiter=",")
        script = Path(__file__).with_name("speed.R")
        command = ["Rscript", script, file.name, *(str(int(n)) for n in settings)]
        output = subprocess.check_output(command, text=True)
    lines = (line.split("\t") for line in output.splitlines())
    return {name: float(seconds) for name, seconds in lines}
