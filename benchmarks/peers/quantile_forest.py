from quantile_forest import RandomForestQuantileRegressor


def fit(X, y, trees=None, leaf=None, features=None):
    given = {
        "n_estimators": trees,
        "min_samples_leaf": leaf,
        "max_features": features,
        "max_samples_leaf": None,  # whole leaves
    }
    model = RandomForestQuantileRegressor(**(given if trees else {}), n_jobs=-1, random_state=0)
    return model.fit(X, y)


def predict(model, X, levels):
    return model.predict(X, quantiles=list(levels))
