from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import fractile as fr


def fit(X, y):
    return fr.ConformalQuantileRegressor(LinearRegression(), "cv+", cv=KFold(10)).fit(X, y)


def predict(model, X, levels):
    return model.predict_interval(X)
