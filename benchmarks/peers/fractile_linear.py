import fractile as fr


def fit(X, y, quantiles, replicates=0):
    if replicates:
        table = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
        return fr.quantreg("y ~ .", table, quantiles, se="boot", n_boot=replicates).estimates.T
    return fr.LinearQuantileRegressor(quantiles).fit(X, y).planes_.coefficients.T


def predict(coefficients, X, levels):
    return coefficients[0] + X @ coefficients[1:]
