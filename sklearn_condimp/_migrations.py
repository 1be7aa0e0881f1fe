"""How the pickles of earlier releases open: their old modules, and newer fields.

`tests/promises` opens what each release stored.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

State = dict[str, Any]

# Each module that a released pickle names, and where its classes are today.
_MOVED = {
    "_clusters.display": "_clusters.result",
    "_display": "_results.plots.display",
    "_display.display": "_results.plots.display",
    "_exceptions": "_runtime.exceptions",
    "_models.requests": "_models.routing",
    "_restore": "_models.restore",
    "_result": "_results.importance",
}
# Per class, the fields that some release lacked, with their values given its state.
_ADDED: dict[str, Callable[[State], State]] = {
    "ConditionalPermutationImportance": lambda state: (
        {"always_keep": None, "conditioning_estimator": None, "loss": None}
        | {"time_ordered": "auto"}
        | ({"selection_path_": None} if "ranking_" in state else {})
    ),
    "Effects": lambda state: {
        "horizon": float(state["scale"].rpartition(" ")[2])
        if state["scale"].startswith("mean survival time up to ")
        else None,
        "contrasts": None,
    },
    "ImportanceDisplay": lambda state: {
        "pvalues": None,
        "is_reliable": None,
        "by_magnitude": True,
        "same_scale": False,
        "feature_groups": None,
    },
    "ImportanceResult": lambda state: {
        # Release 0.1.0 made no check, and so marked nothing.
        "is_reliable": np.ones(len(state["feature_names"]), dtype=bool),
        "reasons": np.where(
            state.get("is_reliable", [True] * len(state["feature_names"])),
            "",
            "unreliable",
        ).astype(object),
        "together": [],
        "effects": None,
        "baseline_score": np.nan,
        "model_score": state.get("baseline_score", np.nan)
        if state["aggregate"] == "forest"
        else np.nan,
        "constant_score": np.nan,
        "n_rows": 0,
        "judged_on": "rows",
        "description": "",
        "feature_groups": {},
        "segments": None,
        "heterogeneity_pvalues": None,
        "row_importances": None,
    },
    "RestoreColumns": lambda state: {"sample": None},
}


def upgraded(kind: type, state: State) -> State:
    """Return the state of a pickled `kind`, with every field that it has today."""
    return _ADDED[kind.__name__](state) | state


def register_old_modules() -> None:
    """Let `pickle` find a moved class under the module that it used to be in."""
    for old, new in _MOVED.items():
        alias = ModuleType(f"{__package__}.{old}")
        for name, value in vars(import_module(f".{new}", __package__)).items():
            if isinstance(value, type):
                setattr(alias, name, value)
        sys.modules[alias.__name__] = alias
