"""A few designs against their exact importance. benchmarks/calibration.py has all."""

import calibration
import pytest
import recovery
from designs import DESIGNS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    [
        "total",
        "levels",
        "ratio",
        "exclusive or",
        "unordered levels",
        "tariff",
        "surface over a map",
        "useless factors of a product",
    ],
)
def test_matched_recovers_the_exact_importance(name):
    calibration.test_matched_recovers_the_exact_importance(name)


def test_the_published_rules_collapse_on_fully_grown_trees():
    design = DESIGNS["block, n=1000"]
    runs = [recovery.recover_once(design, 20, 0, recovery.RULES)]
    for rule in ("party", "permimp"):
        assert recovery.retention_and_leak(design, runs, rule)[0] < 0.2
