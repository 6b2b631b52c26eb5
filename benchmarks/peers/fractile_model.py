from fractile.names import model_named


def fit(X, y, name, **parameters):
    model = model_named(name)
    model.random_state = 0
    return model.set_params(**parameters).fit(X, y)


def predict(model, X, levels):
    return model.predict_quantiles(X, levels)
