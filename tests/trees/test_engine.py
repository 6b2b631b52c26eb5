"""Each kernel against a slow and obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import wasserstein_distance

from fractile.trees import binning, distribution, growth, pooling, routing
from fractile.trees.criteria import CRITERIA
from fractile.trees.sketch import Sketch
from tests.helpers import forest, noisy_line, whole_tree

seeds = st.integers(0, 2**32 - 1)


def leaf_of(trees, tree, codes):
    nodes, node = trees.nodes[trees.roots[tree] :], 0
    while nodes[node, 0] >= 0:
        rule, threshold, child = nodes[node]
        code = codes[rule // 2]
        node = child + (rule % 2 if code == 0 else code > threshold)
    return trees.members[tree, nodes[node, 1] : nodes[node, 2]]


def meinshausen_weights(trees, codes, voters):
    weights, total = trees.rows.full_weights(), np.zeros(len(trees.rows.y))
    for tree in voters:
        leaf = leaf_of(trees, tree, codes)
        total[leaf] += weights[leaf] / weights[leaf].sum()
    return total / len(voters)


def gappy_data(seed, n_rows):
    rng = np.random.default_rng(seed)
    X, y = noisy_line(n_rows, seed)
    X[rng.random(X.shape) < 0.15] = np.nan
    return X, y.round(rng.integers(0, 3)), rng.exponential(size=n_rows) if seed % 2 else None


@given(arrays(float, st.tuples(st.integers(1, 300), st.just(2)), elements=st.floats(-1e308, 1e308)))
def test_codes_are_dense_ranks(values):
    codes = binning.learn_bins(values, [False] * 2, 1).encode(values, 1)
    for column in range(2):
        assert_array_equal(
            codes[:, column], np.unique(values[:, column], return_inverse=True)[1] + 1
        )


def test_many_values_share_bins_evenly():
    values = np.random.default_rng(0).lognormal(size=(50_000, 1))
    bins = binning.learn_bins(values, [False], 2)
    codes = bins.encode(values, 2)[:, 0]
    assert_array_equal(codes, np.searchsorted(bins.edges, values[:, 0]) + 1)
    assert np.bincount(codes).max() <= 7


@given(seeds, st.integers(5, 200), st.integers(1, 9), st.sampled_from(sorted(CRITERIA)))
def test_distribution_is_meinshausens(seed, n_rows, leaf_size, criterion):
    X, y, weights = gappy_data(seed, n_rows)
    model = forest(7, min_samples_leaf=leaf_size, criterion=criterion, calibrate=False)
    trees = model.fit(X, y, weights).forest_
    new, levels = gappy_data(seed + 1, 4)[0], [0.013, 0.31, 0.57, 0.993]
    law = model.predict_distribution(new)
    for row, codes in enumerate(trees.rows.bins.encode(new, 1)):
        masses = meinshausen_weights(trees, codes, range(7))
        expected = np.quantile(trees.rows.y, levels, weights=masses, method="inverted_cdf")
        assert_array_equal(law[row].quantile(levels)[0], expected)
        assert_allclose(law[row].cdf(y), (trees.rows.y <= y[:, None]) @ masses, atol=1e-12)
        assert law[row].mean()[0] == pytest.approx(masses @ trees.rows.y, abs=0.01)


@given(seeds, st.integers(1, 9))
def test_leaves_hold_exactly_the_bagged_rows_that_reach_them(seed, leaf_size):
    X, _, weights = gappy_data(seed, 150)
    trees = forest(1, min_samples_leaf=leaf_size).fit(X, noisy_line(150)[1], weights).forest_
    bag = np.flatnonzero(np.unpackbits(trees.in_bag[0], bitorder="little"))
    assert_array_equal(np.sort(trees.members[0]), bag)
    assert len(bag) == 95
    for rank in bag:
        leaf = leaf_of(trees, 0, trees.rows.codes[rank])
        assert rank in leaf
        assert len(leaf) >= leaf_size


def test_out_of_bag_rows_use_only_trees_that_left_them_out():
    X, y = noisy_line(60)
    model = forest(30, min_samples_leaf=3, calibrate=False).fit(X, y)
    trees, law = model.forest_, model.oob_distribution()
    for row, rank in enumerate(np.argsort(np.argsort(y))):
        voters = [tree for tree in range(30) if rank not in trees.members[tree]]
        masses = meinshausen_weights(trees, trees.rows.codes[rank], voters)
        assert masses[rank] == 0
        assert_allclose(law[row].cdf(trees.rows.y), masses.cumsum(), atol=1e-12)


def squared_error(values, weights):
    return weights @ (values - np.average(values, weights=weights)) ** 2


def shortest_length(values, weights):
    inside = (values[:, None, None] <= values) & (values <= values[None, :, None])
    enough = inside @ weights >= 0.9 * weights.sum() - 1e-9
    return (values[None] - values[:, None])[enough].min()


def split_cost(criterion, y, weights, left):
    sides = left, ~left
    if criterion == "l1":
        distance = wasserstein_distance(y[left], y[~left], weights[left], weights[~left])
        return -weights[left].sum() * weights[~left].sum() * distance
    if criterion == "shortest":
        return sum(weights[s].sum() * shortest_length(y[s], weights[s]) for s in sides)
    labels = [y] if criterion == "squared_error" else [y, abs(y - np.sort(y)[len(y) // 2])]
    return sum(squared_error(label[s], weights[s]) for label in labels for s in sides)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=seeds, n_rows=st.integers(8, 24))
def test_a_small_node_takes_the_best_split(criterion, seed, n_rows):
    X, _, weights = gappy_data(seed, n_rows)
    y = noisy_line(n_rows, seed)[1]
    model = whole_tree(min_samples_leaf=2, max_depth=1, criterion=criterion).fit(X, y, weights)
    weights = np.ones(n_rows) if weights is None else weights
    splits = [
        (column <= threshold) | (np.isnan(column) & gaps_left)
        for column in X.T
        for threshold in column
        for gaps_left in (False, True)
    ]
    best = min(split_cost(criterion, y, weights, s) for s in splits if 2 <= s.sum() <= n_rows - 2)
    medians = model.predict(X)
    chosen = split_cost(criterion, y, weights, medians == medians[0])
    assert chosen == pytest.approx(best, rel=1e-6, abs=1e-6)


def test_thinned_leaves_keep_the_distribution_and_its_tails():
    rng = np.random.default_rng(0)
    y, weights = rng.lognormal(size=20_000), rng.exponential(size=20_000)
    model = forest(200, calibrate=False).fit(np.zeros((20_000, 1)), y, weights)
    assert (model.forest_.nodes[:, 2] - model.forest_.nodes[:, 1]).max() < 200
    levels = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
    reached = (y <= model.predict_quantiles([[0]], levels).T) @ weights / weights.sum()
    assert_allclose(reached, levels, atol=0.0015)
    # About 33 kept rows lie beyond each of these levels, so three standard errors are a half.
    assert_allclose(np.minimum(reached, 1 - reached)[[0, -1]], 0.001, rtol=0.5)


def test_block_size_changes_nothing(monkeypatch, ames, ames_forest):
    expected = ames_forest.predict_quantiles(ames[0])
    monkeypatch.setattr(distribution, "_MAX_BLOCK", 400)
    assert_array_equal(ames_forest.predict_quantiles(ames[0]), expected)


@given(seeds, st.integers(1, 40))
def test_a_sweep_of_many_rows_finds_the_leaves_of_one_row_at_a_time(seed, leaf_size):
    X, y, _ = gappy_data(seed, 300)
    trees = forest(3, min_samples_leaf=leaf_size, calibrate=False).fit(X, y).forest_
    law = distribution.ForestDistribution.for_new_rows(trees, gappy_data(seed + 1, 300)[0], 1)
    for tree, leaves in enumerate(law._leaves(slice(None))):
        for codes, (_, start, stop) in zip(law.codes[::7], leaves[::7], strict=True):
            assert_array_equal(trees.members[tree, start:stop], leaf_of(trees, tree, codes))


@given(seeds, st.integers(2, 3000), st.booleans())
def test_a_sketch_puts_each_quantile_in_the_bin_of_the_exact_one(seed, n_rows, out_of_bag):
    X, y, weights = gappy_data(seed, n_rows)
    trees = forest(40, min_samples_leaf=20, calibrate=False).fit(X, y, weights).forest_
    law = distribution.ForestDistribution.for_new_rows(trees, X[:50], 1)
    if out_of_bag:
        law = law.out_of_bag(trees, trees.left_out(trees.rows.spread_ranks(50)), 1)
    sketch, levels = Sketch.of(trees), np.array([0.005, 0.1, 0.5, 0.9, 0.995])
    found, rounding = sketch.quantiles(law, levels), 40 / 2**16
    lowest, highest = law.quantile(levels - rounding), law.quantile(levels + rounding)
    edges = np.pad(sketch.edges, 1, "edge")
    assert (edges[sketch.edges.searchsorted(lowest)] <= found).all()
    assert (found <= edges[sketch.edges.searchsorted(highest, "right") + 1]).all()
    assert (np.diff(found) >= 0).all()


def test_no_form_of_input_compiles_a_kernel_twice():
    X, y = noisy_line(100)
    forest().fit(X, y)
    kernels = binning._encode, growth._grow, routing.route, pooling.answer
    before = [kernel.signatures for kernel in kernels]
    frozen = X.copy()
    frozen.flags.writeable = False
    for form in (X.astype(np.float32), np.asfortranarray(X), X[:, ::2], X[:, :1], frozen):
        law = forest(max_depth=np.int32(4)).fit(form, y, form[:, 0]).predict_distribution(form)
        law[::2].cdf(frozen[::2])
    assert [kernel.signatures for kernel in kernels] == before
