import fractile as fr


def fit(X, y, trees=None, leaf=None, features=None):
    given = {"n_estimators": trees, "min_samples_leaf": leaf, "max_features": features}
    return fr.ForestQuantileRegressor(**(given if trees else {}), random_state=0).fit(X, y)


def predict(model, X, levels):
    return model.predict_quantiles(X, levels)
