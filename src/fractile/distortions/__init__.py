"""Quantile curves from a joint law: copulas, ordered pairs and record values."""

from fractile.distortions.families import Clayton, Distortion, Gaussian, OrderedPair
from fractile.distortions.joint import Joint, fit_copula, fit_ordered_pairs
from fractile.distortions.records import Records, fit_records

__all__ = [
    "Clayton",
    "Distortion",
    "Gaussian",
    "Joint",
    "OrderedPair",
    "Records",
    "fit_copula",
    "fit_ordered_pairs",
    "fit_records",
]
