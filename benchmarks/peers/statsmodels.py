import numpy as np
from statsmodels.regression.quantile_regression import QuantReg

from benchmarks.peers.fractile_linear import predict as predict


def fit(X, y, quantiles):
    model = QuantReg(y, np.column_stack([np.ones(len(y)), X]))
    return np.column_stack([model.fit(q).params for q in quantiles])
