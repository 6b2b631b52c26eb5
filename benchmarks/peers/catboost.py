import numpy as np
from catboost import CatBoostRegressor
from sklearn.model_selection import train_test_split


def fit(X, y, levels):
    """Defaults, with early stopping on a fifth of the rows."""
    X_fit, X_stop, y_fit, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = CatBoostRegressor(
        loss_function=f"MultiQuantile:alpha={','.join(map(str, levels))}",
        early_stopping_rounds=50,
        allow_writing_files=False,
        verbose=False,
    )
    return model.fit(X_fit, y_fit, eval_set=(X_stop, y_stop))


def predict(model, X, levels):
    return np.sort(model.predict(X))
