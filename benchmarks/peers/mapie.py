from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold


def fit(X, y):
    return CrossConformalRegressor(LinearRegression(), 0.9, cv=KFold(10)).fit_conformalize(X, y)


def predict(model, X, levels):
    return model.predict_interval(X)[1][..., 0]
