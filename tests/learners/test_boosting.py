import numpy as np

from fractile.learners.boosting import Examples, boost


def test_a_wide_table_keeps_fine_thresholds_for_the_column_that_matters():
    X = np.random.default_rng(0).normal(size=(2000, 300))
    X[:, :200] = X[:, :200] + X[:, [250]] > 0  # flags go with the target too, but need no bins
    rows, none = Examples(X, X[:, 250], None), Examples(X[:0], X[:0, 0], None)
    trees = boost({"objective": "l2", "learning_rate": 0.5}, rows, none, 10)
    assert len(np.unique(trees.values[trees.nodes[:, 0] // 2 == 250])) > 60
