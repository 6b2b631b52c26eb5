import numpy as np
from pyqreg import QuantReg
from pyqreg.utils import rng_generator

from benchmarks.peers.fractile_linear import predict as predict


def fit(X, y, quantiles, preprocess):
    """The solver alone, without the standard errors that its `fit` always adds."""
    model = QuantReg(y, np.column_stack([np.ones(len(y)), X]))
    if preprocess and len(y) > 1000:  # the warm-up sample is too small for it
        return np.column_stack([model.fit_preproc_ipm(q, rng_generator(0)) for q in quantiles])
    return np.column_stack([model.fit_ipm(q) for q in quantiles])
