import lightgbm
import numpy as np
from sklearn.model_selection import train_test_split


def fit(X, y, levels, trees=None):
    """A model for each level: of this many trees, or else stopped early on a fifth of the rows."""
    if trees:
        rows, options = lightgbm.Dataset(X, y), {}
    else:
        X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
        rows = lightgbm.Dataset(X_fit, y_fit)
        options = {
            "valid_sets": [rows.create_valid(X_stop, y_stop)],
            "callbacks": [lightgbm.early_stopping(50, verbose=False)],
        }
    settings = {"objective": "quantile", "verbose": -1}
    return [
        lightgbm.train(settings | {"alpha": level}, rows, trees or 2000, **options)
        for level in levels
    ]


def predict(models, X, levels):
    return np.sort(np.column_stack([model.predict(X) for model in models]))
