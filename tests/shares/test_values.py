"""The division of a known v(S), against the definitions and the linear measures."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shares import CAUSE, LINEAR, UNUSED, added, chain, exact_fractions, quadratic

from sklearn_condimp._shares.game import Game, bootstrap_weights
from sklearn_condimp._shares.values import proportional_values, shapley_values

N_DRAWS = bootstrap_weights(1, np.random.default_rng(0)).shape[1]
BLOCK = quadratic(chain(4, 0.6), [1, 0.7, -0.8, 1.2])


def game_of(table, noise=0.0, **options):
    """Every draw of every subset, the estimate too, is off by independent `noise`."""
    n_features = len(table).bit_length() - 1

    def r2(known):
        subset = known @ 2 ** np.arange(n_features)
        errors = np.random.default_rng(subset).normal(0, noise, N_DRAWS)
        return table[subset] / table[-1] + errors

    return Game(r2, n_features, **options)


def divide(values, game, seed=0):
    found = values(game, np.random.default_rng(seed))
    return found / found.sum(axis=0)


@pytest.mark.parametrize("values", [shapley_values, proportional_values])
def test_values_are_mean_gains_over_orderings(values):
    table = BLOCK.explained / BLOCK.explained[-1]
    gains, weights = np.zeros((24, 4)), np.ones(24)
    for k, order in enumerate(permutations(range(4))):
        explained = table[np.cumsum([0, *2 ** np.array(order)])]
        gains[k, list(order)] = np.diff(explained)
        if values is proportional_values:
            weights[k] = 1 / np.prod(1 - explained[:-1])
    expected = np.average(gains, axis=0, weights=weights)
    assert_allclose(divide(values, game_of(table))[:, 0], expected, atol=1e-7)


def test_a_feature_is_ignored_where_it_only_harms():
    game = game_of(np.array([0, 1.2, 0.3, 1]))
    assert_allclose(divide(shapley_values, game)[:, 0], np.array([1.05, 0.15]) / 1.2)
    assert_allclose(game.unique_fractions(np.ones(2)), [0.9 / 1.2, 0])


@pytest.mark.parametrize("n_features", [11, 12])
def test_sampling_is_exact_where_features_share_in_pairs(n_features):
    parts = [LINEAR["two causes"]] * 3 + [CAUSE] * (n_features - 9)
    table = added(*parts).explained
    game = game_of(table)
    found = divide(shapley_values, game)
    assert game.n_evaluated < len(table) / 2
    assert_allclose(found[:, 0], exact_fractions(table, "shapley"), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "method"),
    [(shapley_values, "shapley"), (proportional_values, "proportional")],
)
def test_replicates_measure_the_error_of_sampling_subsets(values, method):
    table = added(BLOCK, BLOCK, BLOCK).explained
    game = game_of(table)
    found = np.array([divide(values, game, seed) for seed in range(8)])
    errors = found[:, :, 0] - exact_fractions(table, method)
    stated = np.sqrt(found[:, :, 1:].var(axis=2).mean())
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(stated, rel=0.3)
    # Without bias, the mean of eight runs is nearly three times as close.
    assert np.sqrt(np.mean(errors.mean(axis=0) ** 2)) < 0.6 * stated


@pytest.mark.parametrize("n_unused", [1, 10])
def test_a_pure_proxy_gets_nothing_though_the_game_is_noisy(n_unused):
    table = added(LINEAR["cause and proxy"], *[UNUSED] * n_unused).explained
    found = divide(proportional_values, game_of(table, noise=3e-4))
    assert found.min() >= 0
    assert_allclose(found[:, 0], [0.5, 0.5, 0] + [0] * n_unused, atol=0.01)


def test_what_dropping_noise_gains_does_not_hide_a_cause():
    table = added(LINEAR["two causes"], *[UNUSED] * 3).explained
    # Each unused feature costs as much as the weaker cause alone explains.
    costs = added(*[UNUSED] * 3, *[CAUSE] * 3).explained * 0.19
    found = divide(proportional_values, game_of(table - costs))
    assert_allclose(found[:, 0], exact_fractions(table, "proportional"), atol=1e-6)


def test_exact_copies_divide_their_proportional_share():
    found = divide(proportional_values, game_of(np.array([0, 1, 1, 1.0])))
    assert_allclose(found[:, 0], 0.5)


def test_copies_divide_their_share_among_many_features():
    single = added(*[CAUSE] * 11).explained
    table = np.append(single, single[np.arange(2**11) | 1])
    game = game_of(table, originals=np.arange(12) % 11)
    found = divide(proportional_values, game)[:, 0]
    assert_allclose(found, np.array([0.5, *[1] * 10, 0.5]) / 11)


def test_a_gap_within_the_resolution_does_not_part_near_copies():
    game = game_of(np.array([0, 1, 0.998, 1]), resolution=lambda: 0.005)
    assert_allclose(divide(proportional_values, game)[:, 0], 0.5)


def test_noise_among_many_features_does_not_inflate_the_unique_parts():
    table = added(BLOCK, *[UNUSED] * 8).explained
    costs = added(*[UNUSED] * 4, *[CAUSE] * 8).explained * 0.03 * table[-1]
    game = game_of(table - costs)
    found = game.unique_fractions(divide(shapley_values, game)[:, 0])
    assert_allclose(found, 1 - table[game.full ^ game.bits] / table[-1], atol=1e-12)


def test_a_stand_in_outside_the_best_subset_lessens_a_unique_part():
    table = added(LINEAR["cause and proxy"], *[UNUSED] * 8).explained
    costs = added(*[UNUSED] * 2, *[CAUSE] * 9).explained * 1e-4
    game = game_of(table - costs)
    found = game.unique_fractions(exact_fractions(table, "proportional"))
    assert_allclose(found, [(1 - 0.9**2) / 2, 0.5] + [0] * 9, atol=1e-4)


def test_the_interval_of_a_feature_that_seems_to_harm_allows_for_a_small_share():
    table = added(*[CAUSE] * 10, UNUSED).explained
    costs = added(*[UNUSED] * 10, CAUSE).explained * 0.1
    found = divide(shapley_values, game_of(table - costs, noise=1e-3))[-1]
    assert found[0] == 0 < np.quantile(found[1:], 0.975)


@pytest.mark.parametrize(
    ("values", "n_stages"), [(shapley_values, 1), (proportional_values, 2)]
)
def test_each_stage_of_the_progress_ends_once(values, n_stages, capsys):
    game = game_of(added(BLOCK, BLOCK, BLOCK).explained, verbose=1)
    divide(values, game)
    game.expect(0)
    lines = capsys.readouterr().err.split("\n")
    assert ["100% done" in line for line in lines] == [True] * n_stages + [False]
