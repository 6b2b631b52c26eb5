from fractile.names import model_named


def fit(X, y, name, **parameters):
    return model_named(name).set_params(random_state=0, **parameters).fit(X, y)


def predict(model, X, levels):
    return model.predict_quantiles(X, levels)
