"""Fit and score on a Dask cluster. The models that come back are ordinary ones."""

try:
    import dask.dataframe
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError("This needs Dask: pip install 'dask[dataframe,distributed]'.") from error

from fractile.distributed.evaluation import evaluate
from fractile.distributed.fitting import fit
from fractile.distributed.regression import quantreg
from fractile.distributed.scoring import predict

__all__ = ["evaluate", "fit", "predict", "quantreg"]
