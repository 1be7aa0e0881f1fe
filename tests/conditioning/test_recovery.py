"""A few designs against their exact importance. benchmarks/calibration.py has all."""

import calibration
import pytest
import recovery
from designs import DESIGNS

from sklearn_condimp._conditioning import matched

pytestmark = pytest.mark.simulation


@pytest.mark.parametrize(
    "name", ["total", "levels", "ratio", "exclusive or", "unordered levels"]
)
def test_matched_recovers_the_exact_importance(name):
    calibration.test_matched_recovers_the_exact_importance(name)


def test_the_grid_is_what_handles_nested_steps(monkeypatch):
    design = DESIGNS["tariff"]

    def excess():
        runs = [
            recovery.recover_once(design, 20, s, ("matched", "none")) for s in range(3)
        ]
        return recovery.retention_and_leak(design, runs, "matched")[0] - 1

    with_grid = excess()
    monkeypatch.setattr(matched, "_try_grid", lambda *_: ())
    assert abs(with_grid) < excess() / 2


def test_the_published_rules_collapse_on_fully_grown_trees():
    design = DESIGNS["block, n=1000"]
    runs = [recovery.recover_once(design, 20, 0, recovery.RULES)]
    for rule in ("party", "permimp"):
        assert recovery.retention_and_leak(design, runs, rule)[0] < 0.2
